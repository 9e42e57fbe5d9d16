"""Agents that learn a model of the dynamics: model-based NPG and MPPI."""
