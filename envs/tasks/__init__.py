"""What a character is asked to do: one small class for each scene."""
