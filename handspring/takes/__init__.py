"""`handspring simulate`: a physical take of a whole clip, made by a tracking policy."""

TAKE_SUFFIXES = (".html", ".mp4", ".gif", ".bvh", ".glb", ".txt", ".npz")
