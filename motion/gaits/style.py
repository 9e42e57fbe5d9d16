"""What a walk or a trot keeps of a clip, whichever way it is steered."""

from dataclasses import dataclass, replace

import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips import editing
from handspring.motion.clips.clip import Clip
from handspring.motion.gaits.legs import Legs

FRAMES = 32
PHASES = np.arange(FRAMES) / FRAMES
_SHORTEST_STRIDE, _LEAST_LIFT = 0.3, 0.1  # of the leg's length
_SWINGING = 0.4  # of the body's speed
_LONGEST_SWING = 0.48  # of a cycle, as a robot that goes slowly must not leave the floor
_ONE_SWING, _OUT_OF_STEP = 0.25, 1.0
_WAVE = np.exp(2j * np.pi * PHASES)


@dataclass(frozen=True)
class Style:
    """One cycle, in which the right feet do what the left ones did half a cycle before."""

    poses: np.ndarray
    """[FRAMES, nq] with the root over the origin."""
    period: float
    stride: float
    """How far the clip travels in a cycle, in metres."""
    swings: np.ndarray
    """[feet] the phase, from 0 to 1, at which each foot is halfway through its swing."""
    swing_share: float
    lift: float
    width: float
    """The distance between a left foot and a right one."""
    pitches: np.ndarray
    """[FRAMES, feet] how far each foot's toes point down."""


def style_of(clip: Clip, legs: Legs) -> Style:
    """From a loop, or from the part of a longer clip that best makes one."""
    character = legs.character
    if not clip.loop:
        cycle = editing.trim(clip, character, *editing.find_loop(clip, character))
        clip = editing.close_loop(cycle, character)
    poses, stride = _on_the_spot(clip, legs)
    if stride < _SHORTEST_STRIDE * legs.length:
        raise _no_gait(clip, f"goes {stride:.2f} m ahead in a cycle")
    swinging = _swinging(poses, stride, legs)
    # Each points to the middle of a foot's swing. Several swings in a cycle cancel out.
    swings = _WAVE @ swinging
    if (np.abs(swings) <= _ONE_SWING * swinging.sum(axis=0)).any():
        raise _no_gait(clip, "has more than one stride in its loop, or a foot that does not step")
    if np.abs(np.angle(-swings[::2] / swings[1::2])).max() > _OUT_OF_STEP:
        raise _no_gait(clip, "does not step with its left and right feet in turn")

    images = editing.mirror(replace(clip, qpos=np.roll(poses, FRAMES // 2, axis=0)), character).qpos
    poses = character.displace(poses, character.difference(poses, images) / 2)
    swinging = _swinging(poses, stride, legs)
    swings = np.angle(_WAVE @ swinging) / (2 * np.pi)
    places, turns = legs.ends(forward_kinematics(character, poses))
    pitches = -np.arcsin(rotations.to_matrix(turns[:, :-1])[..., 2, 0]) * legs.is_biped
    pitches -= np.nanmedian(np.where(swinging, np.nan, pitches), axis=0)
    heights = _corners(poses, legs)[..., 2].min(axis=2)
    lift = max(np.ptp(heights, axis=0).mean(), _LEAST_LIFT * legs.length)
    width = np.mean(places[:, ::2, 1] - places[:, 1::2, 1])
    poses[:, :2] = 0
    # A foot is too slow to count in the first and last frames of its swing.
    share = min(swinging.mean() + 2 / FRAMES, _LONGEST_SWING)
    return Style(poses, clip.duration, stride, swings, share, lift, width, pitches)


def _on_the_spot(clip: Clip, legs: Legs) -> tuple[np.ndarray, float]:
    """[FRAMES, nq] as seen by someone who keeps pace, and the distance that is covered ahead."""
    poses = clip.poses_within(legs.character, np.r_[PHASES, 1] * clip.duration)
    facing = np.unwrap(rotations.heading(poses[:, 3:7]))
    steady = (facing[-1] - facing[0]) * np.r_[PHASES, 1]
    steady += np.mean(facing - steady)
    moves = rotations.turn(np.diff(poses[:, :2], axis=0), -(steady[1:] + steady[:-1]) / 2)
    sways = np.cumsum(moves - moves.mean(axis=0), axis=0) - moves
    poses = poses[:-1]
    poses[:, :2] = sways - sways.mean(axis=0)
    poses[:, 3:7] = rotations.multiply(rotations.about(2, -steady[:-1]), poses[:, 3:7])
    return poses, float(moves[:, 0].sum())


def _corners(poses: np.ndarray, legs: Legs) -> np.ndarray:
    """[FRAMES, feet, 4, 3] of the soles."""
    places, turns = legs.ends(forward_kinematics(legs.character, poses))
    return places[:, :, None] + rotations.rotate(turns[:, :-1, None], legs.soles)


def _swinging(poses: np.ndarray, stride: float, legs: Legs) -> np.ndarray:
    """[FRAMES, feet] whether all of a foot moves ahead, and none of it stays on the floor."""
    ahead = _corners(poses, legs)[..., 0]
    speeds = 1 + (np.roll(ahead, -1, axis=0) - np.roll(ahead, 1, axis=0)) * FRAMES / (2 * stride)
    return speeds.min(axis=2) > _SWINGING


def _no_gait(clip: Clip, fault: str) -> InputError:
    return InputError(
        f"{clip.name}: cannot give a gait its style, as it {fault}. Name one stride or more of a "
        "steady walk or trot as the --motion_file of handspring train."
    )
