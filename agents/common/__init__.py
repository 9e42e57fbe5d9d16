"""The parts that several families of agents share."""
