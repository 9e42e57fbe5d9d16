"""Working out a capture file's conventions: bones, units, up axis and rest pose."""

from dataclasses import dataclass

import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.formats import NoRate
from handspring.motion.formats.deepmimic import MAX_SECONDS
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.retarget.geometry import Z, arc, axes_to_quat, dot, unit
from handspring.motion.retarget.options import METRES_PER_UNIT, UP_AXES, ImportOptions
from handspring.motion.retarget.rigs.anatomy import top_of
from handspring.motion.retarget.rigs.bones import find_bones
from handspring.motion.retarget.rigs.names import LIMBS, both
from handspring.motion.retarget.rigs.stance import (
    body_axis,
    floor_normal,
    is_on_all_fours,
    takes_steps,
)

AXES = dict(zip(UP_AXES, np.r_[np.eye(3), -np.eye(3)], strict=True))
_HUMAN_LEG = 0.6, 1.1  # m, from hip to ankle
_USUAL_HIPS, _WIDEST_HIPS = 0.2, 0.3  # of a leg, from joint to joint
_FRAME_RATES = 1.0, 2000.0
_MAX_LEADING = 3


@dataclass(frozen=True, eq=False)
class Rig:
    """A performance in metres at the character's size, with Z up."""

    motion: SourceMotion
    body: SourceMotion
    """The same, but each bone's parent is the one that carries it, wherever the file hangs it."""
    bones: dict[str, int]
    poses: Poses
    standing: Poses | None
    """One frame of the rig upright and facing +X, if the file has such a pose."""
    stride: float
    """How much longer the character's steps are to be than they are in `poses`."""
    inset: float
    """How much nearer the middle each of the character's feet is to be, if the hips are wide."""
    frame_time: float
    report: dict[str, str]
    turn: np.ndarray
    scale: float
    """With `turn`, what took the file's poses to `poses`."""
    metres: float
    """The length of the file's unit. If it is no standard one, this is `scale`."""

    @property
    def top(self) -> int:
        """The last bone that carries the whole body."""
        return top_of(self.body, self.bones)

    @property
    def mover(self) -> int:
        """The bone that takes the body's travel."""
        return self.body.mover_of(self.top)


def analyse_rig(motion: SourceMotion, leg_length: float, options: ImportOptions) -> Rig:
    first_frame, dropped = motion.poses.at(slice(1)), dropped_frames(motion, options)
    poses = motion.poses.at(slice(dropped, None))
    sample = poses.sample()
    body, bones, method = find_bones(motion, sample, options.bone_map)
    segments = [pair for a, b, c in LIMBS[:2] for pair in ((a, b), (b, c))]
    leg = sum(sample.distance(bones[a], bones[b]) for a, b in segments) / 2
    scale = leg_length / leg
    stride = METRES_PER_UNIT[options.units] / scale if options.units else 1.0
    if not 0.5 < stride < 1.5:
        raise InputError(
            f"{motion.source}: with --units {options.units} the legs are "
            f"{stride * leg_length:.3g} m long, not about {leg_length:.2f} m. Leave --units out."
        )

    candidates = {"first_frame": first_frame, "offsets": motion.rest}
    uprights = {key: _upright(pose, bones, leg) for key, pose in candidates.items()}
    shown = (is_on_all_fours(own, bones, leg) for own in (motion.rest, sample))
    if uprights["offsets"] is None and options.bone_map is None and any(shown):
        raise four_legs(motion.source)
    usable = [
        key for key in ["offsets"] + ["first_frame"] * bool(dropped) if uprights[key] is not None
    ]
    rest_pose = options.rest_pose or [*usable, "motion"][0]
    standing = None
    if rest_pose != "motion":
        if (turn := uprights[rest_pose]) is None:
            raise InputError(
                f"{motion.source}: --rest_pose {rest_pose} is not an upright pose with straight "
                "legs. Use --rest_pose motion."
            )
        standing = candidates[rest_pose].moved(turn, scale)

    up_axis = options.up_axis or _up_axis(motion, sample, bones, leg, uprights["offsets"])
    frame_time = frame_time_of(motion, options)
    guess = (u for u, size in METRES_PER_UNIT.items() if _HUMAN_LEG[0] < leg * size < _HUMAN_LEG[1])
    units = options.units or next(guess, "no standard unit")
    limbs = ("/".join(motion.names[bones[role]] for role in limb) for limb in LIMBS)
    head = motion.names[bones["head"]] if "head" in bones else "no head"
    report = {
        "bones": f"{method}: {', '.join(limbs)}, {head}",
        "units": f"{units}; legs are {leg:.4g} long, "
        f"and one unit of travel becomes {stride * scale:.4g} m",
        "up axis": up_axis,
        "rest pose": rest_pose,
        "first frame": {0: "kept", 1: "dropped"}.get(dropped, f"dropped, and {dropped - 1} more"),
        "frame rate": f"{1 / frame_time:.4g} per second",
    }
    if np.isnan(motion.frame_time) and not (options.source_fps or options.motion_fps):
        report["frame rate"] += " (assumed, as the file does not say; --motion_fps gives another)"
    z_up, metres = arc(AXES[up_axis], Z), METRES_PER_UNIT.get(units, scale)
    poses = poses.moved(z_up, scale)
    normal = floor_normal(body, poses, standing, bones, leg_length, frame_time)
    if normal[2] < 1:
        report["floor"] = f"tilted by {np.degrees(np.arccos(normal[2])):.0f} degrees, and levelled"
        poses, z_up = poses.moved(arc(normal, Z), 1), rotations.multiply(arc(normal, Z), z_up)
    inset = _inset(poses.sample(), bones, leg_length)
    return Rig(
        motion, body, bones, poses, standing, stride, inset, frame_time, report, z_up, scale, metres
    )


