"""What is wrong with a clip, before any time is spent training on it."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import Placement, forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.measures.soles import TOUCHING, Sole

# Each pair is (worth a note, serious).
_DEPTH = 0.01, 0.08  # m
_SLIDE = 0.03, 0.5  # m in one contact
_SEAM_HEIGHT = 0.02, 0.1  # m
_SEAM_ANGLE = 0.15, 0.8  # rad
_JUMP_DISTANCE = 0.1, 0.25  # m
_JUMP_ANGLE = 0.7, 1.5  # rad
_PAST_LIMIT = 0.03, 0.3  # rad
_HOVERING = 0.15  # m
_FASTEST_ROOT, _FASTEST_JOINT = 15.0, 60.0  # m/s and rad/s, beyond any athlete
_OVERLAP = 0.03, 0.06  # m
_OVERSPEED = 1.05, 1.5  # times a motor's top speed
_AT_STOP = 0.25, np.inf  # of the frames; a robot can still follow such a clip
_NEAR_STOP = 0.01  # rad
FASTEST_MOTOR = 40.0  # rad/s, for a model that states no limit; legged robots' have 10 to 40
_OVERLAP_FPS = 15


@dataclass(frozen=True)
class Finding:
    kind: str
    """Convention, penetration, hovering, sliding, jump, seam, limit, speed, overlap or stop."""
    message: str
    serious: bool
    """Whether it is likely to spoil training."""


def check_clip(clip: Clip, character: Character) -> list[Finding]:
    """Findings, the serious ones first. Frames count from 0."""
    placement = forward_kinematics(character, clip.qpos)
    # Under a wrong convention every other finding would be noise.
    if convention := list(_conventions(clip, character, placement)):
        return convention
    findings = [
        *_floor(character, placement),
        *_sliding(character, placement),
        *_jumps(clip, character),
        *_seams(clip, character),
        *_limits(clip, character),
    ]
    if character.physics and len(character.hinges) == len(character.joints):
        for robot_check in (_speeds, _overlaps, _stops):
            findings += robot_check(clip, character)
    return sorted(findings, key=lambda finding: not finding.serious)


def serious_findings(clip: Clip, character: Character) -> list[str]:
    """What to warn of before a clip is imitated. One that is plainly misread is refused."""
    findings = check_clip(clip, character)
    if findings and findings[0].kind == "convention":
        raise InputError(f"{clip.name}: {' '.join(finding.message for finding in findings)}")
    return [f"{clip.name}: {finding.message}" for finding in findings if finding.serious]


def runs(mask: np.ndarray) -> np.ndarray:
    """[N, 2] the start and the stop of each stretch of true values."""
    return np.flatnonzero(np.diff(np.r_[False, mask, False])).reshape(-1, 2)


def _graded(kind: str, size: float, levels: tuple[float, float], message: str) -> Iterator[Finding]:
    if size > levels[0]:
        yield Finding(kind, message, bool(size > levels[1]))


def _frames(mask: np.ndarray) -> str:
    spans = [f"{a}" if b == a + 1 else f"{a}-{b - 1}" for a, b in runs(mask)]
    more = f" and {len(spans) - 4} more stretches" if len(spans) > 4 else ""
    return f"frame{'s' * int(mask.sum() > 1)} {', '.join(spans[:4])}{more}"


def _conventions(clip: Clip, character: Character, placement: Placement) -> Iterator[Finding]:
    """Reads a sample of frames under other conventions, to see if one makes far more sense."""
    stride = len(clip.qpos) // 64 + 1
    qpos, columns = clip.qpos[::stride], character.quat_columns
    as_written = rotations.to_y_up(qpos[:, columns])
    reordered = np.roll(as_written, 1, axis=-1)
    # Joints stay near their rest pose, while the root may face anywhere.
    bend, other_bend = (
        rotations.length(rotations.to_rotvec(quats[:, 1:])).mean() if len(columns) > 1 else 0
        for quats in (as_written, reordered)
    )
    if bend > 2.2 and other_bend < bend / 2:
        as_written = reordered
        yield Finding(
            "convention",
            f"The pose is implausible from frame 0 on: joints are turned {np.degrees(bend):.0f} "
            "degrees on average. The quaternions are probably x, y, z, w (xyzw). Write them as "
            "w, x, y, z.",
            True,
        )
    z_up = qpos.copy()
    z_up[:, :3], z_up[:, columns] = rotations.to_y_up(qpos[:, :3]), as_written
    gap, other_gap = (
        np.abs(clearance.min(axis=1)).mean()
        for clearance in (placement.clearance, forward_kinematics(character, z_up).clearance)
    )
    if gap > _HOVERING and other_gap < min(gap / 4, _HOVERING):
        yield Finding(
            "convention",
            f"The pose is implausible from frame 0 on: its lowest point is {gap:.2f} m from the "
            "floor on average. The clip is probably written Z up. Write it Y up: a position "
            "(x, y, z) becomes (x, z, -y), and so does each quaternion's vector part. (An .npz "
            "is the other way round: it must be Z up.)",
            True,
        )


def _floor(character: Character, placement: Placement) -> Iterator[Finding]:
    lowest = placement.clearance.min(axis=1)
    frame = int(lowest.argmin())
    body, height = character.bodies[placement.clearance[frame].argmin()], lowest[frame]
    yield from _graded(
        "penetration",
        -height,
        _DEPTH,
        f"{body} is {-height:.3f} m under the floor at frame {frame}, and the character cuts the "
        f"floor in {_frames(lowest < -_DEPTH[0])}. Raise the root there.",
    )
    if _HOVERING < height < np.inf:
        yield Finding(
            "hovering",
            f"The character never touches the floor: at its lowest, in frame {frame}, {body} is "
            f"{height:.3f} m above it. Lower the root, and check that lengths are in metres.",
            True,
        )


def _sliding(character: Character, placement: Placement) -> Iterator[Finding]:
    # A clip that is too high or too low as a whole is judged against its own floor.
    floor = np.quantile(np.minimum(placement.clearance.min(axis=1), 1e6), 0.25)
    for body in character.end_indices:
        down = placement.clearance[:, body] < floor + TOUCHING
        contacts = runs(down[:-1] & down[1:])
        if not len(contacts):
            continue
        travel = np.cumsum(np.r_[np.zeros((1, 2)), slips(character, placement, body)], axis=0)
        slides = [rotations.length(travel[a : b + 1] - travel[a]).max() for a, b in contacts]
        (start, stop), worst = contacts[np.argmax(slides)], max(slides)
        yield from _graded(
            "sliding",
            worst,
            _SLIDE,
            f"{character.bodies[body]} slides {worst:.3f} m along the floor in frames "
            f"{start}-{stop}, the worst of {len(contacts)} contact{'s' * (len(contacts) > 1)}. "
            "Match the root's travel to the steps, or lift it clear of the floor.",
        )


def slips(character: Character, placement: Placement, body: int) -> np.ndarray:
    """[F - 1, 2] how far the body slides along the floor from each frame to the next."""
    places = np.hstack([placement.joint_pos[:, body], placement.body_quat[:, body]])
    return Sole(character.model, character.body_ids[body]).slips(places[:-1], places[1:])[0]


def _by_joint(character: Character, delta: np.ndarray) -> np.ndarray:
    """[N, 1 + joints] how far the root and each joint turn, from differences [N, nv]."""
    starts = np.r_[0, character.model.jnt_dofadr[1:] - 3]
    return np.sqrt(np.add.reduceat(delta[:, 3:] ** 2, starts, axis=1))


def _jumps(clip: Clip, character: Character) -> Iterator[Finding]:
    """Finds changes that are far larger than in the frames around, or too fast for a person."""
    seconds = np.diff(clip.times)[:, None]
    steps = character.difference(clip.qpos[:-1], clip.qpos[1:])
    # The median of five ignores one step that is out of line, and two that go out and back.
    rates = np.pad(steps / seconds, ((2, 2), (0, 0)), mode="reflect")
    usual = np.median(np.lib.stride_tricks.sliding_window_view(rates, 5, axis=0), axis=-1)
    excess = steps - usual * seconds
    # Keyframes far apart may differ by any amount.
    excess *= np.minimum(0.05 / seconds, 1)

    distances, angles = rotations.length(steps[:, :3]), _by_joint(character, steps)
    too_fast = distances - _FASTEST_ROOT * seconds[:, 0]
    moved = np.maximum(rotations.length(excess[:, :3]), too_fast)
    turned = np.maximum(_by_joint(character, excess), angles - _FASTEST_JOINT * seconds)
    fix = "Smooth or cut those frames, and check their durations."
    frame = int(moved.argmax())
    yield from _graded(
        "jump",
        moved[frame],
        _JUMP_DISTANCE,
        f"The root jumps {distances[frame]:.2f} m from frame {frame} to {frame + 1}; such jumps "
        f"follow {_frames(moved > _JUMP_DISTANCE[0])}. {fix}",
    )
    for index, name in enumerate([character.bodies[0], *character.joints]):
        frame = int(turned[:, index].argmax())
        yield from _graded(
            "jump",
            turned[frame, index],
            _JUMP_ANGLE,
            f"{name} jumps {np.degrees(angles[frame, index]):.0f} degrees from frame {frame} to "
            f"{frame + 1}; such jumps follow {_frames(turned[:, index] > _JUMP_ANGLE[0])}. {fix}",
        )


def _seams(clip: Clip, character: Character) -> Iterator[Finding]:
    if not clip.loop:
        return
    last, last_frame = clip.qpos[-1:], len(clip.qpos) - 1
    gap = character.difference(clip.poses(character, clip.times[-1:]), last)
    fix = "Make the last frame repeat the first, or turn looping off."
    yield from _graded(
        "seam",
        abs(gap[0, 2]),
        _SEAM_HEIGHT,
        f"The loop has a seam: the root is {abs(gap[0, 2]):.3f} m "
        f"{'higher' if gap[0, 2] > 0 else 'lower'} in frame {last_frame} than in frame 0. {fix}",
    )
    distance = float(rotations.length(gap[0, :2]))
    yield from _graded(
        "seam",
        distance,
        _JUMP_DISTANCE,
        f"The loop has a seam: the root snaps back {distance:.2f} m from frame {last_frame} to "
        "frame 0. Set CycleSyncRootPos to true.",
    )
    angles = _by_joint(character, gap)[0]
    name = [character.bodies[0], *character.joints][angles.argmax()]
    yield from _graded(
        "seam",
        angles.max(),
        _SEAM_ANGLE,
        f"The loop has a seam: {name} differs by {np.degrees(angles.max()):.0f} degrees between "
        f"frame {last_frame} and frame 0. {fix}",
    )


def _limits(clip: Clip, character: Character) -> Iterator[Finding]:
    model = character.model
    for joint in character.limited_hinges:
        angles, (low, high) = clip.qpos[:, model.jnt_qposadr[joint]], model.jnt_range[joint]
        past = np.maximum(low - angles, angles - high)
        frame = int(past.argmax())
        mirrored = np.maximum(low + angles, -angles - high).max() < past[frame] / 2
        yield from _graded(
            "limit",
            past[frame],
            _PAST_LIMIT,
            f"{model.joint(joint).name} is outside its range of {low:.2f} to {high:.2f} rad in "
            f"{_frames(past > _PAST_LIMIT[0])}, reaching {angles[frame]:.2f} at frame {frame}. "
            + ("It bends the wrong way: negate its angles." if mirrored else "Clamp its angles."),
        )


def _speeds(clip: Clip, character: Character) -> Iterator[Finding]:
    speeds = np.abs(np.diff(clip.qpos[:, 7:], axis=0)) / np.diff(clip.times)[:, None]
    for name, speed in zip(character.joints, speeds.T, strict=True):
        limit = character.speed_limits.get(name, FASTEST_MOTOR)
        whose = "its motor's limit" if name in character.speed_limits else "a fast motor's"
        yield from _graded(
            "speed",
            speed.max() / limit,
            _OVERSPEED,
            f"{name} turns at {speed.max():.0f} rad/s in frame {speed.argmax()}, and passes "
            f"{whose} {limit:g} rad/s in {_frames(speed > limit)}. Check the frame rate, or "
            "smooth those frames.",
        )


def overlaps(clip: Clip, character: Character) -> Iterator[tuple[int, tuple[str, ...], float]]:
    """A frame, two bodies that are inside each other in it, and by how many metres.

    They count even in a model that lets them pass through each other in simulation.
    """
    model = copy.copy(character.model)
    for kinds, affinities in (
        (model.geom_contype, model.geom_conaffinity),
        (model.body_contype, model.body_conaffinity),
    ):
        kinds[:] = affinities[:] = (kinds | affinities) != 0
    data = mujoco.MjData(model)

    def depths(qpos: np.ndarray) -> dict[tuple[int, ...], float]:
        data.qpos[:] = qpos
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        pairs = np.sort(model.geom_bodyid[data.contact.geom], axis=1).tolist()
        found = zip(map(tuple, pairs), -data.contact.dist, strict=True)
        return dict(sorted(found, key=lambda contact: contact[1]))  # the deepest is kept

    at_rest = depths(model.qpos0)
    for frame in np.unique((clip.times * _OVERLAP_FPS).astype(int), return_index=True)[1]:
        for pair, depth in depths(clip.qpos[frame]).items():
            # Shapes that are built into each other count only for how much further in they go.
            extra = depth - max(at_rest.get(pair, 0), 0)
            yield frame, tuple(model.body(body).name for body in pair), extra


def _overlaps(clip: Clip, character: Character) -> Iterator[Finding]:
    deepest: dict[tuple[str, ...], tuple[float, int]] = {}
    for frame, pair, depth in overlaps(clip, character):
        deepest[pair] = max(deepest.get(pair, (0, 0)), (depth, frame))
    for (first, second), (depth, frame) in sorted(deepest.items(), key=lambda at: -at[1][0])[:3]:
        yield from _graded(
            "overlap",
            depth,
            _OVERLAP,
            f"{first} and {second} are {depth:.3f} m inside each other in frame {frame}. Move "
            "them apart, as the robot cannot take that pose.",
        )


def _stops(clip: Clip, character: Character) -> Iterator[Finding]:
    model = character.model
    for joint in character.limited_hinges:
        column = model.jnt_qposadr[joint]
        for stop in model.jnt_range[joint]:
            held = np.abs(clip.qpos[:, column] - stop) < _NEAR_STOP
            yield from _graded(
                "stop",
                held.mean(),
                _AT_STOP,
                f"{model.joint(joint).name} is at its stop of {stop:.2f} rad in {held.mean():.0%} "
                f"of the frames ({_frames(held)}), so the motion was probably cut off there. "
                "Make the movement smaller, or retarget it again.",
            )
