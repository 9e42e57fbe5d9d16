"""Networks from JSON specs. Internal; only `builder` and `heads` import TensorFlow."""
