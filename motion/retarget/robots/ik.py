"""Inverse kinematics for a whole robot, one frame after another.

Each step is a small quadratic programme. Its cost is the markers' errors, and its constraints are
the joints' ranges and speeds, the floor, and the robot's other limbs.
"""

import importlib.util
from collections.abc import Callable, Mapping
from typing import NamedTuple

import mujoco
import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.retarget.geometry import envelope
from handspring.motion.retarget.robots.limbs import Limb
from handspring.motion.retarget.robots.shapes import watched_model

_FIRST_STEPS, _STEPS = 60, 2
_TOP_SPEED = 14.0  # rad/s, which is within what robots' motors can do
_START_BEND = 0.6  # rad; a straight limb does not show the solver which way it folds
_POSTURE_COST, _GIVEN_ANGLE_COST, _DAMPING = 0.04, 0.5, 0.02
_APPROACH = 0.7  # the share of the space between two shapes that one step may close
_ESCAPE = 0.005  # m in a step, for shapes that are inside one another
_SHARES = 1, 0.5, 0.2  # of a step, which are tried in turn
_SOFT = 8  # DAQP's mark on a constraint that gives way if no step can meet them all
_LIFT_SECONDS, _SUNK = 0.1, 0.002


class Marker(NamedTuple):
    """A frame that is fixed to a body, and whose axes are the world's when the model is at rest."""

    body: int
    at_rest: np.ndarray
    position_cost: float = 0.0
    rotation_cost: float = 0.0


class Aim(NamedTuple):
    """Where a marker should be, and how it should be turned. None leaves either free."""

    position: np.ndarray | None = None
    quat: np.ndarray | None = None
    firmness: np.ndarray | float = 0.0
    """Is added to the marker's position cost, along each axis of the world."""


Aims = dict[str, tuple]
"""By marker, its `Aim`, or the first fields of one."""


