"""What the optimiser needs to know about a model's joints, trees and servos, as arrays."""

import mujoco
import numpy as np

from handspring.motion import rotations

_JOINT = mujoco.mjtJoint
_DC_MOTOR = mujoco.mjtGain.mjGAIN_DCMOTOR.value
_GRAVITY, _LEAST_GRAVITY = 9.81, 1.0
_HUMAN_RADIUS = 0.42  # m: the radius of gyration of a standing person
_ASSIST_LEVER = 0.3  # m, on a person: a torque counts as the force that makes it at this distance


class Layout:
    """A model of free bodies, each the root of a tree of ball and hinge joints with servos.

    A control has one number for each degree of freedom. At a servo it moves the target, in
    radians. At the root of a tree that has servos it is the assist, in body weights.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model, self.nv = model, model.nv
        free, balls = model.jnt_type == _JOINT.mjJNT_FREE, model.jnt_type == _JOINT.mjJNT_BALL
        self.roots = model.jnt_dofadr[free]
        """The first degree of freedom of each tree."""
        self.root_bodies, self.root_columns = model.jnt_bodyid[free], model.jnt_qposadr[free]
        self._quats = (model.jnt_qposadr + 3 * free)[free | balls, None] + np.arange(4)
        self.spins = (model.jnt_dofadr + 3 * free)[free | balls, None] + np.arange(3)
        """[quaternions, 3] where a velocity holds the angular velocity of each."""
        self._plain_columns = np.setdiff1d(np.arange(model.nq), self._quats)
        self._plain_dofs = np.setdiff1d(np.arange(model.nv), self.spins)
        self._find_ancestors()
        self._find_servos()
        self._weigh()

    def difference(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """[N, nv] the velocity that takes poses `start` to `end` in one second."""
        delta = np.empty((len(start), self.nv))
        delta[:, self._plain_dofs] = (end - start)[:, self._plain_columns]
        delta[:, self.spins] = rotations.difference(start[:, self._quats], end[:, self._quats])
        return delta

    def subtract(self, end: np.ndarray, start: np.ndarray, out: np.ndarray) -> None:
        """`difference` of one pair of poses, which this makes far sooner."""
        mujoco.mj_differentiatePos(self.model, out, 1.0, start, end)

    def displace(self, qpos: np.ndarray, delta: np.ndarray) -> np.ndarray:
        """The inverse of `difference`."""
        moved, turns = qpos.copy(), rotations.from_rotvec(delta[:, self.spins])
        moved[:, self._plain_columns] += delta[:, self._plain_dofs]
        moved[:, self._quats] = rotations.multiply(qpos[:, self._quats], turns)
        return moved

    def crossing(self, spins: np.ndarray) -> np.ndarray:
        """[N, nv, nv] that cross each quaternion's part of `spins` [N, nv] with another."""
        matrices = np.zeros((len(spins), self.nv, self.nv), np.float32)
        values = spins[:, self.spins]
        ahead, behind = np.roll(self.spins, -1, axis=1), np.roll(self.spins, 1, axis=1)
        matrices[:, behind, ahead], matrices[:, ahead, behind] = values, -values
        return matrices

    def assist_sizes(self, controls: np.ndarray) -> np.ndarray:
        """[N, characters] the size of the assist on each, in body weights."""
        return rotations.length(controls[:, self.assists])

    def _find_ancestors(self) -> None:
        model = self.model
        chain = np.eye(self.nv, dtype=bool)
        for dof, parent in enumerate(model.dof_parentid):
            if parent >= 0:
                chain[dof] |= chain[parent]
        # The three axes of a quaternion turn together, so each counts as the last of them.
        last = np.arange(self.nv)
        last[self.spins] = self.spins[:, 2:]
        self.carried = chain[last]
        """[i, j] whether moving degree of freedom j moves the axis of i, or shares its joint."""
        self.before = self.carried & ~self.carried.T
        """[i, j] whether j belongs to an earlier joint on the way from the root to i."""
        self.moves = np.zeros((model.nbody, self.nv), np.float32)
        """[body, j] whether degree of freedom j moves the body."""
        for body in range(1, model.nbody):
            self.moves[body] = self.moves[model.body_parentid[body]]
            self.moves[body, model.dof_bodyid == body] = 1
        self.dof_roots = model.body_rootid[model.dof_bodyid]

    def _find_servos(self) -> None:
        model, joints = self.model, self.model.actuator_trnid[:, 0]
        self.ctrl_columns = np.concatenate(
            [
                model.jnt_qposadr[joint] + np.arange(count)
                for joint, count in zip(joints, model.actuator_ctrlnum, strict=True)
            ]
        )
        """Where a pose holds each number of `ctrl`."""
        drives = (model.dof_jntid[:, None] == joints).astype(float)
        gains, has_top_speed = model.actuator_gainprm, model.actuator_gaintype == _DC_MOTOR
        self.stiffness = drives @ np.where(has_top_speed, gains[:, 4], gains[:, 0])
        self.damping = drives @ np.where(has_top_speed, gains[:, 6], -model.actuator_biasprm[:, 2])
        self.driven = self.stiffness > 0
        self.lag = self.damping / np.where(self.driven, self.stiffness, np.inf)
        """[nv] the seconds by which each servo trails a moving target."""
        limits = np.where(model.actuator_forcelimited, model.actuator_forcerange[:, 1], 1e9)
        self.torque_limits = np.where(self.driven, drives @ limits, 1e9)
        self.same_joint = (model.dof_jntid[:, None] == model.dof_jntid).astype(np.float32)
        characters = np.isin(self.root_bodies, self.dof_roots[self.driven])
        self.assists = self.roots[characters, None] + np.arange(6)
        """[characters, 6] where a control holds each assist."""
        self.character_roots = self.root_bodies[characters]

    def _weigh(self) -> None:
        model, data = self.model, mujoco.MjData(self.model)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        masses = model.body_subtreemass[self.character_roots]
        own = model.body_rootid == self.character_roots[0]
        self.size = np.sqrt(data.cinert[own, :3].sum() / 2 / masses[0]) / _HUMAN_RADIUS
        """How large the first character is, where a person is 1."""
        self.slowness = np.sqrt(self.size * (_GRAVITY / max(-model.opt.gravity[2], _LEAST_GRAVITY)))
        """How long it takes to topple, where a person on the Earth takes 1."""
        self.assist_units = np.zeros(self.nv)
        """[nv] the force or torque for which a control of 1 stands."""
        levers = np.repeat([1, _ASSIST_LEVER * self.size], 3)
        self.assist_units[self.assists] = _GRAVITY * masses[:, None] * levers
