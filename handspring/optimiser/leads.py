"""Makes a robot's planned lead-in and lead-out into ones that its motors can perform unaided.

Each is simulated with a little of the clip beside it. What the simulation changed then fades out
towards the clip, which stays as it is, and towards the stand, which stays the default pose.
"""

import math
from dataclasses import replace

import mujoco
import numpy as np

from handspring.envs.entities.character import CharacterSpec
from handspring.envs.entities.physics import MAIN, Entities
from handspring.envs.entities.simulation import silence_mujoco
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.retarget.geometry import blur
from handspring.motion.stands.footsteps import FRAME_TIME
from handspring.motion.stands.leads import FIRST_HOLD, LAST_HOLD
from handspring.motion.stands.paths import eased
from handspring.optimiser.physics.model import take_physics
from handspring.optimiser.physics.rollout import Unstable
from handspring.optimiser.problem import Problem
from handspring.optimiser.settings import Settings, Weights
from handspring.optimiser.trajectory import optimise

_OVERLAP, _FADE = 0.2, 0.24  # s
_LONGEST_STEP, _STABLE = 0.005, 1.2  # s, and a step times the quickest rate of damping
_FURTHEST = 0.1  # m of mean error, beyond which the robot has lost the lead
_SMOOTHING = 1.0  # frames, which takes out the steps of the controls
# The joints' angles are what a policy is told, so they count for more than in a take.
_SETTINGS = Settings(Weights(turn=10.0), window=24, keep=12, undivided=10**6)


def optimise_lead(robot: CharacterSpec, clip: Clip, is_lead_in: bool) -> Clip | None:
    """`clip` with that lead optimised, or None if no way was found to perform it."""
    character = robot.character
    if is_lead_in:
        stand, join = FIRST_HOLD, clip.lead_in
    else:
        stand, join = clip.duration - LAST_HOLD, clip.duration - clip.lead_out
    start = max(min(stand, join) - (_FADE if is_lead_in else _OVERLAP), 0)
    end = max(stand, join) + (_OVERLAP if is_lead_in else _FADE)
    if (simulated := _simulate(robot, clip, start, end)) is None:
        return None
    times = start + FRAME_TIME * np.arange(len(simulated))
    planned = clip.poses_within(character, times)
    apart = np.subtract(*(forward_kinematics(character, q).joint_pos for q in (simulated, planned)))
    if rotations.length(apart).mean(axis=1).max() > _FURTHEST:
        return None

    changes = blur(character.difference(planned, simulated), _SMOOTHING)
    changes = np.transpose([np.interp(clip.times, times, own) for own in changes.T])
    towards_clip = np.sign(join - stand)
    fade = eased(1 + towards_clip * (clip.times - stand) / _FADE)[:, None]
    # The stand moves to where the simulation has its feet, so that they need not slide.
    shift = np.zeros(character.model.nv)
    feet = np.argsort(forward_kinematics(character, planned[[-1 + is_lead_in]]).clearance[0])[:2]
    shift[:2] = apart[-1 + is_lead_in, feet, :2].mean(axis=0)
    changes = shift + fade * (changes - shift)
    changes *= eased(towards_clip * (join - clip.times) / _FADE)[:, None]
    moved = changes.any(axis=1) & ~clip.own_frames
    qpos = clip.qpos.copy()
    qpos[moved] = character.displace(qpos[moved], changes[moved])
    return replace(clip, qpos=qpos)


def _simulate(robot: CharacterSpec, clip: Clip, start: float, end: float) -> np.ndarray | None:
    """A pose for each frame of a lead, from `start` to at least `end`."""
    silence_mujoco()
    character = robot.character
    physics = take_physics(Entities({MAIN: _with_longer_steps(robot)}), 1 / FRAME_TIME)
    step = physics.model.opt.timestep
    knots = math.ceil((end - start) / step / physics.substeps)
    poses = clip.poses_within(character, start + step * np.arange(knots * physics.substeps + 1))
    poses[:, 2] -= np.minimum(forward_kinematics(character, poses).clearance.min(axis=1), 0)
    ends = character.body_ids[character.end_indices]
    solid = ends[character.model.body_geomnum[ends] > 0].tolist()
    try:
        states = optimise(
            Problem.of(physics.model, poses, physics.substeps, solid, _SETTINGS), False
        )
    except Unstable:
        return None
    return states[:: physics.frame_steps, 1 : 1 + character.model.nq]


def _with_longer_steps(robot: CharacterSpec) -> CharacterSpec:
    """The optimiser's time goes with the physics steps, so they are as few as is stable."""
    model, physics = robot.character.model, robot.character.physics
    data, damping = mujoco.MjData(model), np.r_[np.zeros(6), robot.actuators.values("damping")]
    data.qpos = robot.rest_pose()
    mujoco.mj_fwdPosition(model, data)
    rates = np.empty((model.nv, model.nv))
    mujoco.mj_solveM(model, data, rates, np.diag(damping))
    own = 1 / (robot.substeps(1) * robot.actuators.rate)
    step = max(min(_STABLE / max(np.abs(np.linalg.eigvals(rates)).max(), 1), _LONGEST_STEP), own)
    options = physics.get("options", {}) | {"timestep": FRAME_TIME / math.ceil(FRAME_TIME / step)}
    return replace(
        robot, character=replace(robot.character, physics=physics | {"options": options})
    )
