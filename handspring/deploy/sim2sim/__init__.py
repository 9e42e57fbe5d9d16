"""Runs a deployment folder as the robot's own program would, in plain MuJoCo.

It is a judge of what training produced, so it imports nothing from `envs` or `agents`.
"""
