"""Long runs and timings. Run one with `python -m benchmarks.NAME --help`."""
