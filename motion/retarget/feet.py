"""Putting the humanoid's feet on the floor or on steps, and keeping them still there.

A foot in contact rolls about its own edges. The root takes up the slow part of the correction,
so that the legs, which take up the rest by inverse kinematics, stay close to the capture. Neither
correction adds up over time, so the root keeps to the file's path.
"""

import numpy as np
import scipy

from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.measures.check import runs
from handspring.motion.retarget.contacts import Foot, find_contacts, floor_drift, missing_travel
from handspring.motion.retarget.footholds import find_footholds, ground_of
from handspring.motion.retarget.geometry import Z, arc, blur, envelope, smoothstep, to_local
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.rigs.names import SIDES
from handspring.motion.rotations import about, inverse, multiply, rotate

_NEARLY_FLAT, _ON_EDGE = np.radians([10, 28])
# A straight knee bends infinitely fast as the leg shortens, which shows as a pop.
_LEAST_BEND = np.radians(8)
_SWING_CLEARANCE = 0.03  # m
_FOOTPRINT = 0.06  # m
_ROOT_LEEWAY, _FOOT_LEEWAY = 0.06, 0.1  # m across the floor, from where the file has them
_RETURN_SECONDS, _LEVELLING_SECONDS = 0.7, 0.08
_ROOT_SECONDS, _FADE_SECONDS, _KNEE_SECONDS = 0.12, 0.3, 0.02


def plant_feet(qpos: np.ndarray, humanoid: Humanoid, frame_time: float) -> np.ndarray:
    """Evenly spaced poses [F, nq], moved onto a floor at height 0."""
    qpos = qpos.copy()
    placement = forward_kinematics(humanoid.character, qpos)
    feet = []
    for side in SIDES:
        body = humanoid.character.bodies.index(f"{side}_ankle")
        quat = _flatten(placement.body_quat[:, body])
        corners = rotate(quat[:, None], humanoid.sole(side))
        feet.append(Foot(placement.joint_pos[:, body].copy(), quat, corners))

    def move_all(shift: np.ndarray) -> None:
        for positions in (qpos[:, :3], *(foot.ankle for foot in feet)):
            positions += shift

    move_all(missing_travel(qpos[:, :3], feet, frame_time))
    drift = floor_drift(qpos[:, :3], feet, humanoid.leg_length, frame_time)
    floor = drift + np.quantile(placement.clearance.min(axis=1) - drift, 0.2)
    move_all(np.outer(floor, -Z))
    is_other = [not name.endswith(("knee", "ankle")) for name in humanoid.character.bodies]
    others = placement.clearance[:, is_other].min(axis=1) - floor
    centre = placement.com + qpos[:, :3] - placement.joint_pos[:, 0]
    lowest, footholds = find_footholds(feet, centre, others, frame_time)
    move_all(-lowest * Z)
    contacts = find_contacts(feet, frame_time)
    levels = np.zeros(contacts.shape)
    for index, start, stop, level, _ in footholds:
        contacts[index, start:stop], levels[index, start:stop] = True, level
    # From here on, a foot's height is taken from whatever it stands on.
    grounds = [np.outer(ground_of(*own), Z) for own in zip(feet, contacts, levels, strict=True)]
    for index, side in enumerate(SIDES):
        quat = _level_sideways(feet[index].quat, contacts[index], frame_time)
        corners = rotate(quat[:, None], humanoid.sole(side))
        feet[index] = Foot(feet[index].ankle - grounds[index], quat, corners)
    move_all(_root_correction(feet, contacts, frame_time))

    targets = [
        ankle_path(foot, contact, frame_time) + ground
        for foot, contact, ground in zip(feet, contacts, grounds, strict=True)
    ]
    qpos[:, 2] += _lift(qpos, humanoid, frame_time, ("knee", "ankle"))
    qpos[:, 2] -= _crouch(qpos, humanoid, targets, contacts, frame_time)
    for side, target, foot in zip(SIDES, targets, feet, strict=True):
        _reach(qpos, humanoid, side, target, foot.quat, frame_time)
    qpos[:, 2] += _lift(qpos, humanoid, frame_time, ())
    return qpos


def _flatten(quat: np.ndarray) -> np.ndarray:
    """Eases a small pitch or roll to none, so that a standing foot bears on its whole sole."""
    up = to_local(quat, Z)
    eased = up.copy()
    eased[:, :2] *= smoothstep(np.abs(up[:, :2]) / np.sin(_NEARLY_FLAT))
    return multiply(quat, arc(eased, up))


def _level_sideways(quat: np.ndarray, contact: np.ndarray, frame_time: float) -> np.ndarray:
    """Takes a planted foot off its side edge. Many skeletons roll the foot with the shin."""
    up = to_local(quat, Z)
    planted = envelope(contact.astype(float), _LEVELLING_SECONDS / frame_time)
    lying = smoothstep(np.abs(up[:, 1]) / np.sin(_ON_EDGE) - 1)
    level = up.copy()
    level[:, 1] *= 1 - planted * (1 - lying)
    return multiply(quat, arc(level, up))


def _root_correction(feet: list[Foot], contacts: np.ndarray, frame_time: float) -> np.ndarray:
    """[F, 3] the smooth shift that best stops the planted feet from drifting and hovering."""

    def average(values: np.ndarray, known: np.ndarray) -> np.ndarray:
        frames = np.flatnonzero(known.any(axis=0))
        if not len(frames):
            return np.zeros(known.shape[1])
        mean = (values * known).sum(axis=0)[frames] / known.sum(axis=0)[frames]
        filled = np.interp(np.arange(known.shape[1]), frames, mean)
        return scipy.ndimage.gaussian_filter1d(filled, _ROOT_SECONDS / frame_time)

    slips, held = np.array([foot.slips() for foot in feet]), contacts[:, 1:] & contacts[:, :-1]
    drift = np.transpose([np.r_[0, np.cumsum(average(slips[..., axis], held))] for axis in (0, 1)])
    # Slips add up without bound, so only their recent part is taken out.
    drift -= blur(drift, _RETURN_SECONDS / frame_time)
    distance = np.maximum(rotations.length(drift), 1e-9)[:, None] / _ROOT_LEEWAY
    drift *= np.tanh(distance) / distance
    return -np.c_[drift, average(np.array([foot.height() for foot in feet]), contacts)]


