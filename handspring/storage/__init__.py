"""What a run keeps on disk: checkpoints, their migration, run folders and logs."""
