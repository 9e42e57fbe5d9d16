"""What a scene is made of, and its physics. Nothing here knows of terms or policies."""
