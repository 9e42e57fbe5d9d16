"""Each of these runs a scene's terms of one kind."""
