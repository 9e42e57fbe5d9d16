"""FBX files, which are read by way of glTF."""
