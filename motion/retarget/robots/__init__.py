"""Retargeting onto robots."""
