"""How a rig stands: on how many legs, and on a floor that slopes which way.

Poses estimated from video are in the camera's axes, so the whole world is tilted. That is told
from a real slope by the body, which stays in line with gravity on a ramp or on stairs.
"""

import numpy as np
import scipy

from handspring.motion import rotations
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.retarget.geometry import Z, blur, to_local, unit
from handspring.motion.retarget.rigs.names import SIDES, both
from handspring.motion.retarget.rigs.shape import find_toe

_LONG_TRUNK = 0.8  # of a leg; a person's is about 0.6
# In lengths of a leg:
_STRIDE, _TRAVEL = 0.25, 0.6
_STRAIGHT = 0.85  # from a hip down to the foot that it stands on
_RAISED = 0.15  # above the other foot
_ROUGH = 0.04  # from a footprint to the floor
_STILL = 0.3  # a second
_JITTER_SECONDS, _FRAMES = 0.02, 200
_LEAST_STANDING = 0.25  # of the frames
_LEAST_TILT, _LEAST_IN_PLACE = np.tan(np.radians([5, 7]))
_MASSES = {"shoulder": 0.38, "elbow": 0.06, "hip": 0.36, "knee": 0.14, "ankle": 0.06}


def is_on_all_fours(poses: Poses, bones: dict[str, int], leg: float) -> bool:
    """Whether a trunk that is too long for a person's lies across all four limbs."""
    hips, ankles, shoulders, wrists = (
        both(poses, bones, joint).mean(axis=0) for joint in ("hip", "ankle", "shoulder", "wrist")
    )
    trunk, legs, arms = shoulders - hips, unit(ankles - hips), unit(wrists - shoulders)
    across = np.sum(legs * unit(trunk), axis=1) > -0.6
    alike = np.sum(legs * arms, axis=1) > 0
    is_long = np.median(rotations.length(trunk)) > _LONG_TRUNK * leg
    return bool(is_long and np.mean(across & alike) > 0.5)


def body_axis(poses: Poses, bones: dict[str, int]) -> np.ndarray:
    """The average of the directions from the ankles to the shoulders."""
    spans = both(poses, bones, "shoulder") - both(poses, bones, "ankle")
    return unit(spans.mean(axis=0)).mean(axis=0)


def takes_steps(poses: Poses, bones: dict[str, int], leg: float) -> bool:
    """Whether the feet pass each other across the body's axis, as they do not in a crawl."""
    apart = np.subtract(*both(poses, bones, "ankle"))
    across = np.cross(apart - apart.mean(axis=0), unit(body_axis(poses, bones)))
    return bool(np.median(rotations.length(across)) > _STRIDE * leg)


