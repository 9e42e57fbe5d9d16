"""Demonstrations: reading, checking and recording them."""
