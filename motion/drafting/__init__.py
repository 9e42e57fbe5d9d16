"""Drafting a robot file from a model alone."""
