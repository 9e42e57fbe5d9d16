"""From the humanoid's motion back to the rig of a capture file.

Retargeting says which pose of the humanoid stands for a pose of the rig. Each bone is turned by
as much as its body of the humanoid differs from that pose. A bone with no body of its own, such as
a finger, is carried along by its parent and so keeps its animation.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.kinematics import Placement, forward_kinematics
from handspring.motion.clips.clip import Clip, place
from handspring.motion.formats.source_motion import Poses, SourceMotion, check_length
from handspring.motion.retarget.alignment import find_start, undo_import
from handspring.motion.retarget.geometry import Z, arc
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.posing import retarget
from handspring.motion.retarget.rigs.names import ARM, LEG, SIDES
from handspring.motion.retarget.rigs.rig import Rig, both
from handspring.motion.rotations import inverse, multiply, rotate

_CHUNK = 4096  # frames


class Returned(NamedTuple):
    motion: SourceMotion
    """In the file's own units and axes."""
    changed: set[int] | None
    """If it has all of the file's frames, the bones whose animation is new."""


def onto_rig(rig: Rig, humanoid: Humanoid, clip: Clip, reference: Clip, is_own: bool) -> Returned:
    """`clip` is evenly spaced, and follows `reference`, which `is_own` if it is the rig's clip.

    A long capture takes much memory, so the rig's own poses may be overwritten.
    """
    qpos = retarget(rig, humanoid)
    capture = Clip(clip.name, rig.frame_time * np.arange(len(qpos)), qpos, loop=False)
    if len(qpos) > 1:
        start = 0.0 if is_own else find_start(capture, reference, humanoid)
        if start is not None:
            return _over_capture(rig, humanoid, capture, start, clip, reference)
    return _over_one_pose(rig, humanoid, qpos, clip)


def _over_capture(
    rig: Rig, humanoid: Humanoid, capture: Clip, start: float, clip: Clip, reference: Clip
) -> Returned:
    # A simulation ends on a whole step, so the file may last up to one step longer.
    end, first = start + clip.duration + clip.times[1], round(start / rig.frame_time)
    last = len(capture.times)
    if capture.duration > end + 1e-6:
        last = int((start + clip.duration) / rig.frame_time + 1e-3) + 1
    frames = slice(first, last)
    times, qpos = capture.times[frames] - start, capture.qpos[frames]
    new, followed = (_sample(own, humanoid, times) for own in (clip, reference))
    new = undo_import(new, followed, qpos, humanoid, rig.frame_time)

    dropped = len(rig.motion.poses.pos) - len(capture.times)
    poses = rig.motion.poses.at(slice(dropped + first if first else 0, dropped + last))
    changed = _repose(rig, humanoid, poses.at(slice(-len(times), None)), qpos, new)
    is_whole = len(poses.pos) == len(rig.motion.poses.pos)
    return Returned(replace(rig.motion, poses=poses), changed if is_whole else None)


def _over_one_pose(rig: Rig, humanoid: Humanoid, qpos: np.ndarray, clip: Clip) -> Returned:
    """For a motion that is not the file's. It starts at the origin, facing as the rig stands."""
    motion, character = rig.motion, humanoid.character
    frame_time = rig.frame_time if len(qpos) > 1 else float(clip.times[1])
    times = frame_time * np.arange(int(clip.duration / frame_time + 1e-3) + 1)
    check_length(motion.source, len(times), len(motion.names))
    standing = {"offsets": motion.rest, "first_frame": motion.poses.at(slice(1))}
    if (pose := standing.get(rig.report["rest pose"])) is None:
        bends = character.difference(np.tile(humanoid.model.qpos0, (len(qpos), 1)), qpos)[:, 6:]
        calmest = np.abs(bends).sum(axis=1).argmin() - len(qpos)
        pose = motion.poses.at(slice(calmest, calmest + 1 or None))
    # The file's motion shows which way its joints bend, so the pose is retargeted along with it.
    joined = map(np.concatenate, zip(pose.moved(rig.turn, rig.scale), rig.poses, strict=True))
    base = retarget(replace(rig, poses=Poses(*joined)), humanoid)[:1]

    new = _sample(clip, humanoid, times)
    new[:, :2] -= new[0, :2]
    faces = rotations.heading(base[0, 3:7]) if rotate(base[0, 3:7], Z)[2] > 0.7 else 0.0
    floor = np.quantile(both(rig.poses, rig.bones, "ankle")[..., 2].min(axis=0), 0.2)
    floor += humanoid.sole("left")[:, 2].min()
    new = place(new, floor * Z, np.full(len(new), faces))
    poses = Poses(*(values.repeat(len(times), axis=0) for values in pose))
    _repose(rig, humanoid, poses, np.broadcast_to(base, new.shape), new)
    return Returned(replace(motion, poses=poses, frame_time=frame_time), None)


