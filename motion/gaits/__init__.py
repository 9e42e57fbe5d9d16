"""Gaits for any robot with two or four legs, at any speed and rate of turning."""
