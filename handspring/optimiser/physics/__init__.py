"""The physics that the optimiser plans in: its model, its rollouts and their derivatives."""
