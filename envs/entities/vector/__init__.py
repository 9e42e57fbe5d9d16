"""A robot's physics for training, which steps eight copies with each processor instruction."""
