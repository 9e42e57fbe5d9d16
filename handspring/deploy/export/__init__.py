"""A policy as an ONNX file, built from its weights with no TensorFlow."""
