"""BVH files: reading, retargeting onto the humanoid, and writing."""
