"""A file's motion on the body that was built from its rig."""

from dataclasses import replace

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.bodies.creature import Creature, bones_of
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.deepmimic import STILL_SECONDS
from handspring.motion.formats.source_motion import Poses
from handspring.motion.measures.soles import Sole
from handspring.motion.retarget.geometry import blur, unit
from handspring.motion.rotations import inverse, multiply, rotate

_CHUNK, _PASSES = 256, 3
# Beside the weight of a joint's place:
_END_WEIGHT, _FLOOR_WEIGHT = 3.0, 10.0
_TURN_LEVER, _END_LEVER = 0.04, 0.15  # of the span
_SMOOTHING_SECONDS = 0.015


def twist(start: np.ndarray, quats: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """[N] how far `quats` are turned from `start` about an axis of its own, from -pi to pi."""
    turns = multiply(inverse(start), quats)
    return np.angle((turns[:, 0] + 1j * (turns[:, 1:] @ axis)) ** 2)


def copy_turns(model: mujoco.MjModel, placed: Poses, bones: list[int]) -> np.ndarray:
    """[F, nq] poses in which each joint turns as its bone does. `bones` has one for each body."""
    qpos = np.tile(model.qpos0, (len(placed.pos), 1))
    qpos[:, :3], qpos[:, 3:7] = placed.pos[:, bones[0]], placed.quat[:, bones[0]]
    frames = {1: qpos[:, 3:7]}
    for body in range(2, model.nbody):
        frame = multiply(frames[model.body_parentid[body]], model.body_quat[body])
        wanted = placed.quat[:, bones[body - 1]]
        for joint in np.flatnonzero(model.jnt_bodyid == body):
            column, axis = model.jnt_qposadr[joint], model.jnt_axis[joint]
            if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_BALL:
                qpos[:, column : column + 4], frame = multiply(inverse(frame), wanted), wanted
                continue
            middle = model.jnt_range[joint].mean() - model.qpos0[column]
            start = multiply(frame, rotations.from_rotvec(middle * axis))
            angles = middle + twist(start, wanted, axis)
            qpos[:, column] += angles
            frame = multiply(frame, rotations.from_rotvec(np.outer(angles, axis)))
        frames[body] = frame
    return qpos


def fit_poses(creature: Creature, character: Character, poses: Poses) -> np.ndarray:
    """[F, nq] the file's `poses` in the creature's world.

    Merged bones move and stretch in the file, so the joints make up for that where they can.
    """
    bones, solver = bones_of(character, creature.motion), _Solver(character, creature.span)
    parts = []
    for first in range(0, len(poses.pos), _CHUNK):
        placed = creature.placed(poses.at(slice(first, first + _CHUNK)))
        guess, wanted = copy_turns(character.model, placed, bones), (v[:, bones] for v in placed)
        parts.append(solver.solve(guess, Poses(*wanted), np.array(bones) >= 0, False))
    return np.vstack(parts)


def filed_clip(creature: Creature, character: Character) -> Clip:
    """All of the file's motion, with nothing cleaned."""
    qpos = fit_poses(creature, character, creature.poses)
    times = creature.frame_time * np.arange(len(qpos))
    if len(qpos) == 1:
        qpos, times = qpos.repeat(2, axis=0), np.array([0, STILL_SECONDS])
    return Clip(creature.motion.source, times, qpos, loop=False)


def clear_floor(clip: Clip, character: Character, span: float) -> Clip:
    """Bends the limbs and the tail of an evenly spaced clip out of the floor."""
    solver, moves = _Solver(character, span), np.zeros((len(clip.qpos), character.model.nv))
    sunk = np.flatnonzero(forward_kinematics(character, clip.qpos).clearance.min(axis=1) < 0)
    for frames in (sunk[first : first + _CHUNK] for first in range(0, len(sunk), _CHUNK)):
        own = clip.qpos[frames]
        placed, counted = forward_kinematics(character, own), np.ones(len(character.bodies), bool)
        cleared = solver.solve(own, Poses(placed.joint_pos, placed.body_quat), counted, True)
        moves[frames] = character.difference(own, cleared)
    moves = blur(moves, _SMOOTHING_SECONDS / clip.times[1])
    return replace(clip, qpos=character.displace(clip.qpos, moves))


def body_of_bone(creature: Creature, character: Character) -> dict[str, str]:
    """By the name of each bone that moves with the character, the body that carries it."""
    bodies = dict(zip(bones_of(character, creature.motion), character.bodies, strict=True))
    for bone in creature.body.below(creature.top):
        bodies.setdefault(bone, bodies.get(creature.body.parents[bone], character.bodies[0]))
    return {creature.motion.names[bone]: body for bone, body in bodies.items() if bone >= 0}


class _Solver:
    """Inverse kinematics by Gauss-Newton steps, for many frames at once."""

    def __init__(self, character: Character, span: float) -> None:
        self._character, model = character, character.model
        self._moves = np.zeros((model.nbody, model.nv))
        for body in range(1, model.nbody):
            self._moves[body] = self._moves[model.body_parentid[body]] + (model.dof_bodyid == body)
        self._moves = self._moves[1:, 3:]
        self._axes = model.jnt_axis[model.dof_jntid]
        self._axes[character.spin_columns] = np.eye(3)
        is_end = np.isin(np.arange(1, model.nbody), model.body_weldid[character.end_indices + 1])
        self._places = np.where(is_end, _END_WEIGHT, 1.0)
        self._turns = span * np.where(is_end, _END_LEVER, _TURN_LEVER)
        soles = {b: Sole(model, int(b) + 1) for b in np.flatnonzero(model.body_geomnum[1:])}
        self._owners = np.concatenate([[body] * len(sole.radii) for body, sole in soles.items()])
        self._centres = np.vstack([sole.centres for sole in soles.values()])
        self._radii = np.concatenate([sole.radii for sole in soles.values()])

    def solve(
        self, qpos: np.ndarray, wanted: Poses, counted: np.ndarray, on_floor: bool
    ) -> np.ndarray:
        """Brings the `counted` bodies near to `wanted`, and with `on_floor` all out of that."""
        character, model = self._character, self._character.model
        carriers, frames = model.dof_bodyid[3:] - 1, len(qpos)
        places, turns = ((counted * own)[:, None] for own in (self._places, self._turns))
        pressed = np.zeros((frames, len(self._radii)), bool)
        for _ in range(_PASSES):
            pos, quat, *_ = forward_kinematics(character, qpos)
            axes, pivots = rotate(quat[:, carriers], self._axes[None, 3:]), pos[:, carriers]
            spun = axes.transpose(0, 2, 1)[:, None] * self._moves[:, None]
            rows = [
                places[..., None] * self._jacobian(pos, np.arange(len(places)), axes, pivots),
                turns[..., None] * np.pad(spun, [(0, 0)] * 3 + [(3, 0)]),
            ]
            missed = rotations.to_rotvec(multiply(wanted.quat, inverse(quat)))
            errors = [places * (wanted.pos - pos), turns * missed]
            if on_floor:
                points = pos[:, self._owners] + rotate(quat[:, self._owners], self._centres[None])
                depths = self._radii - points[..., 2]
                pressed |= depths > 0
                weights = _FLOOR_WEIGHT * (pressed & (depths > -0.1 * self._radii))
                rises = self._jacobian(points, self._owners, axes, pivots)[:, :, 2]
                rows, errors = [*rows, weights[..., None] * rises], [*errors, weights * depths]
            jacobian = np.hstack([each.reshape(frames, -1, model.nv) for each in rows])
            error = np.hstack([each.reshape(frames, -1, 1) for each in errors])
            form = jacobian.transpose(0, 2, 1) @ jacobian
            form += 0.1 * self._turns.min() ** 2 * np.diag(np.arange(model.nv) >= 3)
            step = np.linalg.solve(form, jacobian.transpose(0, 2, 1) @ error)[..., 0]
            qpos = self._within_ranges(character.displace(qpos, step))
        return qpos

    def _jacobian(
        self, points: np.ndarray, bodies: np.ndarray, axes: np.ndarray, pivots: np.ndarray
    ) -> np.ndarray:
        """[F, points, 3, nv]"""
        turned = np.cross(axes[:, None], points[:, :, None] - pivots[:, None])
        turned *= self._moves[bodies, :, None]
        shifted = np.broadcast_to(np.eye(3), (*points.shape[:2], 3, 3))
        return np.concatenate([shifted, turned.swapaxes(2, 3)], axis=3)

    def _within_ranges(self, qpos: np.ndarray) -> np.ndarray:
        model = self._character.model
        for joint in np.flatnonzero(model.jnt_limited):
            column, (least, most) = model.jnt_qposadr[joint], model.jnt_range[joint]
            if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE:
                qpos[:, column] = qpos[:, column].clip(least, most)
                continue
            turns = rotations.to_rotvec(qpos[:, column : column + 4])
            turns = unit(turns) * np.minimum(rotations.length(turns), most)[:, None]
            qpos[:, column : column + 4] = rotations.from_rotvec(turns)
        return qpos
