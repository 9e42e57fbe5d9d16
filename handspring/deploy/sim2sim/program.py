"""What Unitree's deployment program takes for granted, whatever a folder says.

The program is `deploy/` in unitree_rl_mjlab. Where its commits 5b7e396 and 27b91df differ, a folder
must work under both.
"""

import numpy as np

from handspring.motion.characters.character import Character
from handspring.motion.retarget.robots.limbs import find_limbs

MOTION_FPS = 50.0
"""The only rate at which it plays a motion."""
MOTION_INPUTS = {"motion_command", "motion_anchor_ori_b"}
"""The observations that it has only while it plays one."""
TILT_LIMIT = 1.0
"""The lean of the root, in radians, past which the later commit lets the robot go limp."""
RELEASED_STICK = 0.1
"""The size of a velocity command below which the later commit gives a `gait_phase` of zeros."""


def motion_frames(steps: np.ndarray, step_dt: float) -> np.ndarray:
    """The frame that each step is shown. In single precision it can be the one before its own."""
    times = steps.astype(np.float32) * np.float32(step_dt)
    return np.floor(times / np.float32(1 / MOTION_FPS)).astype(int)


def torso(character: Character) -> str:
    """The body that it compares with the motion's: the one that carries any arms, or the root."""
    if "torso_link" in character.bodies:
        return "torso_link"
    arm = find_limbs(character).get("left_hand")
    return character.model.body(arm.base).name if arm else character.bodies[0]
