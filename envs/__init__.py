"""Character scenes and the Gymnasium adapter. Internal; imports no TensorFlow."""
