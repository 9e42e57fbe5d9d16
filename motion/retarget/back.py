"""From the humanoid's motion back to the rig of a capture file.

Retargeting says which pose of the humanoid stands for a pose of the rig. Each bone is turned by
as much as its body of the humanoid differs from that pose. A bone with no body of its own, such as
a finger, is carried along by its parent and so keeps its animation.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import Placement, forward_kinematics
from handspring.motion.clips.clip import Clip, place
from handspring.motion.clips.part import Part
from handspring.motion.formats.source_motion import Poses, SourceMotion, check_length
from handspring.motion.retarget.alignment import find_start, on_feet, undo_import
from handspring.motion.retarget.geometry import Z, arc, to_local
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.posing import outward, retarget
from handspring.motion.retarget.rigs import seams
from handspring.motion.retarget.rigs.floor import Floor
from handspring.motion.retarget.rigs.names import ARM, LEG, SIDES, both
from handspring.motion.retarget.rigs.rig import Rig
from handspring.motion.retarget.rigs.turning import Turns, inherited, turn_bones
from handspring.motion.retarget.rigs.twin import match_bones
from handspring.motion.rotations import inverse, multiply, rotate

_CHUNK = 4096  # frames
_ON_ITS_FLOOR = -0.01, 0.12  # m, the height of the feet in a rest pose that stands on the floor

Detail = Callable[[slice, Placement], Turns]
"""Given some frames and the humanoid's bodies in them, rotations for some of a rig's bones.

Both are in the axes of `Rig.poses`.
"""


class Returned(NamedTuple):
    motion: SourceMotion
    """In the file's own units and axes."""
    changed: set[int] | None
    """If it has all of the file's frames, the bones whose animation is new."""


class Followed(NamedTuple):
    """A capture file whose motion a clip follows."""

    rig: Rig
    capture: Clip
    """The file's poses, retargeted and nothing more."""
    start: float
    """The second of the file at which the clip starts."""


def find_followed(
    rig: Rig, humanoid: Humanoid, reference: Clip, start: float | None = None
) -> Followed | None:
    """None unless `reference` is part of the rig's own motion. Give `start` if that is known."""
    if len(rig.poses.pos) < 2:
        return None
    times = rig.frame_time * np.arange(len(rig.poses.pos))
    capture = Clip(reference.name, times, retarget(rig, humanoid), loop=False)
    start = find_start(capture, reference, humanoid) if start is None else start
    return None if start is None else Followed(rig, capture, start)


def over_capture(
    followed: Followed, humanoid: Humanoid, clip: Clip, reference: Clip, part: Part | None = None
) -> Returned:
    """Onto the rig that the motion came from. `clip` is evenly spaced, and follows `reference`.

    Given a `part` of it, the file keeps all its other frames. A long capture takes much memory, so
    the rig's own poses are overwritten.
    """
    rig, capture, start = followed
    frames = frames_followed(len(capture.times), rig.frame_time, start, clip, part)
    times, qpos = capture.times[frames] - start, capture.qpos[frames]
    new, target = (sample(own, humanoid.character, times) for own in (clip, reference))
    standing = on_feet(target, humanoid)
    new = undo_import(new, target, qpos, standing, humanoid, rig.frame_time)
    floor = Floor(rig)

    def repose(moving: Poses) -> set[int]:
        height = floor.under(moving.at(standing))
        changed = _repose(rig, humanoid, moving, qpos, new)
        return changed.union(*(floor.clear(moving.at(some), height) for some in _parts(len(new))))

    dropped = len(rig.motion.poses.pos) - len(capture.times)
    return rejoin(rig, dropped, frames, repose, clip, part, times)


def frames_followed(
    count: int, frame_time: float, start: float, clip: Clip, part: Part | None
) -> slice:
    """Those of a file's `count` frames that `clip` is new for. It begins at the second `start`."""
    first, last = round(start / frame_time), count
    if part:
        first, last = (
            int(np.ceil(part.start / frame_time - 0.01)),
            int(part.end / frame_time + 1.01),
        )
    elif clip.loop:
        last = round((start + clip.duration) / frame_time) + 1
    # A simulation ends on a whole step, so the file may last up to one step longer.
    elif (count - 1) * frame_time > start + clip.duration + clip.times[1] + 1e-6:
        last = int((start + clip.duration) / frame_time + 1e-3) + 1
    return slice(first, last)


