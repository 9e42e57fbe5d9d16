"""From a rigged file to a clip for its own body."""

from dataclasses import replace

import numpy as np

from handspring.motion import rotations
from handspring.motion.bodies.creature import Creature, bones_of
from handspring.motion.bodies.fitting import clear_floor, filed_clip, fit_poses
from handspring.motion.bodies.joints import TOUCHING
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips import editing
from handspring.motion.clips.clip import Clip
from handspring.motion.retarget.cleanup import mend_glitches, smooth
from handspring.motion.retarget.geometry import unit
from handspring.motion.retarget.options import ImportOptions
from handspring.motion.rotations import rotate

_WORKING_FPS = 120.0
_GRAVITY = 9.81
_MISFIT = 0.01  # of the span
_SLOWEST = 0.03  # of the square root of gravity times the span
_AGREEING, _LIFTED, _ON_THE_SPOT = 0.7, 0.1, 0.25


def own_clip(
    creature: Creature, character: Character, options: ImportOptions
) -> tuple[Clip, dict[str, str]]:
    """The part that `options` name, smoothed and out of the floor, and what was found out."""
    clip, mended = mend_glitches(filed_clip(creature, character), character)
    report = dict(creature.report)
    if mended:
        report["glitches"] = f"bridged in {mended} of the file's frames"
    if (velocity := hidden_travel(creature)).any():
        report["travel"] = f"made on the spot, and given {rotations.length(velocity):.3g} m/s"
        clip.qpos[:, :2] += np.outer(clip.times, velocity)
    clip = editing.trim(clip, character, options.start, options.end)
    # A small body moves sooner, so it is smoothed over a shorter time.
    pace = np.sqrt(min(character.scale, 1))
    clip = editing.resample(clip, character, _WORKING_FPS / pace)
    clip = replace(clip, qpos=smooth(replace(clip, times=clip.times / pace), character).qpos)
    clip = editing.resample(clip, character, _WORKING_FPS / pace / 2)
    return replace(clear_floor(clip, character, creature.span), loop=False), report


def fit_warnings(creature: Creature, character: Character) -> tuple[str, ...]:
    """A body that was built for one motion may lack the joints or the ranges for another."""
    poses, bones = creature.poses.sample(), np.array(bones_of(character, creature.motion))
    joints = forward_kinematics(character, fit_poses(creature, character, poses)).joint_pos
    apart = rotations.length(joints - creature.placed(poses).pos[:, bones])[:, bones >= 0]
    if apart.mean() < _MISFIT * creature.span:
        return ()
    worst = creature.names[bones[bones >= 0][apart.mean(axis=0).argmax()]]
    return (
        f"the body cannot take this motion's poses. Its joints miss the file's by "
        f"{apart.mean():.2g} m on average, and {worst} most. If it was built from another motion, "
        "widen its ranges and make its hinges ball joints. Or build it from this one with "
        "handspring simulate --save_body.",
    )


def hidden_travel(creature: Creature) -> np.ndarray:
    """[2] the steady velocity that a motion on the spot stands for, as its feet show. Or zeros."""
    count, seconds = len(creature.poses.pos), creature.frame_time
    gap = max(round(1 / 30 / seconds), 1)
    firsts = np.arange(count - gap)[:: count // 1000 + 1]
    if len(firsts) < 2:
        return np.zeros(2)
    before, after = (creature.placed(creature.poses.at(firsts + step)) for step in (0, gap))
    slips, nearness, near = [], [], TOUCHING * creature.span
    for bone, flesh in creature.flesh.items():
        heights = np.maximum(creature.heights(before, bone), creature.heights(after, bone))
        point = flesh.points[heights.argmin(axis=1)]
        start, end = (
            own.pos[:, bone] + rotate(own.quat[:, bone], point) for own in (before, after)
        )
        slips.append((end - start)[:, :2] / (gap * seconds))
        nearness.append(np.clip(1 - heights.min(axis=1) / near, 0, 1) ** 2)
    # A tail or a belly that drags all the time says nothing about the steps.
    lifted = np.mean(np.array(nearness) == 0, axis=1, keepdims=True) > _LIFTED
    weights = np.array(nearness) * lifted
    totals = weights.sum(axis=0)
    if not (down := totals > 0).any():
        return np.zeros(2)
    floor = np.einsum("bf,bfi->fi", weights, slips)[down] / totals[down, None]
    velocity = -np.median(floor, axis=0)
    speed = rotations.length(velocity)
    hips = before.pos[:, creature.top, :2]
    is_steady = np.mean(-floor @ unit(velocity) > 0.3 * speed) > _AGREEING
    stays = abs((hips[-1] - hips[0]) @ unit(velocity)) < _ON_THE_SPOT * speed * count * seconds
    return velocity * (is_steady and stays and speed > _SLOWEST * np.sqrt(_GRAVITY * creature.span))
