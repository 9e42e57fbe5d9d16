"""Small tasks that need no download, each stepped as a whole batch."""
