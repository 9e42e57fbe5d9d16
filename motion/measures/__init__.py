"""Measuring a clip, and how closely a motion follows one."""
