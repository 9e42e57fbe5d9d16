"""Judges a whole simulated take against its reference, frame by frame and with no time warp."""

from typing import NamedTuple

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import Placement
from handspring.motion.measures.check import slips
from handspring.motion.measures.soles import TOUCHING
from handspring.motion.sets.ground import place_on_set

LOST_DISTANCE = 0.5
"""A take fails once its joints average this many metres from the reference's (Luo et al. 2023)."""


class TrackingQuality(NamedTuple):
    fell_at: float | None
    local_error_m: float
    world_error_m: float
    foot_slide_mps: float
    reference_foot_slide_mps: float
    jitter_mps2: float
    reference_jitter_mps2: float


def tracking_quality(
    character: Character,
    poses: np.ndarray,
    reference: np.ndarray,
    dt: float,
    scene: mujoco.MjModel | None = None,
) -> TrackingQuality:
    """Both are [frames, nq]. Every figure covers all the frames, those after a fall too.

    Given the model of a `scene` with props, a slide on those counts as one on the floor does.
    """
    both = [place_on_set(character, qpos, scene) for qpos in (poses, reference)]
    apart = both[0].joint_pos - both[1].joint_pos
    world = world_errors(*both)
    lost = np.flatnonzero(world > LOST_DISTANCE * character.scale)
    slides = [foot_slide(character, placement, dt) for placement in both]
    jitters = [jitter(placement, dt) for placement in both]
    local = float(rotations.length(apart - apart[:, :1]).mean())
    fell_at = float(lost[0] * dt) if len(lost) else None
    return TrackingQuality(fell_at, local, float(world.mean()), *slides, *jitters)


def world_errors(placement: Placement, reference: Placement) -> np.ndarray:
    """[frames] the joints' mean distance from the reference's, which decides whether it is lost."""
    return rotations.length(placement.joint_pos - reference.joint_pos).mean(axis=1)


def foot_slide(character: Character, placement: Placement, dt: float) -> float:
    """The mean speed of the slowest point of each sole, over the steps that it is on the floor."""
    distances = [np.zeros(0)]
    for body in character.end_indices:
        down = placement.clearance[:, body] < TOUCHING * character.scale
        if (planted := down[:-1] & down[1:]).any():
            distances.append(rotations.length(slips(character, placement, body))[planted])
    steps = np.concatenate(distances)
    return float(steps.sum() / max(len(steps), 1) / dt)


def jitter(placement: Placement, dt: float) -> float:
    """The mean size of the joints' accelerations."""
    sizes = rotations.length(np.diff(placement.joint_pos, 2, axis=0))
    return float(sizes.sum() / max(sizes.size, 1) / dt**2)
