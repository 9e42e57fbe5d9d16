"""The few numbers that say how a motion keeps its balance: where its feet are, and its speed."""

from functools import lru_cache

import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.library import MotionLibrary

_ROW_STEP = 2  # of the library's rows, which leaves 60 a second
_FOOT_SHARE = 0.25  # of the way from the lowest end effector up to the root


def find_feet(character: Character) -> np.ndarray:
    """The end effectors on which it stands in its rest pose, as indices into its bodies."""
    joints = forward_kinematics(character, character.model.qpos0[None]).joint_pos[0]
    heights = joints[character.end_indices, 2] - joints[0, 2]
    return character.end_indices[heights <= heights.min() * (1 - _FOOT_SHARE)]


def outline_of(
    character: Character, qpos: np.ndarray, qvel: np.ndarray, com_vel: np.ndarray
) -> np.ndarray:
    """[N, 4 + 4 feet] with each pose's own heading removed.

    It holds the velocity of the centre of mass, the root's rate of turning about Z, where each
    foot's centre is from the centre of mass, and then the height of each.
    """
    feet, placed = find_feet(character), forward_kinematics(character, qpos)
    local = character.model.body_ipos[character.body_ids[feet]]
    centres = placed.joint_pos[:, feet] + rotations.rotate(placed.body_quat[:, feet], local)
    heading, spin = rotations.heading(qpos[:, 3:7]), rotations.rotate(qpos[:, 3:7], qvel[:, 3:6])
    offsets = rotations.turn(centres - placed.com[:, None], -heading).reshape(len(qpos), -1)
    return np.hstack([rotations.turn(com_vel, -heading), spin[:, 2:], offsets, centres[..., 2]])


def outlines(library: MotionLibrary, clips: np.ndarray, times: np.ndarray) -> np.ndarray:
    """[..., 4 + 4 feet] at `times` of `clips`. Time wraps in a loop, and else stops at the end."""
    position = library.positions(clips, times)
    (table, first_rows), steps = _tabulated(library), library.steps[clips]
    row = np.minimum(np.rint(position / _ROW_STEP).astype(int), steps // _ROW_STEP)
    return table[first_rows[clips] + row]


@lru_cache(4)
def _tabulated(library: MotionLibrary) -> tuple[np.ndarray, np.ndarray]:
    model, tables = library.character.model, []
    for first, steps in zip(library.first_rows, library.steps, strict=True):
        rows = np.asarray(library.table[first : first + steps + 1 : _ROW_STEP], float)
        parts = rows[:, : model.nq], rows[:, model.nq : model.nq + model.nv], rows[:, -3:]
        tables.append(outline_of(library.character, *parts).astype(np.float32))
    return np.concatenate(tables), np.cumsum([0, *map(len, tables)])
