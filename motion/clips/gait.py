"""The built-in clips: a walking and running generator for the built-in humanoid.

Footprints are laid along an arc. A foot in stance rolls from heel to toe about its own edges, so
it never slides; inverse kinematics finds the legs, and the upper body swings against them.
SciPy is left out, as importing it would double the time to refuse a bad setting.
"""

from dataclasses import dataclass, replace

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.motion.rotations import about, inverse, multiply

_FRAMES_PER_SECOND = 60
_X, _Y, _Z = range(3)


@dataclass(frozen=True)
class Gait:
    """Lengths in metres, angles in radians; the defaults are a walk on bent knees."""

    speed: float = 1.1
    period: float = 1.05
    """Seconds per stride of two steps."""
    turn_rate: float = 0.0
    stance: float = 0.61
    """The share of a stride that each foot spends on the floor."""
    step_width: float = 0.15
    foot_behind: float = 0.08
    """How far behind the hips the ankle is at mid-stance."""
    strike_pitch: float = 0.28
    push_pitch: float = 1.0
    heel_rise: float = 0.5
    """The share of the stance after which the heel leaves the floor."""
    push_curve: float = 2.0
    """The higher this power, the later most of the heel's rise comes."""
    foot_lift: float = 0.05
    lift_curve: float = 0.9
    """The lower this power, the earlier in its swing the foot is highest."""
    reach: float = 0.996
    """The most of its full length that a leg stretches to, which stops short of a locked knee."""
    bob: float = 0.018
    """The pelvis's rise at mid-stance; negative when running."""
    bob_lead: float = 0.0
    """How long before mid-stance the pelvis is highest, as an angle of the stride."""
    sway: float = 0.018
    pelvis_twist: float = 0.08
    lean: float = 0.04
    arm_swing: float = 0.3
    elbow: float = 0.4
    jabs: bool = False
    """The right fist punches ahead once in each stride."""


# Fitted to the usual curve of a person's knee over a stride (Winter, 1991).
_WALK = Gait(
    stance=0.606, strike_pitch=0.45, heel_rise=0.325, push_curve=4.5, foot_lift=0.037,
    lift_curve=0.644, reach=0.9988, bob=0.008, bob_lead=0.218,
)  # fmt: skip
_SLOW = Gait(speed=0.7, period=1.3, foot_behind=0.05, strike_pitch=0.2, push_pitch=0.7, bob=0.01)
_JOG = Gait(
    speed=2.0, period=0.76, stance=0.42, step_width=0.13, foot_behind=0.1, strike_pitch=0.12,
    push_pitch=0.8, foot_lift=0.1, bob=-0.022, sway=0.008, lean=0.1, arm_swing=0.4, elbow=1.4,
)  # fmt: skip
_RUN = replace(
    _JOG, speed=3.0, period=0.7, stance=0.33, foot_behind=0.13, foot_lift=0.2, bob=-0.028,
    lean=0.15, arm_swing=0.55,
)  # fmt: skip
_JAB = Gait(speed=1.0, jabs=True)
_STAND = Gait(
    speed=0, period=2, step_width=0.2, foot_behind=0.03, strike_pitch=0, push_pitch=0, foot_lift=0,
    reach=0.99, bob=0, sway=0, pelvis_twist=0, lean=0.02, arm_swing=0, elbow=0.25,
)  # fmt: skip
GAITS = {
    "walk": _WALK,
    "walk_slow": _SLOW,
    "walk_left": replace(_WALK, speed=1.0, turn_rate=0.7),
    "walk_right": replace(_WALK, speed=1.0, turn_rate=-0.7),
    "turn_left": replace(_SLOW, speed=0.5, period=1.1, turn_rate=1.3, step_width=0.18),
    "turn_right": replace(_SLOW, speed=0.5, period=1.1, turn_rate=-1.3, step_width=0.18),
    "jog": _JOG,
    "jog_left": replace(_JOG, turn_rate=0.7),
    "jog_right": replace(_JOG, turn_rate=-0.7),
    "run": _RUN,
    "stand": _STAND,
    "jab": _JAB,
    "jab_left": replace(_JAB, speed=0.8, turn_rate=0.9),
    "jab_right": replace(_JAB, speed=0.8, turn_rate=-0.9),
}


