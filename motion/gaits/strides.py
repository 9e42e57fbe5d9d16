"""A style's cycle of poses, with its footsteps laid out for any velocity and rate of turning."""

import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip, place
from handspring.motion.gaits.legs import Legs
from handspring.motion.gaits.style import FRAMES, PHASES, Style

_GRAVITY = 9.81
_REACH = 0.985  # of a straight leg, which keeps a knee from locking
_SIDESTEP_ROOM = 0.6  # of a sideways stride, by which the feet part so that they do not meet
_ROLL = 0.6  # of the clip's roll from heel to toe, as a robot's ankles are soft
_TROT_SPEED, _TROT_PERIOD, _TROT_HEIGHT, _TROT_LIFT = 0.6, 0.44, 0.66, 0.16


def travelled(commands: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where steady `commands` [N, 3] lead in `seconds` [N], and the angle that is turned.

    A command is a speed ahead, a speed to the left and a rate of turning.
    """
    angles = commands[:, 2] * seconds
    chords = commands * [1, 1, 0] * (seconds * np.sinc(angles / (2 * np.pi)))[:, None]
    return rotations.turn(chords, angles / 2), angles


def stride_poses(legs: Legs, style: Style, stand: np.ndarray, commands: np.ndarray) -> np.ndarray:
    """[commands, FRAMES, nq] as seen from a place that moves as each command asks.

    Args:
        stand: [nq] a balanced pose, under whose centre of mass the footsteps are centred.
    """
    character, cycles = legs.character, (len(commands), FRAMES)
    # The body swings as much as the stride is long, and the other way when it goes backwards.
    vigour = np.clip(commands[:, 0] * style.period / style.stride, -1, 1)
    mean = style.poses.mean(axis=0)
    mean[3:7] = rotations.normalize(rotations.keep_sign(style.poses[:, 3:7]).mean(axis=0))
    swing = character.difference(np.tile(mean, (FRAMES, 1)), style.poses)
    poses = character.displace(
        np.tile(mean, (len(commands) * FRAMES, 1)), np.kron(vigour[:, None], swing)
    )
    chest = legs.ends(forward_kinematics(character, poses))[1][:, -1:]
    # The root's gyro is what tells how fast a robot turns, so the root does not twist.
    poses = place(poses, np.zeros(3), -rotations.heading(poses[:, 3:7]))

    standing = forward_kinematics(character, stand[None])
    homes = legs.ends(standing)[0][0] - standing.com + forward_kinematics(character, mean[None]).com
    places, turns, loads = _footsteps(legs, style, homes, commands, vigour)
    centres = places.reshape(*cycles, -1, 3)[..., :2] - np.mean(homes, axis=0)[:2] * [1, 0]
    poses[:, :2] = _sway(centres, loads, mean[2], style.period).reshape(-1, 2)

    spans = poses[:, None, :3] + rotations.rotate(poses[:, None, 3:7], legs.hips) - places
    room = (_REACH * legs.length) ** 2 - rotations.length(spans[..., :2]) ** 2
    if room.min() < (legs.length / 2) ** 2:
        raise InputError(
            f"With a cycle of {style.period:.2g} s, these speeds need longer steps than the robot "
            "can take. Give the joystick a shorter Period or lower speeds, in a scene file."
        )
    too_high = (spans[..., 2] - np.sqrt(room)).reshape(len(commands), -1).max(axis=1)
    poses[:, 2] -= np.repeat(np.maximum(too_high, 0), FRAMES)
    return legs.solve(poses, places, np.hstack([turns, chest])).reshape(*cycles, -1)


def _footsteps(
    legs: Legs, style: Style, homes: np.ndarray, commands: np.ndarray, vigour: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The feet's places and turns [commands * FRAMES, feet, ...], and loads [FRAMES, feet]."""
    shape = len(commands), FRAMES, legs.count

    def each(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, (*shape, *values.shape[3:])).reshape(-1, *values.shape[3:])

    from_swing = (PHASES[:, None] - style.swings + 0.5) % 1 - 0.5
    progress = np.clip(from_swing / style.swing_share + 0.5, 0, 1)
    # A foot is at its home as the body was, or will be, at some other time. While that time stays
    # the same, the foot is still on the floor.
    leads = style.period * (progress**2 * (3 - 2 * progress) - 0.5 - from_swing)
    origins, yaws = travelled(each(commands[:, None, None]), each(leads[None]))
    widths = np.hypot(style.width, _SIDESTEP_ROOM * commands[:, 1] * style.period)
    ankles = each(homes[None, None]) * [1, 0, 0]
    ankles[:, 1] = each(widths[:, None, None] * np.resize([0.5, -0.5], legs.count))
    ankles[:, 2] = legs.ankle_height + each(style.lift * np.sin(np.pi * progress[None]) ** 1.5)

    pitches = each(_ROLL * np.maximum(vigour, 0)[:, None, None] ** 2 * style.pitches)
    heel, toe = (each(legs.soles[None, None, :, corner] * [1, 0, 1]) for corner in (0, -1))
    edges, rolls = np.where(pitches[:, None] > 0, toe, heel), rotations.about(1, pitches)
    ankles += edges - rotations.rotate(rolls, edges)
    places = origins + rotations.turn(ankles, yaws)
    turns = rotations.multiply(rotations.about(2, yaws), rolls)
    loads = np.maximum(np.abs(from_swing) - style.swing_share / 2, 0)
    return places.reshape(-1, legs.count, 3), turns.reshape(-1, legs.count, 4), loads


def _sway(feet: np.ndarray, loads: np.ndarray, height: float, period: float) -> np.ndarray:
    """[commands, FRAMES, 2] the cycle of an inverted pendulum that stands on the loaded feet."""
    shares = loads / np.maximum(loads.sum(axis=1, keepdims=True), 1e-9)
    harmonics = np.fft.rfft(np.einsum("cpfx,pf->cpx", feet, shares), axis=1)
    rates = 2 * np.pi * np.arange(harmonics.shape[1])[:, None] / period
    return np.fft.irfft(harmonics * (rates > 0) / (1 + rates**2 * height / _GRAVITY), axis=1)


def generate_trot(character: Character, name: str) -> Clip:
    """One stride for a robot with four legs, whose diagonal pairs step in turn."""
    legs, model = Legs(character), character.model
    if legs.is_biped:
        raise InputError(f"{name}: is for a robot with four legs. For two, name builtin:walk.")
    stand = model.qpos0.copy()
    stand[model.jnt_qposadr[legs.knees]] = model.jnt_range[legs.knees].mean(axis=1)
    stand[:3] = 0, 0, legs.ankle_height + _TROT_HEIGHT * legs.length - legs.hips[:, 2].mean()
    under_hips = legs.hips * [1, 1, 0] + [0, 0, legs.ankle_height]
    (stand,) = legs.solve(stand[None], under_hips[None], rotations.IDENTITY[None, None])
    style = Style(
        poses=np.tile(stand, (FRAMES, 1)),
        period=_TROT_PERIOD,
        stride=_TROT_SPEED * _TROT_PERIOD,
        swings=np.array([0.25, 0.75, 0.75, 0.25]),
        swing_share=0.46,
        lift=_TROT_LIFT * legs.length,
        width=legs.hips[0, 1] - legs.hips[1, 1],
        pitches=np.zeros((FRAMES, legs.count)),
    )
    (poses,) = stride_poses(legs, style, stand, np.array([[_TROT_SPEED, 0, 0]]))
    times, qpos = np.r_[PHASES, 1] * _TROT_PERIOD, np.r_[poses, poses[:1]]
    qpos[:, 0] += _TROT_SPEED * times
    return Clip(name, times, qpos, loop=True)