def four_legs(source: str) -> InputError:
    return InputError(
        f"{source}: is the motion of an animal with four legs, which this character is not. Name a "
        "model that is with --character_files. To build one from the rig, use handspring simulate "
        "--save_body."
    )


def frame_time_of(motion: SourceMotion, options: ImportOptions) -> float:
    rate = 1 / motion.frame_time if options.source_fps is None else options.source_fps
    if np.isnan(rate) and options.source_fps is None:
        if (given := options.motion_fps or motion.assumed_fps) is None:
            raise NoRate(f"{motion.source}: does not say its frame rate. Give it as --motion_fps.")
        rate = given
    if not _FRAME_RATES[0] <= rate <= _FRAME_RATES[1]:
        raise InputError(
            f"{motion.source}: {rate:.4g} frames per second is outside {_FRAME_RATES[0]:.0f} to "
            f"{_FRAME_RATES[1]:.0f}. Set --source_fps, or mend the file: a BVH file's "
            "Frame Time is in seconds."
        )
    if len(motion.poses.pos) / rate > MAX_SECONDS:
        raise InputError(f"{motion.source}: passes the limit of {MAX_SECONDS:.0f} s. Split it.")
    return 1 / rate


def dropped_frames(motion: SourceMotion, options: ImportOptions) -> int:
    dropped = 0 if options.first_frame == "keep" else _leading_frames(motion.poses)
    return max(dropped, int(options.first_frame == "drop" and len(motion.poses.pos) > 1))


def _inset(poses: Poses, bones: dict[str, int], leg: float) -> float:
    """Feet that are far apart only because the hips are would splay a narrower character's legs."""
    hips, ankles = (np.subtract(*both(poses, bones, joint)) for joint in ("hip", "ankle"))
    narrowest = np.quantile(dot(ankles, unit(hips)), 0.1)
    excess = max(min(np.median(rotations.length(hips)), narrowest) - _WIDEST_HIPS * leg, 0)
    return (excess + min(excess, (_WIDEST_HIPS - _USUAL_HIPS) * leg)) / 2


def _leading_frames(poses: Poses) -> int:
    """How many frames at the start the motion does not follow on from: T-poses and empty rows."""
    if len(poses.pos) < 3:
        return 0
    steps = rotations.length(np.diff(poses.pos[: _MAX_LEADING + 6], axis=0)).max(axis=1)
    # By the median, as a dummy root may be left far behind.
    size = np.median(rotations.length(poses.pos[1] - np.median(poses.pos[1], axis=0)))
    for count in range(min(_MAX_LEADING, len(steps) - 1), 0, -1):
        if steps[count - 1] > max(0.25 * size, 3 * np.median(steps[count : count + 5])):
            # A single bone that flips a moment after the start is a glitch, and is mended later.
            moves = rotations.length(poses.pos[count] - poses.pos[count - 1])
            if count == 1 or np.median(moves) > 0.25 * size:
                return count
    return 0


def _upright(pose: Poses, bones: dict[str, int], leg: float) -> np.ndarray | None:
    """The turn that makes a one-frame pose face +X with Z up, or None if it is not standing."""
    hips, knees, ankles, shoulders = (
        both(pose, bones, joint)[:, 0] for joint in ("hip", "knee", "ankle", "shoulder")
    )
    body = unit(shoulders.mean(axis=0) - ankles.mean(axis=0))
    up = max(AXES.values(), key=lambda axis: axis @ body)
    left = unit(hips[0] - hips[1])
    forward = np.cross(left, up)
    stands = (
        up @ body > 0.96
        and up @ unit(shoulders.mean(axis=0) - hips.mean(axis=0)) > 0.9
        and ((hips - ankles) @ up > 0.85 * leg).all()
        and (np.abs(unit(knees - hips) @ forward) < 0.2).all()
        and left @ unit(shoulders[0] - shoulders[1]) > 0.95
    )
    return rotations.inverse(axes_to_quat(left, up)) if stands else None


def _up_axis(
    motion: SourceMotion, poses: Poses, bones: dict[str, int], leg: float, rest: np.ndarray | None
) -> str:
    """The axis that the body stands along; where it lies or crawls, the floor decides."""
    body, joints = body_axis(poses, bones), poses.pos[:, list(bones.values())] / leg
    rest_up = np.zeros(3) if rest is None else rotations.rotate(rotations.inverse(rest), Z)
    # In a scene, the rest pose stands in the same world as the take. A bare skeleton's need not.
    walks = takes_steps(poses, bones, leg)
    trust = 1.3 if motion.model else 0.3

    def score(name: str) -> float:
        axis = AXES[name]
        lowest = (joints @ axis).min(axis=1)
        # Before a tilted camera, the floor is level only along the body's own axis.
        is_along = axis @ body > 0.8 * np.abs(body).max() > 0.5
        ups = [axis, unit(body)] if is_along else [axis]
        unevenness = min((joints @ up).min(axis=1).std() for up in ups)
        floor_at_zero = -0.05 < np.quantile(lowest, 0.2) < 0.2
        usual = trust * (axis @ rest_up > 0.9) - 0.3 * (name not in ("y", "z"))
        return float(
            body @ axis
            - min(2 * unevenness, 0.6)
            + 0.5 * floor_at_zero
            + usual
            + 0.5 * (is_along and walks)
        )

    return max(UP_AXES, key=score)
