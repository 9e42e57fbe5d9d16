"""Inverse kinematics for a whole robot, one frame after another, with mink."""

import importlib.util
import itertools
from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.retarget.geometry import envelope
from handspring.motion.retarget.robots.limbs import Limb

_FIRST_STEPS, _STEPS = 60, 2
_TOP_SPEED = 14.0  # rad/s, which is within what robots' motors can do
_START_BEND = 0.6  # rad; a straight limb does not show the solver which way it folds
_POSTURE_COST, _DAMPING = 0.04, 0.02
_NEAR = 0.04  # m between two limbs, at which they begin to slow
_APPROACH = 0.7  # the share of the space between them that one step may close
_LIFT_SECONDS, _SUNK = 0.1, 0.002


class Marker(NamedTuple):
    """A frame that is fixed to a body, and whose axes are the world's when the model is at rest."""

    body: int
    at_rest: np.ndarray
    position_cost: float = 0.0
    rotation_cost: float = 0.0


Aims = dict[str, tuple[np.ndarray | None, np.ndarray | None]]
"""By marker, the position and the quaternion that it should have. None leaves one free."""


class Solver:
    def __init__(self, character: Character, limbs: list[Limb], markers: dict[str, Marker]) -> None:
        if not importlib.util.find_spec("mink"):
            raise InputError(
                "Retargeting to a robot needs the robots extra. In the checkout: "
                "pip install '.[robots]'"
            )
        import mink

        self._mink, self._character = mink, character
        self._model = _with_sites(character, markers)
        self._state = mink.Configuration(self._model, _bent_pose(self._model, limbs))
        self._pairs = _collision_pairs(self._model, limbs)
        self._tasks = {
            name: mink.FrameTask(name, "site", marker.position_cost, marker.rotation_cost)
            for name, marker in markers.items()
        }
        self._posture = mink.PostureTask(self._model, _POSTURE_COST)
        self._posture.set_target_from_configuration(self._state)

    def position(self, marker: str) -> np.ndarray:
        return self._state.data.site(marker).xpos

    def axes(self, marker: str) -> np.ndarray:
        return self._state.data.site(marker).xmat.reshape(3, 3)

    def follow(
        self, aim: Callable[[int], Aims], root: np.ndarray, frames: int, frame_time: float
    ) -> np.ndarray:
        """[frames, nq] within the joints' ranges and speed limits, out of the floor and itself.

        Args:
            aim: From a frame's number. It may read where the markers have got to.
            root: [7] a guess at the root's pose in the first frame.
        """
        mink, model, state = self._mink, self._model, self._state
        brisk = {model.joint(joint).name: _TOP_SPEED for joint in self._character.hinges}
        own = {n: min(top, self._character.speed_limits.get(n, top)) for n, top in brisk.items()}
        # Finding the first pose takes none of the clip's time, so slow joints may hurry there.
        settling, moving = (
            [mink.ConfigurationLimit(model), mink.VelocityLimit(model, speeds)]
            for speeds in (brisk, own)
        )
        qpos, step = np.empty((frames, model.nq)), frame_time / _STEPS
        # mink bounds a speed here, where its solver takes a displacement, so the gain has the step.
        apart = mink.CollisionAvoidanceLimit(model, self._pairs, _APPROACH * step, 0.0, _NEAR)
        state.update(np.r_[root, state.q[7:]])
        for frame in range(frames):
            steps, limits = (_STEPS, moving) if frame else (_FIRST_STEPS, settling)
            for _ in range(steps):
                tasks = [self._aimed(name, *target) for name, target in aim(frame).items()]
                tasks.append(self._posture)
                velocity = mink.solve_ik(
                    state, tasks, step, "daqp", _DAMPING, limits=[*limits, apart]
                )
                state.integrate_inplace(velocity, step)
            qpos[frame] = state.q
        lowest = forward_kinematics(self._character, qpos).clearance.min(axis=1)
        qpos[:, 2] += envelope(np.maximum(-lowest - _SUNK, 0), _LIFT_SECONDS / frame_time)
        return qpos

    def _aimed(self, name: str, position: np.ndarray | None, quat: np.ndarray | None) -> object:
        if quat is None:  # mink's error mixes in the rotation's, so none must be left
            mujoco.mju_mat2Quat(quat := np.empty(4), self.axes(name).ravel())
        place = self.position(name) if position is None else position
        self._tasks[name].set_target(self._mink.SE3(np.concatenate([quat, place])))
        return self._tasks[name]


def _with_sites(character: Character, markers: dict[str, Marker]) -> mujoco.MjModel:
    spec, rest = mujoco.MjSpec.from_string(character.mjcf), mujoco.MjData(character.model)
    mujoco.mj_kinematics(character.model, rest)
    for name, marker in markers.items():
        undo = rotations.inverse(rest.xquat[marker.body])
        place = rotations.rotate(undo, marker.at_rest - rest.xpos[marker.body])
        spec.body(character.model.body(marker.body).name).add_site(name=name, pos=place, quat=undo)
    return spec.compile()


def _collision_pairs(model: mujoco.MjModel, limbs: list[Limb]) -> list[tuple[list[int], list[int]]]:
    """Geoms of two limbs, or of a limb and the trunk, that the model does not mean to overlap."""
    part = np.zeros(model.nbody, dtype=int)
    for number, limb in enumerate(limbs, 1):
        top = limb.end
        while model.body_parentid[top] != limb.base:
            top = model.body_parentid[top]
        part[top] = number
    for body in range(1, model.nbody):
        part[body] = part[body] or part[model.body_parentid[body]]
    rest, bodies = mujoco.MjData(model), model.geom_bodyid
    mujoco.mj_kinematics(model, rest)
    solid = np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist()
    return [
        ([one], [other])
        for one, other in itertools.combinations(solid, 2)
        if part[bodies[one]] != part[bodies[other]]
        and bodies[one] * 2**16 + bodies[other] not in model.exclude_signature
        and mujoco.mj_geomDistance(model, rest, one, other, _NEAR, None) > 0
    ]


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
