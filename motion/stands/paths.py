"""Smooth paths for the feet, the trunk and the other joints, through a plan's footsteps."""

import numpy as np

from handspring.motion import rotations
from handspring.motion.retarget.geometry import blur, envelope
from handspring.motion.stands.ending import GRAVITY, Ending, with_heading, wrapped
from handspring.motion.stands.footsteps import FRAME_TIME, Plan
from handspring.motion.stands.stance import Feet, Stance, as_xy, on_floor

_COAST_SECONDS = 0.4  # in which a joint or the trunk loses the speed that the clip gave it
_OVERSHOOT = 0.2  # the peak of `coasted`, for a speed of 1 and one second
_JOINT_SPEED, _RISING_SPEED = 1.5, 0.3  # rad/s and m/s, on average
_STEP_HEIGHT = 0.08  # of a leg
_LOWEST_STEP = 0.045  # m
_FOOT_ROOM = 0.04  # m between two soles
_DETOURS = np.outer(np.linspace(0, 0.4, 11), np.exp(2j * np.pi * np.arange(12) / 12)).ravel()
_CROUCH_SECONDS = 0.25
_HEEL_SECONDS = 0.05
_SLACK = 0.985  # of a leg's reach, which leaves its knee some bend to work with
_HEEL_RISES, _HEEL_PITCH = (0.15, 0.6), 0.6  # legs behind the body, and radians at the last


def eased(shares: np.ndarray) -> np.ndarray:
    """From 0 to 1, with no speed or acceleration at either end."""
    shares = np.clip(shares, 0, 1)
    return shares**3 * (10 - 15 * shares + 6 * shares**2)


def coasted(times: np.ndarray, seconds: np.ndarray | float) -> np.ndarray:
    """It leaves 0 at a speed of 1, and is back there and at rest after `seconds`."""
    shares = np.clip(times / seconds, 0, 1)
    return times * (1 - shares) ** 3 * (1 + 3 * shares)


def least_seconds(ending: Ending) -> float:
    """The time that the arms and the trunk need to reach the stand calmly."""
    stance = ending.stance
    turns = np.abs(ending.pose[7:] - stance.pose[7:])
    turns[stance.leg_dofs - 6] /= 2
    rise = abs(ending.pose[2] - stance.pose[2])
    return max(
        turns.max() / _JOINT_SPEED, float(rotations.length(ending.lean)), rise / _RISING_SPEED
    )


def com_path(ending: Ending, plan: Plan, times: np.ndarray) -> np.ndarray:
    """[frames, 2] the plan's, with any speed that its pendulum failed to match blended in."""
    first, last = np.diff(plan.com)[[0, -1]] / FRAME_TIME
    blend = min(_COAST_SECONDS, times[-1])
    missed = (on_floor(ending.com_velocity) - first) * coasted(times, blend)
    return as_xy(plan.com + missed + last * coasted(times[-1] - times, blend))


def postures(ending: Ending, plan: Plan, times: np.ndarray) -> np.ndarray:
    """[frames, nq] from the clip's last pose to the stand, with no thought for the feet."""
    stance, column = ending.stance, times[:, None]
    share, coast = eased(column / times[-1]), min(_COAST_SECONDS, times[-1])
    angles, speeds = ending.pose[7:], ending.velocity[6:]
    room = np.where(speeds > 0, stance.highest - angles, angles - stance.lowest)
    stopping = np.clip(room / (_OVERSHOOT * np.abs(speeds) + 1e-9), 2 * FRAME_TIME, coast)
    joints = angles + share * (stance.pose[7:] - angles) + speeds * coasted(column, stopping)

    # The trunk turns as the feet do, so that the hips stay within their ranges.
    turning = max(plan.steps[-1].land if plan.steps else 0, times[-1] * 2 / 3)
    headings = ending.heading + wrapped(plan.heading - ending.heading) * eased(times / turning)
    headings += ending.turn_rate * coasted(times, coast)
    leans = (1 - share) * ending.lean + ending.lean_rate * coasted(column, coast)
    quats = rotations.multiply(with_heading(headings, leans), stance.pose[3:7])

    last_offset = plan.centre - plan.com[-1]
    offsets = last_offset + (1 - share[:, 0]) * (on_floor(ending.pose) - plan.com[0] - last_offset)
    places = com_path(ending, plan, times) + as_xy(offsets)
    return np.c_[places, _root_heights(ending, times), quats, joints]


def _root_heights(ending: Ending, times: np.ndarray) -> np.ndarray:
    falling, since = np.minimum(times, ending.flight), np.maximum(times - ending.flight, 0)
    heights = ending.pose[2] + ending.velocity[2] * falling - GRAVITY * falling**2 / 2
    heights += (ending.stance.pose[2] - heights[-1]) * eased(since / since[-1])
    climb = ending.velocity[2] - GRAVITY * ending.flight
    return heights + climb * coasted(since, min(0.3, since[-1]))


def crouch(stance: Stance, poses: np.ndarray, feet: Feet) -> np.ndarray:
    """[frames] how far to lower the root so that the legs reach, which is 0 at both ends."""
    legs = np.array([stance.hips(pose) for pose in poses]) - feet.tips
    reach = _SLACK * np.maximum(stance.reach, rotations.length(legs[0]))
    upright = np.sqrt(np.maximum(reach**2 - np.abs(on_floor(legs)) ** 2, (0.6 * reach) ** 2))
    needed = np.maximum(legs[..., 2] - upright, 0).max(axis=1)
    times = FRAME_TIME * np.arange(len(poses))
    fade = eased(times / _CROUCH_SECONDS) * eased(times[::-1] / (2 * _CROUCH_SECONDS))
    return fade * envelope(needed, _CROUCH_SECONDS / FRAME_TIME)


