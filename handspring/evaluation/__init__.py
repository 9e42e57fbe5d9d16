"""Measuring trained policies, and plotting their learning curves."""
