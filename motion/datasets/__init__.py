"""Finding and reading the clips that a name, a folder or a dataset file stands for."""