class Solver:
    """Its `data` holds the pose that the robot has got to."""

    def __init__(self, character: Character, limbs: list[Limb], markers: dict[str, Marker]) -> None:
        if not importlib.util.find_spec("daqp"):
            raise InputError(
                "Posing a robot needs the robots extra. In the checkout: pip install '.[robots]'"
            )
        self._character, self._markers = character, markers
        self._model, self._gaps = watched_model(character, [limb.end for limb in limbs])
        model = self._model
        self.data = data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        self._rows = {name: row for row, name in enumerate(markers)}
        self._bodies = np.array([marker.body for marker in markers.values()])
        self._undo = rotations.inverse(data.xquat[self._bodies])
        places = np.array([marker.at_rest for marker in markers.values()])
        self._offsets = rotations.rotate(self._undo, places - data.xpos[self._bodies])
        self._rest_axes = data.xmat[self._bodies].reshape(-1, 3, 3)
        self._moves = np.zeros((model.nbody, model.nv))
        for body in range(1, model.nbody):
            self._moves[body] = self._moves[model.body_parentid[body]] + (model.dof_bodyid == body)
        self._posture = _bent_pose(model, limbs)

    def position(self, marker: str) -> np.ndarray:
        return self._places[self._rows[marker]]

    def axes(self, marker: str) -> np.ndarray:
        row = self._rows[marker]
        return self.data.xmat[self._bodies[row]].reshape(3, 3) @ self._rest_axes[row].T

    def follow(
        self,
        aim: Callable[[int], Aims],
        root: np.ndarray,
        frames: int,
        frame_time: float,
        angles: Mapping[str, np.ndarray] | None = None,
    ) -> np.ndarray:
        """[frames, nq] within the joints' ranges and speed limits, out of the floor and itself.

        Args:
            aim: From a frame's number. It may read where the markers have got to.
            root: [7] a guess at the root's pose in the first frame.
            angles: By name, [frames] for any hinges that should follow angles of their own.
        """
        character, model = self._character, self._model
        postures, costs = np.tile(self._posture, (frames, 1)), np.full(model.nv, _POSTURE_COST)
        costs[:6] = 0
        for name, own in (angles or {}).items():
            postures[:, model.joint(name).qposadr[0]] = own
            costs[model.joint(name).dofadr] = _GIVEN_ANGLE_COST
        # Finding the first pose takes none of the clip's time, so slow joints may hurry there.
        settling = np.full(model.nv, np.inf)
        settling[character.hinge_dofs] = _TOP_SPEED
        moving = settling.copy()
        for name, limit in character.speed_limits.items():
            moving[model.joint(name).dofadr] = min(limit, _TOP_SPEED)

        self.data.qpos[:] = np.r_[root, self._posture[7:]]
        self._update()
        qpos = np.empty((frames, model.nq))
        for frame, posture in enumerate(postures):
            steps, speeds = (_STEPS, moving) if frame else (_FIRST_STEPS, settling)
            for _ in range(steps):
                self._step(aim(frame), posture, costs, speeds * frame_time / _STEPS)
            qpos[frame] = self.data.qpos
        # The root may fall so fast that a shape passes the floor before it is watched.
        lowest = forward_kinematics(character, qpos).clearance.min(axis=1)
        qpos[:, 2] += envelope(np.maximum(-lowest - _SUNK, 0), _LIFT_SECONDS / frame_time)
        return qpos

    def _update(self) -> None:
        model, data = self._model, self.data
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_collision(model, data)
        axes = data.xmat[self._bodies].reshape(-1, 3, 3)
        self._places = data.xpos[self._bodies] + np.einsum("mab,mb->ma", axes, self._offsets)

    def _step(self, aims: Aims, posture: np.ndarray, costs: np.ndarray, most: np.ndarray) -> None:
        """`costs` and `most` are [nv]: of leaving the `posture`, and the longest step."""
        import daqp

        model, data = self._model, self.data
        slopes, errors = self._marker_errors(aims)
        homeward = np.empty(model.nv)
        mujoco.mj_differentiatePos(model, homeward, 1, data.qpos, posture)
        hessian = slopes.T @ slopes + np.diag(costs**2 + _DAMPING)
        gradient = -slopes.T @ errors - costs**2 * homeward

        limited = self._character.limited_hinges
        room = model.jnt_range[limited].T - data.qpos[model.jnt_qposadr[limited]]
        bounds, dofs = np.array([-most, most]), model.jnt_dofadr[limited]
        bounds[:, dofs] = np.clip(0.95 * room, -most[dofs], most[dofs])
        partings, least = self._contacts()
        upper = np.concatenate([bounds[1], np.full(len(least), np.inf)])
        kinds = np.zeros(len(upper), np.intc)
        kinds[model.nv :] = _SOFT
        lower = np.concatenate([bounds[0], least])
        move, _, status, _ = daqp.solve(hessian, gradient, partings, upper, lower, kinds)
        # The constraints are linear, so a long step can still take two shapes into one another.
        start, allowed = data.qpos.copy(), data.contact.dist.min(initial=-_SUNK)
        for share in _SHARES if status > 0 else ():
            data.qpos[:] = start
            mujoco.mj_integratePos(model, data.qpos, move, share)
            self._update()
            if data.contact.dist.min(initial=0) >= allowed:
                break

    def _marker_errors(self, aims: Aims) -> tuple[np.ndarray, np.ndarray]:
        """[6 aims, nv] how the markers move with each joint, and [6 aims] how they should."""
        model, data = self._model, self.data
        slopes, (errors, costs) = np.empty((len(aims), 6, model.nv)), np.zeros((2, len(aims), 6))
        own, turn = np.empty((2, 4))
        for (name, aim), slope, error, cost in zip(
            aims.items(), slopes, errors, costs, strict=True
        ):
            (position, quat, firmness), marker, row = (
                Aim(*aim),
                self._markers[name],
                self._rows[name],
            )
            mujoco.mj_jac(model, data, slope[:3], slope[3:], self._places[row], marker.body)
            if position is not None:
                error[:3], cost[:3] = position - self._places[row], marker.position_cost + firmness
            if quat is not None:
                mujoco.mju_mulQuat(own, data.xquat[marker.body], self._undo[row])
                mujoco.mju_negQuat(own, own)
                mujoco.mju_mulQuat(turn, quat, own)
                mujoco.mju_quat2Vel(error[3:], turn, 1)
                cost[3:] = marker.rotation_cost
        return (slopes * costs[..., None]).reshape(-1, model.nv), (errors * costs).ravel()

    def _contacts(self) -> tuple[np.ndarray, np.ndarray]:
        """[contacts, nv] how each joint parts two shapes, and [contacts] how far they must part."""
        data, contact = self.data, self.data.contact
        (first, second), normals = contact.geom.T, contact.frame[:, :3]
        arms = contact.pos - data.subtree_com[1]
        moments = arms[:, [1, 2, 0]] * normals[:, [2, 0, 1]]
        moments -= arms[:, [2, 0, 1]] * normals[:, [1, 2, 0]]
        bodies = self._model.geom_bodyid
        moved = self._moves[bodies[second]] - self._moves[bodies[first]]
        partings = moved * (np.hstack([moments, normals]) @ data.cdof.T)
        return partings, np.minimum(_APPROACH * (self._gaps[first, second] - contact.dist), _ESCAPE)


def _bent_pose(model: mujoco.MjModel, limbs: list[Limb]) -> np.ndarray:
    qpos, limited = model.qpos0.copy(), model.jnt_limited.astype(bool)
    limited &= model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE
    for joint in (limb.bend for limb in limbs if limited[limb.bend]):
        column = model.jnt_qposadr[joint]
        qpos[column] += np.clip(
            model.jnt_range[joint].mean() - qpos[column], -_START_BEND, _START_BEND
        )
    columns, (low, high) = model.jnt_qposadr[limited], model.jnt_range[limited].T
    qpos[columns] = np.clip(qpos[columns], low + 0.02 * (high - low), high - 0.02 * (high - low))
    return qpos
