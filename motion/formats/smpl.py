"""SMPL, SMPL-H and SMPL-X poses in a NumPy archive, as the AMASS collection has them.

The body model is not needed, and `betas` is not read: the poses go on a typical adult's skeleton.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError
from handspring.base.npz import read_npz
from handspring.motion import rotations
from handspring.motion.formats.source_motion import Poses, SourceMotion, check_length, unposed
from handspring.motion.formats.text import MAX_MAGNITUDE

Bone = tuple[str, str, tuple[float, float, float]]
"""Its name, its parent's, and its offset in centimetres. X is left, Y is up and Z is forward."""

_TURNS = ("poses", "root_orient", "global_orient", "pose_body", "body_pose")
_SHIFTS, _RATES = ("trans", "transl"), ("mocap_framerate", "mocap_frame_rate", "fps")
_HOW = "An SMPL file has the arrays poses, trans and mocap_framerate."
_FINGERS = {
    "index": (9.5, -0.5, 2.2), "middle": (10, -0.3, -0.3), "pinky": (8, -1.3, -4.5),
    "ring": (9, -0.6, -2.7), "thumb": (3.5, -1.5, 2.5),
}  # fmt: skip


def _pair(name: str, parent: str, x: float, y: float, z: float) -> list[Bone]:
    """A left bone and its mirror image. A parent whose name starts with _ is on the same side."""
    return [
        (f"{side}_{name}", side * parent.startswith("_") + parent, (sign * x, y, z))
        for side, sign in (("left", 1), ("right", -1))
    ]


def _hands() -> Iterator[Bone]:
    for side in range(2):
        for finger, knuckle in _FINGERS.items():
            step = (2.3, -0.7, 1.6) if finger == "thumb" else (2.7, -0.2, 0)
            yield _pair(f"{finger}1", "_wrist", *knuckle)[side]
            yield from (_pair(f"{finger}{n + 1}", f"_{finger}{n}", *step)[side] for n in (1, 2))


_BODY: list[Bone] = [
    ("pelvis", "", (0, -22, 3)),
    *_pair("hip", "pelvis", 7, -9, -0.5),
    ("spine1", "pelvis", (0, 11, -2.5)),
    *_pair("knee", "_hip", 3.5, -38, -0.5),
    ("spine2", "spine1", (0, 13.5, 0)),
    *_pair("ankle", "_knee", -1.5, -40, -4.5),
    ("spine3", "spine2", (0, 5.5, 2.5)),
    *_pair("foot", "_ankle", 2.5, -5.5, 12),
    ("neck", "spine3", (0, 21.5, -4.5)),
    *_pair("collar", "spine3", 8, 12, -3.5),
    ("head", "neck", (0, 6.5, 5)),
    *_pair("shoulder", "_collar", 9, 3, -1),
    *_pair("elbow", "_shoulder", 26, -1.5, -2.5),
    *_pair("wrist", "_elbow", 25, 1, 0),
]
_FACE: list[Bone] = [("jaw", "head", (0, -1, -1)), *_pair("eye", "head", 3, 5, 6)]
_SKELETONS = {
    len(bones): bones
    for more in ([], _pair("hand", "_wrist", 8.5, -1, -1.5), [*_hands()], [*_FACE, *_hands()])
    for bones in [_BODY + more]
}


def read(path: Path) -> SourceMotion:
    arrays = read_npz(path, [], [*_TURNS, *_SHIFTS, *_RATES], _HOW)
    rotvecs = _rotations(arrays, path)
    frames, bones = len(rotvecs), _SKELETONS[rotvecs.shape[1]]
    check_length(str(path), frames, len(bones))
    travel = next((arrays[key] for key in _SHIFTS if key in arrays), None)
    if travel is None or travel.shape != (frames, 3):
        raise InputError(f"{path}: needs trans, with 3 values for each of its {frames} frames.")
    for key, values in (("poses", rotvecs), ("trans", travel)):
        if len(bad := np.argwhere(~(np.abs(values) < MAX_MAGNITUDE))):
            raise InputError(f"{path}, frame {bad[0, 0]}: {key} is not finite. Mend or cut it out.")
    rate = next((arrays[key] for key in _RATES if key in arrays), np.full(1, np.nan))
    if rate.size != 1 or rate.item() <= 0:
        raise InputError(f"{path}: its frame rate must be one number above 0. {_HOW}")

    names = [name for name, _, _ in bones]
    parents = [names.index(parent) if parent else -1 for _, parent, _ in bones]
    offsets = np.array([offset for _, _, offset in bones]) / 100
    shifts, turns = unposed(frames, offsets)
    shifts[:, 0] += travel
    turns[:] = rotations.from_rotvec(rotvecs)
    rest, poses = Poses.from_offsets(parents, offsets), Poses.from_local(parents, shifts, turns)
    return SourceMotion(str(path), names, parents, rest, poses, 1 / rate.item())


def _rotations(arrays: dict[str, np.ndarray], path: Path) -> np.ndarray:
    """[frames, joints, 3] rotation vectors, from one array or from the root's and the body's."""
    parts = [arrays[key] for key in (["poses"] if "poses" in arrays else _TURNS) if key in arrays]
    frames = {len(part) if part.ndim > 1 else 0 for part in parts}
    if len(frames) != 1 or not min(frames):
        raise InputError(f"{path}: has no poses, with a row for each frame. {_HOW}")
    table = np.hstack([part.reshape(len(part), -1) for part in parts])
    if table.shape[1] / 3 not in _SKELETONS:
        widths = ", ".join(str(3 * joints) for joints in _SKELETONS)
        raise InputError(
            f"{path}: its poses have {table.shape[1]} values in a frame. SMPL's rotation vectors "
            f"have one of {widths}."
        )
    return table.reshape(len(table), -1, 3)
