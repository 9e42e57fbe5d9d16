"""Uneven ground: generated courses, height maps from images, and where episodes start."""
