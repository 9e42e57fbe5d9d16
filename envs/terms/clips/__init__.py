"""The terms that compare a character with its clips."""
