"""`handspring simulate`: a physical take of a whole clip."""
