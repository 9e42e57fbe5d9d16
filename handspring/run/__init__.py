"""A training run: its experiment, the world loop, checkpoints and logs."""