def foot_paths(ending: Ending, plan: Plan, times: np.ndarray) -> Feet:
    stance = ending.stance
    paths = [_foot_path(ending, plan, foot, times) for foot in range(len(stance.legs))]
    places, heights, turns, tilts = (np.stack(own, axis=1) for own in zip(*paths, strict=True))
    for step in plan.steps if stance.has_soles else ():
        shares = np.clip((times - step.lift) / (step.land - step.lift), 0, 1)
        places[:, step.side] += _detour(stance, places, turns, step.side, shares)
    if stance.has_soles:
        pitches = _heel_lifts(ending, plan, places, turns, times)
        toes = stance.soles[:, -1]
        places += np.exp(1j * turns) * (
            toes[:, 0] * (1 - np.cos(pitches)) - toes[:, 2] * np.sin(pitches)
        )
        tilts[..., 1] += pitches
    quats = with_heading(turns, tilts)
    heights -= stance.corners(quats)[..., 2].min(axis=-1)
    return Feet(np.concatenate([as_xy(places), heights[..., None]], axis=-1), quats)


def _foot_path(ending: Ending, plan: Plan, foot: int, times: np.ndarray) -> tuple[np.ndarray, ...]:
    """Its places, the heights of its lowest point, its headings and its tilts."""
    stance = ending.stance
    steps = [step for step in plan.steps if foot in stance.sides[step.side]]
    # A foot that is about to step has until it lands to lose the clip's tilt and speed.
    leaves = bool(steps) and steps[0].lift < ending.settling
    settling = steps[0].land if leaves else ending.settling
    left, coast = 1 - eased(times / settling), coasted(times, settling)
    place, turn = (ending.places if leaves else ending.rests)[foot], ending.turns[foot]
    places = place + left * (ending.places[foot] - place) + coast * ending.speeds[foot]
    turns = turn + coast * ending.turn_rates[foot]
    heights = left * ending.heights[foot] + coasted(times, settling / 2) * ending.climbs[foot]
    heights = np.maximum(heights, left * min(ending.heights[foot], 0))
    tilts = np.outer(left, ending.tilts[foot])
    tilts += np.outer(coasted(times, min(settling, ending.settling)), ending.tilt_rates[foot])

    # The last of these only slides a foot that is near enough to its place in the stand.
    moves = [(step.lift, step.land, step.centre, step.heading) for step in steps]
    for number, (lift, land, centre, heading) in enumerate(
        [*moves, (0, times[-1], plan.centre, plan.heading)]
    ):
        shares = np.clip((times - lift) / (land - lift), 0, 1)
        target = centre + np.exp(1j * heading) * stance.homes[foot]
        twist = wrapped(heading + stance.home_turns[foot] - turn)
        places, turns = places + eased(shares) * (target - place), turns + eased(shares) * twist
        if number < len(moves):
            # A swing that the clip began may have too little time left to rise again.
            rise = 1 if lift else min(land / (1.6 * ending.settling), 1) ** 2
            top = max(_STEP_HEIGHT * stance.leg_length, _LOWEST_STEP)
            heights += rise * np.sin(np.pi * shares) ** 2 * np.maximum(top - heights, 0)
        place, turn = target, turn + twist
    return places, heights, turns, tilts


def _heel_lifts(
    ending: Ending, plan: Plan, places: np.ndarray, turns: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """[frames, feet] a foot that is left behind rolls onto its toes, so the body need not dip."""
    behind = ((plan.com[:, None] - places) * np.exp(-1j * turns)).real / ending.stance.leg_length
    pitches = _HEEL_PITCH * eased((behind - _HEEL_RISES[0]) / np.ptp(_HEEL_RISES))
    for step in plan.steps:  # but not while it bears all the weight
        shares = np.clip((times - step.lift) / (step.land - step.lift), 0, 1)
        pitches[:, 1 - step.side] *= np.cos(np.pi * shares) ** 2
    fade = eased(np.minimum(times, times[::-1]) / ending.settling)
    return blur(pitches, _HEEL_SECONDS / FRAME_TIME) * fade[:, None]


def _detour(
    stance: Stance, places: np.ndarray, turns: np.ndarray, foot: int, shares: np.ndarray
) -> np.ndarray:
    """[frames] the least bulge in a swing that takes the foot round the other one."""
    bulge, swinging = np.sin(np.pi * shares) ** 2, (shares > 0) & (shares < 1)
    length, width = np.ptp(stance.soles[foot, :, :2], axis=0) + _FOOT_ROOM
    width = max(width, 0.6 * abs(stance.homes[0] - stance.homes[1]))
    detours = stance.leg_length * _DETOURS
    apart = (places[:, foot] - places[:, 1 - foot] + detours[:, None] * bulge)[:, swinging]
    apart *= np.exp(-1j * turns[swinging, 1 - foot])
    room = np.hypot(apart.real / length, apart.imag / width)
    # The clip's own feet may start closer than that.
    wanted = np.minimum(1, room[0, 0] + shares[swinging] ** 2)
    shortfall = np.maximum(wanted - room, 0).max(axis=1)
    return bulge * detours[np.argmin(2 * shortfall + np.abs(_DETOURS))]
