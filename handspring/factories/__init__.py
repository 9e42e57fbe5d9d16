"""Makes the environments that the user's keys or a checkpoint describe."""
