"""What Handspring does for files and settings that were written for DeepMimic."""
