"""Characters from MJCF and URDF files."""