def floor_normal(
    body: SourceMotion,
    poses: Poses,
    standing: Poses | None,
    bones: dict[str, int],
    leg: float,
    frame_time: float,
) -> np.ndarray:
    """Z, unless the body's balance and the feet agree on another up. `poses` have Z about up."""
    ankles = [bones[f"{side}_ankle"] for side in SIDES]
    toes = poses.pos[:, [find_toe(body, poses.sample(), ankle) for ankle in ankles]] / leg
    feet = (2 * poses.pos[:, ankles] / leg + toes) / 3
    hips = both(poses, bones, "hip").swapaxes(0, 1) / leg
    parts = [share * both(poses, bones, joint).mean(axis=0) for joint, share in _MASSES.items()]
    mass = np.sum(parts, axis=0) / leg

    # On average, the mass is straight above the feet that bear it.
    up = unit(np.mean(mass[:, None] - feet, axis=(0, 1)))
    is_down = feet @ up < (feet @ up).min(axis=1, keepdims=True) + _RAISED
    is_down &= (hips - feet) @ up > _STRAIGHT
    if is_down.any(axis=1).mean() < _LEAST_STANDING or up[2] < 0.5:
        return Z
    bearing = _stillest(feet, up, is_down, frame_time)
    lean = _slope(np.mean((mass[:, None] - feet)[bearing], axis=0))
    frames = np.flatnonzero(is_down.any(axis=1))
    toes = toes[frames[:: len(frames) // _FRAMES + 1]]
    slope = _fit_floor(toes, lean)

    def confirms(witness: np.ndarray) -> bool:
        return bool(0.5 < witness @ slope / max(slope @ slope, 1e-12) < 2)

    if_level, if_tilted = (
        np.quantile(np.abs(_heights(toes, own).min(axis=1)), 0.4) for own in (0 * slope, slope)
    )
    if if_tilted > _ROUGH or not confirms(lean):
        if if_level < _ROUGH:  # a runner leans, on a floor that is level
            return Z
        slope, if_tilted = lean, np.inf  # the ground is stairs, or a real slope
    is_flatter = if_level > 2 * if_tilted + _ROUGH / 4
    is_shown = is_flatter and np.ptp(hips[frames].mean(axis=1) @ unit(np.r_[slope, 0])) > _TRAVEL

    # With no travel up the slope, the soles must confirm it. They are the weaker witness, and a
    # floor at height 0 outweighs them unless the footprints are plainly tilted too.
    is_plain = is_flatter and if_tilted < _ROUGH / 4
    is_at_zero = -0.1 < np.quantile(toes[..., 2].min(axis=1), 0.05) < 0.15
    if not is_shown and np.hypot(*slope) > _LEAST_IN_PLACE and (is_plain or not is_at_zero):
        is_shown = standing is None or confirms(_sole_slope(poses, standing, ankles, bearing))
    return unit(np.r_[-slope, 1]) if is_shown and _LEAST_TILT < np.hypot(*slope) < 1 else Z


def _stillest(
    feet: np.ndarray, up: np.ndarray, is_down: np.ndarray, frame_time: float
) -> np.ndarray:
    """[F, 2] which of the feet that are down keep still. In a clip on the spot, the floor moves."""
    if len(feet) < 2:
        return is_down
    velocities = np.gradient(blur(feet, _JITTER_SECONDS / frame_time), frame_time, axis=0)
    if np.ptp(feet.mean(axis=1), axis=0).max() < 2 * _TRAVEL:
        velocities -= np.median(velocities[np.arange(len(feet)), (feet @ up).argmin(axis=1)], 0)
    speeds = rotations.length(velocities)
    return is_down & (speeds <= max(_STILL, np.quantile(speeds[is_down], 0.15)))


def _sole_slope(
    poses: Poses, standing: Poses, ankles: list[int], bearing: np.ndarray
) -> np.ndarray:
    """The two feet count alike, as some rest poses tilt them outward."""
    normals = rotations.rotate(poses.quat[:, ankles], to_local(standing.quat[0, ankles], Z))
    feet = (own[down] for own, down in zip(normals.swapaxes(0, 1), bearing.T, strict=True))
    return _slope(np.sum([np.median(own, axis=0) for own in feet if len(own)], axis=0))


def _fit_floor(toes: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """The slope of the plane under `toes` [F, 2, 3]. Where they show none, it is the guess's."""

    def misfit(slope: np.ndarray) -> float:
        lowest = _heights(toes, slope).min(axis=1)
        # Feet often leave the floor, and seldom sink into it.
        return np.maximum(lowest / 4, -lowest * 3 / 4).mean() + 0.1 * np.sum((slope - guess) ** 2)

    options = {"initial_simplex": guess + 0.1 * np.eye(3, 2), "xatol": 1e-3, "fatol": 1e-5}
    return scipy.optimize.minimize(misfit, guess, method="Nelder-Mead", options=options).x


def _heights(toes: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """[F, 2] over the floor that slopes so."""
    heights = toes[..., 2] - toes[..., :2] @ slope
    return heights - np.quantile(heights.min(axis=1), 0.25)


def _slope(normal: np.ndarray) -> np.ndarray:
    """How a plane rises along X and along Y."""
    return -normal[:2] / max(normal[2], 1e-9)
