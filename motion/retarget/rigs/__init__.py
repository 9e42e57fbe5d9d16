"""The rig of a capture file: what its bones are, how it stands, and how to pose it."""
