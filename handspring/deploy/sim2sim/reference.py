"""The motion that a folder's policy is shown and is measured against."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from handspring.base.errors import InputError
from handspring.base.npz import read_npz
from handspring.deploy.sim2sim.folder import LEADS, Deployment
from handspring.deploy.sim2sim.program import MOTION_FPS
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.motion.formats import read_clip
from handspring.motion.formats.poses import checked_clip

LOOP_SECONDS = 20.0
_KEYS = ["joint_pos", "joint_vel", "body_pos_w", "body_quat_w"]
_HOW = "Export a new folder."
# Tools resample a clip in slightly different ways, so two copies of one motion differ a little.
_SAME_POSE = 0.01  # rad or m, on average over the frames
_SAME_FRAME = 0.1  # rad or m
_SAME_LENGTH = 0.07  # s


class Reference(NamedTuple):
    clip: Clip
    seconds: float
    """How long a run lasts."""
    frames: np.ndarray
    """[F, nq] the poses that the program has to show, at `MOTION_FPS`."""
    speeds: np.ndarray
    """[F, joints]"""


def find_reference(
    deployment: Deployment,
    character: Character,
    joints: np.ndarray,
    named: Clip | None,
    seconds: float | None,
) -> Reference:
    """The folder's own motion. The clip that the user `named` serves only if it has none."""
    path, clip, speeds = deployment.motion_path(named is not None), named, None
    if path and deployment.plays_motion:
        clip, speeds = _read_motion(path, character, joints)
    elif path:
        clip = read_clip(path, character)
    if clip is None:
        raise InputError(
            f"{deployment.folder}: holds no motion to judge the policy by. Name one with "
            "--motion_file."
        )
    if path and named and (difference := _difference(clip, named, character)):
        raise InputError(
            f"--motion_file {named.name}: is not the motion in {path}, which is the one that the "
            f"robot would get: {difference}. Leave --motion_file out, or export a policy for it."
        )
    seconds = (seconds or LOOP_SECONDS) if clip.loop else min(seconds or np.inf, clip.duration)
    if speeds is not None:
        return Reference(clip, seconds, clip.qpos, speeds)
    frames = clip.poses(character, np.arange(int(seconds * MOTION_FPS + 1e-6) + 2) / MOTION_FPS)
    speeds = np.gradient(frames[:, 7:], 1 / MOTION_FPS, axis=0)
    return Reference(clip, seconds, frames, speeds)


def _read_motion(path: Path, character: Character, joints: np.ndarray) -> tuple[Clip, np.ndarray]:
    """As the program reads it: whatever rate the file states, and in the order of the actions."""
    arrays = read_npz(path, _KEYS, [LEADS], _HOW)
    angles, own_speeds, places, quats = (arrays[key] for key in _KEYS)
    frames = len(np.atleast_1d(angles))
    if not (
        frames > 1
        and angles.shape == own_speeds.shape == (frames, len(joints))
        and all(
            a.ndim == 3 and a.size and a.shape[::2] == (frames, n)
            for a, n in ((places, 3), (quats, 4))
        )
        and np.isfinite(own_speeds).all()
    ):
        raise InputError(
            f"{path}: needs two or more frames, each with a finite angle and speed for the "
            f"policy's {len(joints)} joints, and with the bodies' positions and quaternions. {_HOW}"
        )
    with np.load(path) as stored:
        for key in _KEYS:
            if key not in stored or stored[key].dtype != "<f4" or np.isfortran(stored[key]):
                raise InputError(
                    f"{path}: Unitree's program would misread {key}. Save it under that name, "
                    "as numpy.ascontiguousarray(values, numpy.float32)."
                )
    qpos, speeds = np.zeros((frames, character.model.nq)), np.zeros((frames, len(character.joints)))
    qpos[:, :7], qpos[:, 7 + joints] = np.c_[places[:, 0], quats[:, 0]], angles
    speeds[:, joints] = own_speeds
    clip, leads = checked_clip(qpos, MOTION_FPS, character, path), arrays.get(LEADS, np.zeros(2))
    if not (
        leads.shape == (2,) and leads.min() >= 0 and leads.sum() <= clip.duration + _SAME_LENGTH
    ):
        raise InputError(f"{path}: {LEADS} must be two times that lie within the motion. {_HOW}")
    return replace(clip, lead_in=float(leads[0]), lead_out=float(leads[1])), speeds


def _difference(own: Clip, named: Clip, character: Character) -> str:
    """In words, or nothing if `named` is all of `own` or all but its leads, wherever it lies."""
    start, seconds = 0.0, own.duration
    if own.lead_in + own.lead_out and (named.loop or named.duration < seconds - _SAME_LENGTH):
        start, seconds = own.lead_in, seconds - own.lead_in - own.lead_out
    if abs(seconds - named.duration) > _SAME_LENGTH and not (named.loop and seconds < own.duration):
        return f"that lasts {seconds:.2f} s, and this {named.duration:.2f} s"
    times = own.times[own.times <= max(min(seconds, named.duration), 0)]

    def shapes(qpos: np.ndarray) -> np.ndarray:
        facing = np.full(len(qpos), -rotations.heading(qpos[0, 3:7]))
        path = rotations.turn(qpos[:, :3] - qpos[0, :3] * [1, 1, 0], facing)
        axes = rotations.to_6d(rotations.multiply(rotations.about(2, facing), qpos[:, 3:7]))
        return np.c_[path, axes, qpos[:, 7:]]

    poses = own.poses_within(character, start + times), named.poses_within(character, times)
    apart = np.abs(shapes(poses[0]) - shapes(poses[1])).max(axis=1)
    if apart.mean() > _SAME_POSE or apart.max() > _SAME_FRAME:
        return f"their poses differ, most of all at {times[apart.argmax()]:.2f} s"
    return ""
