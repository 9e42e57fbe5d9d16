"""Drawing frames: in a web page, in a video or in a window."""
