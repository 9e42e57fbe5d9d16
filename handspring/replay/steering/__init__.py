"""`handspring steer`: a physical character that goes where it is told."""

DEFAULT_POLICY = "steerer"
