"""Whether a robot can do a clip, judged in seconds from the forces that the clip would need."""