def rejoin(
    rig: seams.Moved,
    dropped: int,
    frames: slice,
    repose: Callable[[Poses], set[int]],
    clip: Clip,
    part: Part | None,
    times: np.ndarray,
) -> Returned:
    """The rig's motion once `repose` has changed those `frames`, with any seam hidden.

    Args:
        dropped: How many frames of the file come before the one that is counted as 0.
        repose: Changes poses in place, and returns the bones whose animation is new.
        times: The clip's, at those frames.
    """
    moving = rig.motion.poses.at(slice(dropped + frames.start, dropped + frames.stop))
    travel, own = seams.fixed_travel(rig, moving), part and Poses(*map(np.copy, moving))
    changed = repose(moving)
    if part and own:
        seams.blend(rig, moving, own, part.shares(times))
        return Returned(rig.motion, changed)
    if clip.loop:
        changed |= seams.close(rig, moving, clip.cycle()[1], travel)
    is_cut = frames.start or clip.loop
    poses = moving if is_cut else rig.motion.poses.at(slice(dropped + frames.stop))
    is_whole = len(poses.pos) == len(rig.motion.poses.pos)
    return Returned(replace(rig.motion, poses=poses), changed if is_whole else None)


def over_one_pose(rig: Rig, humanoid: Humanoid, clip: Clip, followed: Followed | None) -> Returned:
    """For a motion that is not the file's. It starts at the origin, facing as the rig stands.

    If it follows another file with the same bones, the hands, toes and the like move as there.
    """
    motion, character = rig.motion, humanoid.character
    frame_time = rig.frame_time if len(rig.poses.pos) > 1 else float(clip.times[1])
    if clip.loop:  # a cycle must end on a frame
        frame_time = clip.duration / max(round(clip.duration / frame_time), 1)
    times = frame_time * np.arange(int(clip.duration / frame_time + 1e-3) + 1)
    check_length(motion.source, len(times), len(motion.names))
    standing = {"offsets": motion.rest, "first_frame": motion.poses.at(slice(1))}
    if (pose := standing.get(rig.report["rest pose"])) is None:
        qpos = retarget(rig, humanoid)
        bends = character.difference(np.tile(humanoid.model.qpos0, (len(qpos), 1)), qpos)[:, 6:]
        calmest = np.abs(bends).sum(axis=1).argmin() - len(qpos)
        pose = motion.poses.at(slice(calmest, calmest + 1 or None))
    # The file's motion shows which way its joints bend, so the pose is retargeted along with it.
    placed = pose.moved(rig.turn, rig.scale)
    joined = map(np.concatenate, zip(placed, rig.poses, strict=True))
    base = retarget(replace(rig, poses=Poses(*joined)), humanoid)[:1]

    # The take may never touch the floor, so a rest pose that stands on it is the better guide.
    floor, is_upright = Floor(rig), rotate(base[0, 3:7], Z)[2] > 0.7
    stands = is_upright and _ON_ITS_FLOOR[0] < floor.under(pose) < _ON_ITS_FLOOR[1]
    own = pose if stands else motion.poses.at(slice(-len(rig.poses.pos), None)).sample()
    ankles = both(own.moved(rig.turn, rig.scale), rig.bones, "ankle")[..., 2].min(axis=0)
    rise = np.quantile(ankles, 0.2) + humanoid.sole("left")[:, 2].min()

    new = sample(clip, character, times)
    new[:, :2] -= new[0, :2]
    new = place(new, rise * Z, np.full(len(new), rotations.heading(base[0, 3:7]) * is_upright))
    poses = Poses(*(values.repeat(len(times), axis=0) for values in pose))
    detail = followed and _detail(rig, humanoid, followed, times)
    _repose(rig, humanoid, poses, np.broadcast_to(base, new.shape), new, detail)
    for part in _parts(len(new)):
        floor.clear(poses.at(part), floor.under(own))
    if clip.loop:
        seams.close(rig, poses, clip.cycle()[1])
    return Returned(replace(motion, poses=poses, frame_time=frame_time), None)


def _detail(rig: Rig, humanoid: Humanoid, followed: Followed, times: np.ndarray) -> Detail | None:
    """Poses the rig's bones as their twins would be, if the motion went back to its own file."""
    source, capture, start = followed
    if not (twins := match_bones(rig, source)):
        return None

    def detail(part: slice, after: Placement) -> Turns:
        at = start + times[part]
        before = forward_kinematics(
            humanoid.character, capture.poses_within(humanoid.character, at)
        )
        turns = inherited(
            source.body, _bone_turns(source, humanoid, before.body_quat, after.body_quat)
        )
        frames, shares = np.divmod(np.minimum(at, capture.duration) / source.frame_time, 1)
        frames, found = frames.astype(int), {}
        for bone, (twin, offset) in twins.items():
            first, second = (
                source.poses.quat[:, twin].take(frames + n, 0, mode="clip") for n in (0, 1)
            )
            step = rotations.from_rotvec(shares[:, None] * rotations.difference(first, second))
            found[bone] = multiply(multiply(turns[twin], multiply(first, step)), offset)
        return found

    return detail


