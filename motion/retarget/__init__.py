"""Retargeting: fitting a `SourceMotion` of any human skeleton onto the humanoid."""
