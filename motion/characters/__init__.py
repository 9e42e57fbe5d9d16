"""Characters: their bodies, their actuators, and the files that describe them."""
