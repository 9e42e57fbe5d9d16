"""Directing a take: hits, limpness, and changes of strength, mass and gravity."""
