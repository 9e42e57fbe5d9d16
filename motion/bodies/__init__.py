"""Bodies that are built from a file's own skeleton and skin, and so need no retargeting.

`creature.py` works out what the file holds, `building.py` makes a character of it, `fitting.py`
gives that character the file's motion, and `back.py` puts a new motion on the file's bones.
"""
