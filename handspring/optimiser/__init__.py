"""From a MuJoCo model and a reference to a physical trajectory, by trajectory optimisation."""
