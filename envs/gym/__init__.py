"""Gymnasium environments and PettingZoo games, as the vector environments that agents expect."""
