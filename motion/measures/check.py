"""What is wrong with a clip, before any time is spent training on it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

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


@dataclass(frozen=True)
class Finding:
    kind: str
    """One of convention, penetration, hovering, sliding, jump, seam and limit."""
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
    return sorted(findings, key=lambda finding: not finding.serious)


def serious_findings(clip: Clip, character: Character) -> list[str]:
    findings = check_clip(clip, character)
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
    judged = slice(1, None) if len(columns) > 1 else slice(None)
    bend, other_bend = (
        rotations.length(rotations.to_rotvec(quats[:, judged])).mean()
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
    if gap > _HOVERING and other_gap < gap / 4:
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
