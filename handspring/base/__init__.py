"""The lowest layer: errors, files, the cache, atomic outputs and progress."""
