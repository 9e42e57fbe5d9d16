"""Watching and recording policies and clips."""
