"""Clips in the forms in which robots' motions are shared: CSV and BeyondMimic's `.npz`."""

from pathlib import Path

import numpy as np

from handspring.base.errors import InputError, log
from handspring.base.npz import read_npz
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.npz_clip import checked_clip, one_number
from handspring.motion.formats.table import read_table

_HOW = "BeyondMimic's files hold fps, joint_pos, body_pos_w and body_quat_w."
_WORST_MISFIT = 0.03  # m
_FRAMES_TO_COMPARE = 32


def read_csv_clip(path: Path, character: Character, fps: float | None) -> Clip:
    """Each row is the root's position, its quaternion as x, y, z, w, and the joints' angles."""
    table, width = read_table(path), character.model.nq
    if table.shape[1] != width:
        raise InputError(
            f"{path}: has {table.shape[1]} numbers in a row, but this character needs {width}: the "
            "root's position and quaternion, and its joints. Name the robot's model with "
            "--character_files."
        )
    if fps is None:
        raise InputError(
            f"{path}: does not say its frame rate. Give it as --motion_fps; 30 and 60 are common."
        )
    return checked_clip(with_scalar_first(table), fps, character, path)


def with_scalar_first(poses: np.ndarray) -> np.ndarray:
    return np.hstack([poses[:, :3], poses[:, 6:7], poses[:, 3:6], poses[:, 7:]])


def read_beyondmimic(path: Path, character: Character, fps: float | None = None) -> Clip:
    """The file does not name its joints, so their order is the one that fits its bodies."""
    arrays = read_npz(path, ["fps", "joint_pos", "body_pos_w", "body_quat_w"], [], _HOW)
    angles, places, quats = (arrays[key] for key in ("joint_pos", "body_pos_w", "body_quat_w"))
    frames, joints = len(np.atleast_1d(angles)), character.model.nq - 7
    if angles.shape != (frames, joints):
        raise InputError(
            f"{path}: joint_pos has shape {angles.shape}, but this character has {joints} joint "
            "values. Name the robot's model with --character_files."
        )
    if any(
        a.ndim != 3 or not a.size or a.shape[::2] != (frames, n)
        for a, n in ((places, 3), (quats, 4))
    ):
        raise InputError(f"{path}: body_pos_w and body_quat_w need a row for each frame. {_HOW}")

    fps, root = one_number(arrays["fps"], "fps", path), np.hstack([places[:, 0], quats[:, 0]])
    some = slice(None, None, frames // _FRAMES_TO_COMPARE + 1)

    def misfit(clip: Clip) -> float:
        own = forward_kinematics(character, clip.qpos[some]).joint_pos
        return float(rotations.length(own[:, :, None] - places[some, None]).min(axis=2).mean())

    orders = [np.arange(joints)]
    if len(character.hinges) == joints:
        orders.append(np.argsort(_breadth_first(character)))
    clips = [checked_clip(np.c_[root, angles[:, o]], fps, character, path) for o in orders]
    if not misfit(best := min(clips, key=misfit)) < _WORST_MISFIT:
        log.warning(
            f"{path}: its bodies are {misfit(best):.2f} m from where its angles put this model's. "
            "Check that the file was made for this robot."
        )
    return best


def _breadth_first(character: Character) -> np.ndarray:
    """The joints in Isaac Lab's order, which is by their depth in the tree."""
    model = character.model
    depths = np.zeros(model.nv, dtype=int)
    for dof in range(6, model.nv):
        depths[dof] = depths[model.dof_parentid[dof]] + 1
    return np.argsort(depths[6:], kind="stable")


def beyondmimic_arrays(clip: Clip, character: Character, fps: float) -> dict[str, np.ndarray]:
    """One pass through the clip, with the joints in the model's order."""
    qpos = clip.poses_within(character, np.arange(int(clip.duration * fps + 1e-6) + 1) / fps)
    qpos = np.repeat(qpos, 1 + (len(qpos) == 1), axis=0)
    bodies = forward_kinematics(character, qpos)
    turns = rotations.multiply(bodies.body_quat[1:], rotations.inverse(bodies.body_quat[:-1]))
    spins = np.pad(rotations.to_rotvec(turns) * fps, [(1, 1), (0, 0), (0, 0)], mode="edge")
    arrays = {
        "fps": np.array([fps]),
        "joint_pos": qpos[:, 7:],
        "joint_vel": np.gradient(qpos[:, 7:], 1 / fps, axis=0),
        "body_pos_w": bodies.joint_pos,
        "body_quat_w": bodies.body_quat,
        "body_lin_vel_w": np.gradient(bodies.joint_pos, 1 / fps, axis=0),
        "body_ang_vel_w": (spins[1:] + spins[:-1]) / 2,
    }
    return {key: np.ascontiguousarray(values, np.float32) for key, values in arrays.items()}
