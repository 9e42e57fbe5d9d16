"""Understanding a capture file's skeleton."""
