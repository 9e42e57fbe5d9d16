"""The named terms from which a scene is built, and the JSON that lists them."""
