"""The Blender add-on, and its packaging. Only Blender imports `addon`."""
