"""`handspring simulate`: a physical take of a whole clip, made by a tracking policy."""
