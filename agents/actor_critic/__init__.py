"""PG, PPO, and the agents that are built on PPO: AMP, ADD and MetaPPO."""
