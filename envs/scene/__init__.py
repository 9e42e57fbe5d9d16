"""Character scenes: their spec, their entities, their physics and their episodes."""
