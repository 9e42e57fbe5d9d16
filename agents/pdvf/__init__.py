"""Policy-dynamics value functions (Raileanu et al. 2020): adapting with no gradient step."""
