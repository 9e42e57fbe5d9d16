"""Hindsight TRPO (Zhang et al. 2021): on-policy learning from sparse goal rewards."""