def ankle_path(foot: Foot, contact: np.ndarray, frame_time: float) -> np.ndarray:
    """[F, 3] where the ankle must be for a planted foot not to slip, nor a swinging one scuff."""
    slid = np.r_[np.zeros((1, 3)), np.cumsum(foot.slips(), axis=0)]
    height = foot.height()
    shift = np.zeros_like(slid)
    for start, stop in runs(contact):
        held = np.median(slid[start:stop, :2], axis=0) - slid[start:stop, :2]
        # A foot that really travels along the floor slides, or the leg would be left behind.
        shift[start:stop, :2] = held / np.maximum(rotations.length(held) / _FOOT_LEEWAY, 1)[:, None]
        shift[start:stop, 2] = -height[start:stop]

    for start, stop in runs(~contact):
        frames = np.arange(start, stop)
        edges = [edge for edge in (start - 1, stop) if 0 <= edge < len(contact)]
        fade = min(_FADE_SECONDS / frame_time, stop - start + 1 if len(edges) == 2 else np.inf)
        for edge in edges:
            shift[frames] += np.outer(1 - smoothstep(np.abs(frames - edge) / fade), shift[edge])
        away = np.zeros(len(frames))
        if edges:
            # The foot rises before it leaves its footprint, where it would otherwise scuff.
            path = slid[frames, :2] + shift[frames, :2]
            travels = path - (slid[edges, :2] + shift[edges, :2])[:, None]
            distances = rotations.length(travels) + 1e-9
            holds = (1 - smoothstep(distances / _FOOTPRINT)) * distances[::-1] / distances.sum(0)
            shift[frames, :2] -= np.einsum("ef,efi->fi", holds, travels)
            away = distances.min(axis=0)
        least = _SWING_CLEARANCE * (np.tanh(away / 0.025) + smoothstep(away / 0.2)) / 2
        # A maximum, with its corner rounded.
        lifted = (np.maximum(height[frames] + shift[frames, 2], 0) ** 4 + least**4) ** 0.25
        shift[frames, 2] = lifted - height[frames]
    return foot.ankle + shift


def _lift(
    qpos: np.ndarray, humanoid: Humanoid, frame_time: float, ignored: tuple[str, ...]
) -> np.ndarray:
    """[F] how far to raise the root to bring bodies out of the floor."""
    counted = [not name.endswith(ignored) for name in humanoid.character.bodies]
    lowest = forward_kinematics(humanoid.character, qpos).clearance[:, counted].min(axis=1)
    return envelope(np.maximum(-lowest - 0.002, 0), _ROOT_SECONDS / frame_time)


def _crouch(
    qpos: np.ndarray,
    humanoid: Humanoid,
    targets: list[np.ndarray],
    contacts: np.ndarray,
    frame_time: float,
) -> np.ndarray:
    """[F] how far to lower the root for every planted foot to be within reach."""
    reach = rotations.length(humanoid.leg_span(_LEAST_BEND))
    needed = np.zeros(len(qpos))
    for side, target, contact in zip(SIDES, targets, contacts, strict=True):
        span = humanoid.hip_position(side, qpos) - target
        # Lowering the hips is no help to a leg that lies along the floor.
        helps = contact & (span[:, 2] > reach / 2)
        allowed = np.sqrt(np.maximum(reach**2 - np.sum(span[:, :2] ** 2, axis=1), reach**2 / 4))
        needed = np.maximum(needed, helps * (span[:, 2] - allowed))
    return envelope(needed, _ROOT_SECONDS / frame_time)


def _reach(
    qpos: np.ndarray,
    humanoid: Humanoid,
    side: str,
    target: np.ndarray,
    foot_quat: np.ndarray,
    frame_time: float,
) -> None:
    """Bends and aims one leg of `qpos`, in place, to put its ankle at `target`."""
    hip, knee, ankle = (humanoid.columns(f"{side}_{name}") for name in ("hip", "knee", "ankle"))
    span = target - humanoid.hip_position(side, qpos)
    thigh, shin = humanoid.thigh, humanoid.shin
    cosine = (np.sum(span**2, axis=1) - thigh**2 - shin**2) / (2 * thigh * shin)
    before = -qpos[:, knee][:, 0]
    bend = np.arccos(np.clip(cosine, -1, np.cos(_LEAST_BEND)))
    # Only near full stretch, where a smoother knee moves the ankle very little.
    bend += (blur(bend, _KNEE_SECONDS / frame_time) - bend) * (1 - smoothstep(bend / 0.8))
    bend = -humanoid.within_range(f"{side}_knee", -bend)

    thigh_quat = multiply(qpos[:, 3:7], qpos[:, hip])
    thigh_quat = multiply(thigh_quat, arc(humanoid.leg_span(bend), humanoid.leg_span(before)))
    thigh_quat = multiply(arc(rotate(thigh_quat, humanoid.leg_span(bend)), span), thigh_quat)
    qpos[:, hip] = multiply(inverse(qpos[:, 3:7]), thigh_quat)
    qpos[:, knee] = -bend[:, None]
    qpos[:, ankle] = multiply(inverse(multiply(thigh_quat, about(1, bend))), foot_quat)
