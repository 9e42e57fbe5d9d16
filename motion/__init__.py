"""Characters, clips and pose metrics. Internal; imports no TensorFlow."""