def _parts(frames: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, frames, _CHUNK))


def sample(clip: Clip, character: Character, times: np.ndarray) -> np.ndarray:
    """Past its end, the motion goes on for one more step at its last speed."""
    last = clip.qpos[-1:]
    beyond = character.displace(last, character.difference(clip.qpos[-2:-1], last))
    longer = np.r_[clip.times, clip.duration + clip.times[1]]
    clip = replace(clip, times=longer, qpos=np.r_[clip.qpos, beyond])
    return np.vstack([clip.poses_within(character, times[part]) for part in _parts(len(times))])


def _repose(
    rig: Rig,
    humanoid: Humanoid,
    poses: Poses,
    old: np.ndarray,
    new: np.ndarray,
    detail: Detail | None = None,
) -> set[int]:
    """Changes `poses` in place, as the humanoid changes from `old` to `new`. Returns the bones
    that no longer just follow their parents in the file."""
    body, to_file = rig.body, inverse(rig.turn)
    for part in _parts(len(new)):
        before, after = (forward_kinematics(humanoid.character, q[part]) for q in (old, new))
        own = poses.at(part)
        quats = (multiply(to_file, placement.body_quat) for placement in (before, after))
        turns = _bone_turns(rig, humanoid, *quats)
        if detail:
            wanted = {bone: multiply(to_file, quat) for bone, quat in detail(part, after).items()}
            turns = _with_detail(rig, own, turns, wanted)
        turn_bones(body, own, turns)
        _place(rig, humanoid, own, after)
    rehung = (b for b, parent in enumerate(body.parents) if parent != rig.motion.parents[b])
    return {rig.mover, *turns, *rehung}


def _with_detail(rig: Rig, poses: Poses, turns: Turns, wanted: Turns) -> Turns:
    """The legs keep their `turns`, which stand this rig's own soles flat. The toes follow them."""
    found = {bone: multiply(quat, inverse(poses.quat[:, bone])) for bone, quat in wanted.items()}
    for bone in (rig.bones[f"{side}_{joint}"] for side in SIDES for joint in LEG):
        mend = multiply(turns[bone], inverse(found[bone]))
        found |= {b: multiply(mend, found[b]) for b in rig.body.below(bone) if b in found}
    return turns | found


def _place(rig: Rig, humanoid: Humanoid, poses: Poses, placement: Placement) -> None:
    """Moves the rig's hips to the humanoid's, and aims its legs."""

    def at(name: str) -> np.ndarray:
        return placement.joint_pos[:, humanoid.character.bodies.index(name)]

    hips = to_local(rig.turn, at("left_hip") + at("right_hip")) / (2 * rig.scale)
    shift = hips - both(poses, rig.bones, "hip").mean(axis=0)
    poses.pos[:, rig.body.below(rig.mover)] += shift[:, None]
    # Hips differ in width, and aiming at the humanoid's ankles keeps planted feet still.
    aims: Turns = {}
    for side in SIDES:
        hip, ankle = rig.bones[f"{side}_hip"], rig.bones[f"{side}_ankle"]
        target = at(f"{side}_ankle") + outward(rig, side, placement.body_quat[:, 0])
        ends = poses.pos[:, ankle], to_local(rig.turn, target) / rig.scale
        aims |= {hip: arc(*(end - poses.pos[:, hip] for end in ends)), ankle: rotations.IDENTITY}
    turn_bones(rig.body, poses, aims)


def _bone_turns(rig: Rig, humanoid: Humanoid, before: np.ndarray, after: np.ndarray) -> Turns:
    """From the bodies' rotations [F, bodies, 4]. A spine's or a neck's bones share one turn."""
    body, bones, names = rig.body, rig.bones, humanoid.character.bodies
    turns = dict(zip(names, multiply(after, inverse(before)).swapaxes(0, 1), strict=True))
    pelvis = body.fork(bones["left_hip"], bones["right_hip"])
    chest = body.fork(bones["left_shoulder"], bones["right_shoulder"])
    found = {rig.top: turns[names[0]]}
    for base, tip, start, end in (
        (pelvis, chest, names[0], "chest"),
        (chest, bones.get("head", chest), "chest", "neck"),
    ):
        chain = body.between(base, tip)
        step = rotations.difference(turns[start], turns[end]) / max(len(chain), 1)
        for count, bone in enumerate(chain, start=1):
            found[bone] = multiply(turns[start], rotations.from_rotvec(count * step))
    limbs = [f"{side}_{joint}" for side in SIDES for joint in LEG + ARM[:2]]
    return found | {bones[name]: turns[name] for name in limbs}
