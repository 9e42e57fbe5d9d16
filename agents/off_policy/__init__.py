"""DDPG, TD3, SAC and HER: one learner, with a choice of policy and of replay."""