def _sample(clip: Clip, humanoid: Humanoid, times: np.ndarray) -> np.ndarray:
    """Past its end, the motion goes on for one more step at its last speed."""
    character, last = humanoid.character, clip.qpos[-1:]
    beyond = character.displace(last, character.difference(clip.qpos[-2:-1], last))
    longer = np.r_[clip.times, clip.duration + clip.times[1]]
    clip = replace(clip, times=longer, qpos=np.r_[clip.qpos, beyond])
    parts = np.array_split(times, len(times) // _CHUNK + 1)
    return np.vstack([clip.poses_within(character, part) for part in parts])


def _repose(
    rig: Rig, humanoid: Humanoid, poses: Poses, old: np.ndarray, new: np.ndarray
) -> set[int]:
    """Changes `poses` in place, as the humanoid changes from `old` to `new`. Returns the bones
    that no longer just follow their parents."""
    parts = (slice(start, start + _CHUNK) for start in range(0, len(new), _CHUNK))
    return set().union(*(_repose_part(rig, humanoid, poses.at(p), old[p], new[p]) for p in parts))


def _repose_part(
    rig: Rig, humanoid: Humanoid, poses: Poses, old: np.ndarray, new: np.ndarray
) -> set[int]:
    motion, bones, bodies = rig.motion, rig.bones, humanoid.character.bodies
    before, after = (_in_file(rig, forward_kinematics(humanoid.character, q)) for q in (old, new))
    body_turns = multiply(after.quat, inverse(before.quat)).swapaxes(0, 1)
    turns = _bone_turns(rig, dict(zip(bodies, body_turns, strict=True)), root=bodies[0])
    _turn_bones(motion, poses, turns)

    # In a BVH file, only a bone that has position channels can move.
    line, kinds = motion.lineage(min(turns)), motion.channels and motion.channels.kinds
    mover = max((b for b in line if not kinds or {0, 1, 2} <= set(kinds[b])), default=0)
    hips = after.pos[:, [bodies.index(f"{side}_hip") for side in SIDES]].mean(axis=1)
    shift = hips - both(poses, bones, "hip").mean(axis=0)
    for bone in (bone for bone in range(len(motion.names)) if mover in motion.lineage(bone)):
        poses.pos[:, bone] += shift

    # Hips differ in width, and aiming at the humanoid's ankles keeps planted feet still.
    aims: dict[int, np.ndarray] = {}
    for side in SIDES:
        hip, ankle = bones[f"{side}_hip"], bones[f"{side}_ankle"]
        ends = poses.pos[:, ankle], after.pos[:, bodies.index(f"{side}_ankle")]
        aims |= {hip: arc(*(end - poses.pos[:, hip] for end in ends)), ankle: rotations.IDENTITY}
    _turn_bones(motion, poses, aims)
    return {mover, *turns}


def _in_file(rig: Rig, placement: Placement) -> Poses:
    return Poses(placement.joint_pos, placement.body_quat).moved(inverse(rig.turn), 1 / rig.scale)


def _bone_turns(rig: Rig, turns: dict[str, np.ndarray], root: str) -> dict[int, np.ndarray]:
    """The bodies' turns by bone. The bones of a spine or a neck share their joint's turn."""
    motion, bones = rig.motion, rig.bones
    pelvis = motion.fork(bones["left_hip"], bones["right_hip"])
    chest = motion.fork(bones["left_shoulder"], bones["right_shoulder"])
    found = {motion.fork(pelvis, chest): turns[root]}
    for base, tip, start, end in (
        (pelvis, chest, root, "chest"),
        (chest, bones.get("head", chest), "chest", "neck"),
    ):
        chain = [bone for bone in motion.lineage(tip) if bone not in motion.lineage(base)]
        step = rotations.difference(turns[start], turns[end]) / max(len(chain), 1)
        for count, bone in enumerate(chain, start=1):
            found[bone] = multiply(turns[start], rotations.from_rotvec(count * step))
    limbs = [f"{side}_{joint}" for side in SIDES for joint in LEG + ARM[:2]]
    return found | {bones[name]: turns[name] for name in limbs}


def _turn_bones(motion: SourceMotion, poses: Poses, turns: dict[int, np.ndarray]) -> None:
    """Turns bones about their joints, in place. One that is not listed turns as its parent does."""
    waiting: list[tuple[int, np.ndarray | None, np.ndarray]] = [(0, None, poses.pos[:, 0].copy())]
    while waiting:
        bone, inherited, position = waiting.pop()
        turn = turns.get(bone, inherited)
        for child in motion.children[bone]:
            span = poses.pos[:, child] - poses.pos[:, bone]
            waiting.append((child, turn, position + (span if turn is None else rotate(turn, span))))
        poses.pos[:, bone] = position
        if turn is not None:
            poses.quat[:, bone] = multiply(turn, poses.quat[:, bone])
