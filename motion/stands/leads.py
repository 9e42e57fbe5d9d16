"""A clip with a planned lead-in and lead-out, so that it runs from a stand to a stand."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from handspring.base.errors import log
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip, place
from handspring.motion.stands import paths
from handspring.motion.stands.ending import Ending
from handspring.motion.stands.footsteps import FRAME_TIME, plan_steps
from handspring.motion.stands.legs import place_legs
from handspring.motion.stands.stance import Stance

FIRST_HOLD, LAST_HOLD = 0.3, 1.0
"""The seconds for which the robot stands still before its lead-in, and after its lead-out."""
_SAME_POSE = 0.01  # rad or m


def repeated(clip: Clip, character: Character, cycles: int) -> Clip:
    """That many cycles of a loop, as a clip that plays once."""
    times = (clip.duration * np.arange(cycles)[:, None] + clip.times[:-1]).ravel()
    times = np.r_[times, cycles * clip.duration]
    return replace(clip, times=times, qpos=clip.poses(character, times), loop=False)


def with_leads(clip: Clip, stance: Stance) -> Clip:
    """The clip's own frames stay as they are, and where they are in the world.

    An end that is not on its feet gets no lead, and so its `lead_in` or `lead_out` stays 0.
    """
    backwards = replace(clip, times=clip.duration - clip.times[::-1], qpos=clip.qpos[::-1])
    before = _lead_out(backwards, stance, FIRST_HOLD)[::-1]
    after = _lead_out(clip, stance, LAST_HOLD)
    lead_in, lead_out = len(before) * FRAME_TIME, len(after) * FRAME_TIME
    times = np.r_[
        FRAME_TIME * np.arange(len(before)),
        lead_in + clip.times,
        lead_in + clip.duration + FRAME_TIME * np.arange(1, len(after) + 1),
    ]
    qpos = np.vstack([before, clip.qpos, after])
    return replace(clip, times=times, qpos=qpos, lead_in=lead_in, lead_out=lead_out)


def is_standing(stance: Stance, poses: np.ndarray) -> bool:
    """Whether all of these poses are the stand, in one place."""
    turn = rotations.heading(poses[:1, 3:7]) - rotations.heading(stance.pose[3:7])
    stand = place(stance.pose[None], poses[:1, :3] * [1, 1, 0], turn)
    errors = stance.character.difference(np.repeat(stand, len(poses), axis=0), poses)
    return bool(np.abs(errors).max() < _SAME_POSE)


def _lead_out(clip: Clip, stance: Stance, hold: float) -> np.ndarray:
    """[F, nq] the frames that follow the clip's last."""
    character, none = stance.character, clip.qpos[:0]
    # Such a clip has had its leads before, as one from an exported folder has.
    if is_standing(stance, clip.poses_within(character, clip.duration - np.linspace(0, hold, 8))):
        return none
    step = min(FRAME_TIME, clip.duration)
    before = clip.poses_within(character, np.array([clip.duration - step]))[0]
    ending = Ending(stance, before, clip.qpos[-1], step)
    if not ending.is_on_its_feet:
        end, lead = ("start", "lead-in") if hold == FIRST_HOLD else ("end", "lead-out")
        log.warning(
            f"{Path(clip.name).name} gets no {lead}, as the robot is not on its feet at its {end}. "
            f"To cut it where the robot is, use handspring motion import --{end}."
        )
        return none
    plan = plan_steps(ending, paths.least_seconds(ending))
    times = FRAME_TIME * np.arange(len(plan.com))
    postures, feet = paths.postures(ending, plan, times), paths.foot_paths(ending, plan, times)
    postures[:, 2] -= paths.crouch(stance, postures, feet)
    poses = place_legs(stance, postures, feet, paths.com_path(ending, plan, times))
    return np.vstack([poses[1:], np.tile(poses[-1], (round(hold / FRAME_TIME), 1))])
