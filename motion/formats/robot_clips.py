"""Robots' clips as named arrays: BeyondMimic's `.npz`, and GMR's pickles."""

import itertools
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import MAX_DATA_BYTES, read_bytes
from handspring.base.npz import read_npz, read_texts
from handspring.base.pickles import ArrayNote, array_of, unpickle
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.formats import poses
from handspring.motion.formats.npz_clip import frame_rate, write_npz_clip

_NUMBERS = ("fps", "joint_pos", "dof_pos", "root_pos", "root_rot", "body_pos_w", "body_quat_w")
_NAMES = ("joint_names", "dof_names", "body_names")
_HOW = (
    "BeyondMimic's files hold fps, joint_pos, body_pos_w and body_quat_w, and GMR's hold fps, "
    "root_pos, root_rot and dof_pos."
)
_WORST_MISFIT = 0.03  # m
_FRAMES_TO_COMPARE, _MAX_BODIES = 32, 1024


def read_archive(path: Path, character: Character, fps: float | None) -> Clip:
    names = {key: read_texts(path, key) for key in _NAMES}
    return _clip(read_npz(path, [], _NUMBERS, _HOW), names, character, fps, path)


def read_pickle(path: Path, character: Character, fps: float | None) -> Clip:
    try:
        held = unpickle(read_bytes(path), str(path), "Save its arrays with numpy.savez.")
        arrays = {key: _numbers(held[key]) for key in _NUMBERS if held.get(key) is not None}
        names = {key: _texts(held.get(key) or []) for key in _NAMES}
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path}: is damaged, or not a pickled dict of arrays ({str(error)[:80]}). {_HOW}"
        ) from None
    return _clip(arrays, names, character, fps, path)


def _numbers(value: Any) -> np.ndarray:
    if not isinstance(value, (list, tuple)):
        return np.array(array_of(value) if isinstance(value, ArrayNote) else float(value), float)
    # A small pickle can name one long row many times, so the size is checked first.
    first = array_of(value[0]) if isinstance(value[0], ArrayNote) else value[0]
    width = len(first) if isinstance(first, (list, tuple)) else np.size(first)
    if 8 * len(value) * width > MAX_DATA_BYTES:
        raise ValueError(f"an array passes the limit of {MAX_DATA_BYTES // 2**20} MB")
    rows = np.empty((len(value), width))
    for row, given in zip(rows, value, strict=True):
        cells = given if isinstance(given, (list, tuple)) else [given]
        row[:] = np.hstack([array_of(c) if isinstance(c, ArrayNote) else float(c) for c in cells])
    return rows


def _texts(value: Any) -> list[str]:
    items = array_of(value, text=True) if isinstance(value, ArrayNote) else value
    texts = [array_of(i, text=True) if isinstance(i, ArrayNote) else i for i in items[:_MAX_BODIES]]
    return [text.decode() if isinstance(text, bytes) else str.strip(text)[:200] for text in texts]


def _clip(
    arrays: dict[str, np.ndarray],
    names: dict[str, list[str]],
    character: Character,
    fps: float | None,
    path: Path,
) -> Clip:
    angles = arrays.get("joint_pos", arrays.get("dof_pos"))
    if angles is None or angles.ndim != 2:
        raise InputError(f"{path}: has no joint angles, with a row for each frame. {_HOW}")
    frames, joints = len(angles), character.model.nq - 7
    listed = names["joint_names"] or names["dof_names"]
    places, quats = arrays.get("body_pos_w"), arrays.get("body_quat_w")
    if places is not None and not (_has_rows(places, frames, 3) and _has_rows(quats, frames, 4)):
        raise InputError(f"{path}: body_pos_w and body_quat_w need a row for each frame. {_HOW}")

    if angles.shape[1] - 7 in ([len(listed), len(listed) - 1] if listed else [joints]):
        root, angles, usual = angles[:, :7], angles[:, 7:], "wxyz"
    elif [np.shape(arrays.get(k, 0)) for k in ("root_pos", "root_rot")] == [
        (frames, 3),
        (frames, 4),
    ]:
        root, usual = np.c_[arrays["root_pos"], arrays["root_rot"]], "xyzw"
    elif places is not None and quats is not None:
        bodies = names["body_names"][: min(places.shape[1], quats.shape[1])]
        is_world = min(places.shape[1], quats.shape[1]) > 1 and not places[:, 0].any()
        body = bodies.index(character.bodies[0]) if character.bodies[0] in bodies else int(is_world)
        root, usual = np.c_[places[:, body], quats[:, body]], "wxyz"
    else:
        raise InputError(f"{path}: lacks the root's position and rotation in each frame. {_HOW}")
    angles = poses.by_name(angles, listed, character, path)
    if angles.shape[1] != joints:
        raise InputError(
            f"{path}: has {angles.shape[1]} joint values in a frame, but this character has "
            f"{joints}. {poses.OTHER_ROBOT}"
        )
    rate = frame_rate(arrays, fps, path)
    clip = poses.checked_clip(np.c_[root, angles], rate, character, path)
    is_named = bool(listed) and poses.find_joints(listed, character, path) is not None
    if places is None:
        return poses.stood_up(poses.in_radians(clip, character), character, usual)
    return _fitting_bodies(clip, places, character, usual, is_named)


