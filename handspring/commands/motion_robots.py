"""What `motion check` and `motion import` do with a robot's motors."""

from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from handspring.base.errors import InputError
from handspring.base.outcome import Outcome
from handspring.base.paths import DATA_ROOT
from handspring.config.options import Options
from handspring.motion.characters.actuators import Actuators
from handspring.motion.characters.character import Character
from handspring.motion.characters.robot import read_robot
from handspring.motion.clips.clip import Clip
from handspring.motion.feasibility.verdict import POSE_KINDS, SLOWDOWNS, judge
from handspring.motion.loading import load_robot

_MOST_TOLD = 10


def find_robot(shared: Options, character: Character) -> tuple[str, Actuators] | None:
    """The robot file that was named, or a shipped one that fits the joints, or else a draft.

    A character that none of these can drive is no robot.
    """
    if name := shared.run.robot_file:
        return name, load_robot(name, character, shared.folders)
    if not character.physics:
        return None
    for path in sorted((DATA_ROOT / "args/robots").glob("*.json")):
        with suppress(InputError):
            return f"args/robots/{path.name}", read_robot(path, character)
    with suppress(InputError):
        return "auto", load_robot("auto", character, shared.folders)
    return None


def verdict_on(clip: Clip, character: Character, name: str, robot: Actuators) -> dict[str, Any]:
    verdict = judge(clip, character, robot)
    return {
        "robot_file": name,
        "can_do": not verdict.obstacles,
        "slowdown": verdict.slowdown,
        "obstacles": [asdict(own) | {"message": own.message} for own in verdict.obstacles],
    }


def told_verdict(verdict: dict[str, Any]) -> list[str]:
    obstacles, slowdown = verdict["obstacles"], verdict["slowdown"]
    can = "can" if verdict["can_do"] else "cannot"
    lines = [f"With --robot_file {verdict['robot_file']}, the robot {can} do this clip."]
    lines += [
        "  {start:.2f} to {end:.2f} s ({kind}): {message}".format(**own)
        for own in obstacles[:_MOST_TOLD]
    ]
    if len(obstacles) > _MOST_TOLD:
        lines.append(f"  There are {len(obstacles) - _MOST_TOLD} more, which --json lists.")
    of_poses = sorted({own["kind"] for own in obstacles} & POSE_KINDS)
    if slowdown is None:
        lines.append(
            f"Going up to {SLOWDOWNS[-1]:g} times slower does not help. Change those parts, or cut "
            "them out with motion import --start and --end."
        )
    elif slowdown > 1:
        lines.append(
            f"It would have to go {slowdown:g} times slower. To slow it, use motion import --slow "
            f"{slowdown:g}."
        )
    if of_poses and slowdown:
        lines.append(f"No change of pace mends its {' or '.join(of_poses)}. Change those poses.")
    return lines


def made_physical(
    clip: Clip, character: Character, robot: Actuators | None, fps: float
) -> tuple[Clip, Outcome]:
    """The clip as the optimiser performs it. The outcome is a failure unless that was unaided."""
    from handspring.envs.entities.physics import Entities
    from handspring.solvers.communicator import usable_cores
    from handspring.takes import account
    from handspring.takes.optimised import perform

    performed = perform(Entities.alone(character, robot), clip, cores=len(usable_cores()), fps=fps)
    judged, qpos = account.judge(performed), performed.qpos[:, : character.model.nq]
    times, loops = performed.dt * np.arange(len(qpos)), performed.looped is not None
    summary = (
        f"{judged.summary} Its joints are {judged.figures['local_error_m']:.3f} m from the clip's."
    )
    failure = (
        f"{judged.summary} So the result is not one that it can perform alone. handspring motion "
        "check says where, and whether --slow would help."
    )
    failed = None if judged.figures["unaided"] else failure
    outcome = Outcome({"physical": summary}, failed, judged.outcome().warnings)
    return replace(clip, times=times, qpos=qpos, loop=loops), outcome
