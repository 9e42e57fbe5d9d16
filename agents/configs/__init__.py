"""The keys of agent files. Nothing here imports TensorFlow."""