def _has_rows(array: Any, frames: int, width: int) -> bool:
    shape = np.shape(array)
    return len(shape) == 3 and shape[::2] == (frames, width) and 0 < shape[1] <= _MAX_BODIES


def _fitting_bodies(
    clip: Clip, places: np.ndarray, character: Character, usual: str, is_named: bool
) -> Clip:
    """With the order of the quaternion, and of unnamed joints, that puts bodies in `places`."""
    some = slice(None, len(places), len(places) // _FRAMES_TO_COMPARE + 1)

    def misfit(clip: Clip) -> float:
        own = forward_kinematics(character, clip.qpos[some]).joint_pos
        gaps = rotations.length(own[:, :, None] - places[some, None])
        # Either the file or the model may list bodies that the other leaves out.
        return float(min(gaps.min(axis=2).mean(), gaps.min(axis=1).mean()))

    clips = [clip]
    if not is_named and len(character.hinges) == len(character.joints):
        columns = np.r_[:7, 7 + np.argsort(_breadth_first(character))]
        clips.append(replace(clip, qpos=clip.qpos[:, columns]))
    readings = itertools.product(clips, sorted(poses.ORDERS, key=usual.__ne__))
    best = min(
        (poses.with_root_order(each, order) for each, order in readings),
        key=lambda each: round(misfit(each), 4),
    )
    if misfit(best) < _WORST_MISFIT:
        return best
    if is_named:
        return poses.stood_up(poses.in_radians(clip, character), character, usual)
    raise InputError(
        f"{clip.name}: in any usual order of its joints, its angles put this model's bodies "
        f"{misfit(best):.2f} m from its own. Name the model that it was made for with "
        "--character_files, or add joint_names to the file."
    )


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


def write_archive(clip: Clip, character: Character, path: Path) -> None:
    """A NumPy clip that also has BeyondMimic's arrays, in the model's order as for mjlab."""
    arrays = beyondmimic_arrays(clip, character, (len(clip.times) - 1) / clip.duration)
    write_npz_clip(clip, character, path, body_names=np.array(character.bodies), **arrays)


def write_isaac_archive(clip: Clip, character: Character, path: Path) -> None:
    """BeyondMimic's own file, which lists joints and bodies as Isaac Lab does.

    Isaac Lab merges each fixed body into its parent, and gives the velocity of its centre of mass.
    """
    model, fps = character.model, (len(clip.times) - 1) / clip.duration
    arrays: dict[str, Any] = beyondmimic_arrays(clip, character, fps)
    joints = _breadth_first(character)
    ids = [1, *dict.fromkeys(model.jnt_bodyid[1 + joints].tolist())]
    bodies = [character.body_ids.tolist().index(body) for body in ids]
    for key in arrays.keys() - {"fps"}:
        arrays[key] = arrays[key][:, joints if key.startswith("joint") else bodies]
    centres = rotations.rotate(arrays["body_quat_w"], model.body_ipos[ids])
    arrays["body_lin_vel_w"] += np.cross(arrays["body_ang_vel_w"], centres)
    names = np.array(character.joints)[joints], np.array(character.bodies)[bodies]
    arrays = {key: np.ascontiguousarray(values) for key, values in arrays.items()}
    np.savez_compressed(path, joint_names=names[0], body_names=names[1], **arrays)


def write_pickle(clip: Clip, character: Character, path: Path) -> None:
    """GMR's. Its bodies' positions are in the root's frame."""
    centred = np.c_[
        np.tile(np.r_[0, 0, 0, rotations.IDENTITY], (len(clip.qpos), 1)), clip.qpos[:, 7:]
    ]
    content = {
        "fps": round((len(clip.times) - 1) / clip.duration, 6),
        "root_pos": clip.qpos[:, :3],
        "root_rot": rotations.keep_sign(clip.qpos[:, 3:7])[:, [1, 2, 3, 0]],
        "dof_pos": clip.qpos[:, 7:],
        "local_body_pos": forward_kinematics(character, centred).joint_pos.astype(np.float32),
        "link_body_list": list(character.bodies),
        "joint_names": list(character.joints),
    }
    with path.open("wb") as file:
        _PortablePickler(file, protocol=4).dump(content)


class _PortablePickler(pickle.Pickler):
    """NumPy 2's own pickles name a module that Isaac Gym's older NumPy does not have."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return np.ndarray, ((0,),), np.ascontiguousarray(value).__reduce__()[2]
        return NotImplemented