def generate_gait(gait: Gait, humanoid: Character, name: str) -> Clip:
    """One looping stride, from the right heel's strike."""
    model = humanoid.model
    times = np.linspace(0, gait.period, round(gait.period * _FRAMES_PER_SECOND) + 1)
    stride = 2 * np.pi * times / gait.period
    loaded = stride - np.pi * gait.stance  # zero at the right foot's mid-stance
    root_pos, heading = _path(gait, times, sideways=-gait.sway * np.cos(loaded))
    root_pos[:, _Z] = gait.bob * np.cos(2 * (loaded + gait.bob_lead))
    twist, drop = gait.pelvis_twist * np.cos(stride), -0.04 * np.cos(loaded + 0.6)
    bank = -gait.speed * gait.turn_rate / 9.81
    root_quat = _euler(heading + twist, gait.lean / 2, drop + bank)

    sides = {"right": -1, "left": 1}
    feet = {side: _foot_track(gait, humanoid, times, sign) for side, sign in sides.items()}
    hips = {
        side: root_pos + rotations.rotate(root_quat, model.body(f"{side}_hip").pos)
        for side in sides
    }
    thigh, shin = (-model.body(f"right_{joint}").pos[_Z] for joint in ("knee", "ankle"))
    reach = gait.reach * (thigh + shin)  # the pelvis is as high as this allows
    spans = np.concatenate([feet[side][0] - hips[side] for side in sides])
    height = np.min(spans[:, _Z] + np.sqrt(reach**2 - rotations.length(spans[:, :2]) ** 2))
    root_pos[:, _Z] += height

    pose = {
        "root": np.hstack([root_pos, root_quat]),
        "chest": _euler(-1.7 * twist, gait.lean / 2, -drop),
        "neck": _euler(0.7 * twist, -gait.lean / 2, 0),
    }
    for side, sign in sides.items():
        ankle_pos, foot_quat = feet[side]
        span = ankle_pos - hips[side] - [0, 0, height]
        thigh_quat, bend = _solve_leg(span, rotations.heading(foot_quat), thigh, shin)
        swing = sign * np.cos(stride + 0.2)
        pose |= {
            f"{side}_hip": multiply(inverse(root_quat), thigh_quat),
            f"{side}_knee": -bend[:, None],
            f"{side}_ankle": multiply(inverse(multiply(thigh_quat, about(_Y, bend))), foot_quat),
            f"{side}_shoulder": _euler(0, gait.elbow / 4 - gait.arm_swing * swing, sign * 0.12),
            f"{side}_elbow": gait.elbow + 0.6 * gait.arm_swing * swing[:, None],
        }
    if gait.jabs:
        thrust = np.sin(stride / 2) ** 4  # greatest as the left heel strikes
        pose["right_shoulder"] = _euler(0.1 * thrust, -0.3 - 1.25 * thrust, -0.12)
        pose["right_elbow"] = 1.9 - 1.7 * thrust[:, None]
    qpos = np.hstack([pose[joint] for joint in ["root", *humanoid.joints]])
    return Clip(name, times, qpos, loop=True, carry_heading=gait.turn_rate != 0)


def _euler(
    yaw: np.ndarray | float, pitch: np.ndarray | float, roll: np.ndarray | float
) -> np.ndarray:
    return multiply(about(_Z, yaw), multiply(about(_Y, pitch), about(_X, roll)))


def _path(
    gait: Gait, times: np.ndarray, sideways: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Points on the floor to the left of the arc, and its heading there."""
    heading = gait.turn_rate * times
    chord, left = np.zeros((2, len(times), 3))
    chord[:, _X] = gait.speed * times * np.sinc(heading / (2 * np.pi))
    left[:, _Y] = sideways
    return rotations.turn(chord, heading / 2) + rotations.turn(left, heading), heading


def _foot_track(
    gait: Gait, humanoid: Character, times: np.ndarray, sign: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ankle's position and the foot's rotation, for the left (+1) or right (-1) foot."""
    delay = 0.5 if sign > 0 else 0.0
    strides, phase = np.divmod(times / gait.period - delay, 1)
    strikes = strides + delay
    track = _stance(gait, humanoid, strikes, np.minimum(phase / gait.stance, 1), sign)
    for frame in np.flatnonzero(phase > gait.stance):
        # The swing joins toe-off to the next strike, leaving with the push's own velocity.
        step = 1e-4
        around = strikes[frame] + np.array([0, 0, 1])
        before, off, strike = _stance(gait, humanoid, around, np.array([1 - step, 1, 0]), sign)
        push = (off - before) / step * (1 - gait.stance) / gait.stance
        swing = (phase[frame] - gait.stance) / (1 - gait.stance)
        track[frame] = off + (strike - off) * swing**2 * (3 - 2 * swing)
        track[frame] += push * swing * (1 - swing) ** 2
        track[frame, _Z] += gait.foot_lift * np.sin(np.pi * swing**gait.lift_curve) ** 1.5
    return track[:, :3], _euler(track[:, 3], track[:, 4], 0)


def _stance(
    gait: Gait, humanoid: Character, strikes: np.ndarray, progress: np.ndarray, sign: int
) -> np.ndarray:
    """[N, 5] ankle position, yaw and pitch, `progress` through stances that began at `strikes`."""
    middle = (strikes + gait.stance / 2) * gait.period
    footprint, heading = _path(gait, middle, sign * gait.step_width / 2)
    landing = np.clip(1 - progress / 0.2, 0, 1)
    pushing = np.clip((progress - gait.heel_rise) / (1 - gait.heel_rise), 0, 1)
    pitch = gait.push_pitch * pushing**gait.push_curve - gait.strike_pitch * landing**2
    sole = humanoid.model.geom("right_ankle")
    edge = np.zeros((len(pitch), 3))
    edge[:, _X] = sole.pos[_X] + np.sign(pitch) * sole.size[_X]
    edge[:, _Z] = sole.pos[_Z] - sole.size[_Z]
    ankle = edge * [1, 0, 0] - rotations.rotate(about(_Y, pitch), edge) - [gait.foot_behind, 0, 0]
    yaw = heading + sign * 0.06
    return np.c_[footprint + rotations.turn(ankle, yaw), yaw, pitch]


def _solve_leg(
    span: np.ndarray, facing: np.ndarray, thigh: float, shin: float
) -> tuple[np.ndarray, np.ndarray]:
    """The thigh's rotation and the knee's bend that put the ankle at `span` from the hip."""
    distance = rotations.length(span)
    bend = np.arccos((distance**2 - thigh**2 - shin**2) / (2 * thigh * shin))
    up = -span / distance[:, None]
    left = np.c_[-np.sin(facing), np.cos(facing), np.zeros(len(facing))]
    forward = rotations.normalize(np.cross(left, up))
    axes = np.stack([forward, np.cross(up, forward), up], axis=-1)
    straight = np.zeros((len(axes), 4))
    for quat, matrix in zip(straight, axes, strict=True):
        mujoco.mju_mat2Quat(quat, matrix.ravel())
    return multiply(straight, about(_Y, -np.arcsin(shin * np.sin(bend) / distance))), bend
