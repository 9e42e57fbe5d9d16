"""The robot's own model file in plain MuJoCo, driven by its motors' PD law."""

from pathlib import Path

import mujoco
import numpy as np

from handspring.base.errors import InputError, log
from handspring.motion.characters.character import Character

_PLANE = mujoco.mjtGeom.mjGEOM_PLANE


class World:
    """Its arrays over joints are in the order of the motors."""

    def __init__(self, path: Path, character: Character) -> None:
        config = mujoco.MjLogConfig.get()
        config.logto_console = config.logto_file = False
        config.set()
        self.model = model = _load(path, character)
        self.data = mujoco.MjData(model)
        self.joints = np.array(character.physics["motors"])
        """For each motor, its joint's place in a clip."""
        self.bodies = model.body_rootid == model.jnt_bodyid[0]
        self._limits = np.array([character.torque_limits[character.joints[j]] for j in self.joints])
        self._frictions = model.geom_friction.copy(), model.pair_friction.copy()
        # Torques go straight to the joints, so it is no matter what kind the model's actuators are.
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION.value

    def reset(self, qpos: np.ndarray, qvel: np.ndarray, friction: float | None) -> None:
        model, data = self.model, self.data
        model.geom_friction, model.pair_friction = self._frictions
        if friction is not None:
            model.geom_friction[:, 0] = model.pair_friction[:, :2] = friction
        mujoco.mj_resetData(model, data)
        data.qpos, data.qvel = qpos, qvel
        mujoco.mj_kinematics(model, data)

    def angles(self) -> np.ndarray:
        return self.data.qpos[7:][self.joints]

    def speeds(self) -> np.ndarray:
        return self.data.qvel[6:][self.joints]

    def step(self, targets: np.ndarray, kp: np.ndarray, kd: np.ndarray) -> None:
        torques = kp * (targets - self.angles()) - kd * self.speeds()
        self.data.qfrc_applied[6:][self.joints] = np.minimum(
            np.maximum(torques, -self._limits), self._limits
        )
        mujoco.mj_step(self.model, self.data)

    def steady_bare_joints(self, kd: np.ndarray) -> int:
        """Makes the damping implicit on joints with no armature, and returns how many those are.

        A real motor has a rotor, and a loop far faster than a time step. With neither, it rings.
        """
        armatures, dofs = self.model.dof_armature, 6 + self.joints
        bare = armatures[dofs] == 0
        armatures[dofs] += bare * kd * self.model.opt.timestep
        mujoco.mj_setConst(self.model, self.data)
        return int(bare.sum())


def _load(path: Path, character: Character) -> mujoco.MjModel:
    is_urdf = path.suffix.lower() == ".urdf"
    try:
        spec = (
            mujoco.MjSpec.from_string(character.mjcf)
            if is_urdf
            else mujoco.MjSpec.from_file(str(path))
        )
        # A clip is for a flat floor, and a maker's scene may have steps in its way.
        scenery = [
            g for g in spec.worldbody.geoms if g.type != _PLANE and g.contype | g.conaffinity
        ]
        for geom in scenery:
            geom.contype = geom.conaffinity = 0
        if not any(geom.type == _PLANE for geom in spec.geoms):
            spec.worldbody.add_geom(
                spec.default, type=_PLANE, size=[0, 0, 1], contype=1, conaffinity=1
            )
            log.info(f"{path} has no floor, so a plain one is added.")
        model = spec.compile()
    except ValueError as error:
        said = " ".join(str(error).split())
        raise InputError(f"{path}: MuJoCo cannot load it as it is: {said}") from None
    if not 1e-5 <= model.opt.timestep <= 0.02:
        raise InputError(f"{path}: its timestep must be 0.00001 to 0.02 s, for a robot's servos.")
    if scenery:
        log.info(f"The robot passes through the {len(scenery)} obstacles on the floor of {path}.")
    if is_urdf:
        log.info(f"{path} has no settings for physics, so MuJoCo's defaults are used.")
    return model
