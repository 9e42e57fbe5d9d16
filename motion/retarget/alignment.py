"""Finding where a motion lies in the capture that it follows, in time and in space.

Each function compares the motion's reference with the capture's own retargeted poses. The two
differ by what an import does next: it smooths, plants the feet, and moves the clip to the origin.
"""

import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip, place
from handspring.motion.retarget.geometry import blur, smoothstep, unit
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.rigs.names import SIDES

# Planting the feet bends the knees, so they count for less.
_WEIGHTS = {"chest": 1, "neck": 1, "elbow": 1, "knee": 0.25}
_SAME_MOTION = 0.03  # rad, on average
_SLACK_SECONDS, _CANDIDATES, _PROBES = 0.05, 10, 100
_PLANTING_RANGE = 0.15  # m: more than planting the feet ever moves the root
_TOUCHING, _LYING = 0.01, 0.04  # m above the floor
_LYING_SECONDS = 0.05
_ARM_SECONDS, _ARM_ANGLE = 0.05, np.radians(12)


def find_start(capture: Clip, reference: Clip, humanoid: Humanoid) -> float | None:
    """The second of `capture` at which `reference` starts, or None if it is another motion."""
    character, model = humanoid.character, humanoid.model
    weights = [_WEIGHTS.get(model.joint(j).name.split("_")[-1], 0) for j in model.dof_jntid]
    starts = capture.times[capture.times + reference.duration < capture.duration + _SLACK_SECONDS]
    if not len(starts):
        return None

    def errors(capture_times: np.ndarray, times: np.ndarray) -> np.ndarray:
        own = capture.poses_within(character, capture_times)
        apart = character.difference(own, reference.poses_within(character, times))
        return np.average(np.abs(apart), axis=1, weights=weights)

    probes = reference.times[:: len(reference.times) // _PROBES + 1]
    likely = starts[np.argsort(errors(starts, 0 * starts))[:_CANDIDATES]]
    found = {start: errors(start + probes, probes).mean() for start in [0.0, *likely]}
    # A motion that repeats fits in several places, and then the beginning is the best guess.
    best = min(found, key=lambda start: found[start] + 0.005 * (start > 0))
    return float(best) if found[best] < _SAME_MOTION else None


def on_feet(qpos: np.ndarray, humanoid: Humanoid) -> np.ndarray:
    """[F] where only the feet are on the floor. If that is nowhere, it is where they are lowest."""
    feet, others = _clearances(qpos, humanoid)
    standing = (feet < _TOUCHING) & (others > _TOUCHING)
    return standing if standing.any() else feet < feet.min() + _TOUCHING


def _clearances(qpos: np.ndarray, humanoid: Humanoid) -> tuple[np.ndarray, np.ndarray]:
    """[F] the height of the feet, and that of the rest of the body."""
    clearance = forward_kinematics(humanoid.character, qpos).clearance
    is_foot = np.array([name.endswith("ankle") for name in humanoid.character.bodies])
    return clearance[:, is_foot].min(axis=1), clearance[:, ~is_foot].min(axis=1)


def undo_import(
    qpos: np.ndarray,
    reference: np.ndarray,
    capture: np.ndarray,
    standing: np.ndarray,
    humanoid: Humanoid,
    dt: float,
) -> np.ndarray:
    """`qpos` in the capture's place and heading. All three are [F, nq], at the same times.

    `standing` [F] are the frames that show where the floor is.
    """
    headings = rotations.heading(
        rotations.multiply(capture[:, 3:7], rotations.inverse(reference[:, 3:7]))
    )
    turn = np.full(len(qpos), np.angle(np.exp(1j * headings).sum()))
    apart = capture[:, :3] - rotations.turn(reference[:, :3], turn)
    shift = np.tile(np.median(apart, axis=0), (len(qpos), 1))
    if np.ptp(apart[:, :2], axis=0).max() > _PLANTING_RANGE:
        # The import gave the clip the travel that its steps imply. It goes back to the file's own.
        causes = np.c_[np.ones(len(qpos)), np.arange(len(qpos)), capture[:, :2]]
        shift[:, :2] = causes @ np.linalg.lstsq(causes, apart[:, :2])[0]
    # The import raised the humanoid where it lay on the floor, as it is stouter than most rigs.
    shift[:, 2] = np.median(apart[standing, 2])
    lying = 1 - smoothstep(_clearances(reference, humanoid)[1] / _LYING - 1)
    raised = np.clip(shift[:, 2] - apart[:, 2], 0, _PLANTING_RANGE)
    shift[:, 2] -= blur(lying * raised, _LYING_SECONDS / dt)
    qpos = place(qpos, shift, turn)
    for side in SIDES:  # the import swung the arms clear of the humanoid's body, not of the rig's
        shoulder = humanoid.columns(f"{side}_shoulder")
        swing = rotations.difference(reference[:, shoulder], capture[:, shoulder])
        swing = unit(swing) * np.minimum(rotations.length(swing), _ARM_ANGLE)[:, None]
        swing = rotations.from_rotvec(blur(swing, _ARM_SECONDS / dt))
        qpos[:, shoulder] = rotations.multiply(qpos[:, shoulder], swing)
    return qpos
