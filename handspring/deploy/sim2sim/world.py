"""The robot's model in plain MuJoCo, driven by its motors' PD law."""

from pathlib import Path

import mujoco
import numpy as np

from handspring.base.errors import InputError, log
from handspring.motion.characters.character import Character
from handspring.motion.characters.models.physics import CONTACT_KEYS, OPTIONS
from handspring.motion.characters.models.placeholders import remove_placeholders

_PLANE = mujoco.mjtGeom.mjGEOM_PLANE


class World:
    """Its arrays over joints are in the character's order."""

    def __init__(self, character: Character, path: Path | None = None) -> None:
        """An MJCF file is loaded as it is. With no `path`, the character stands in for its file."""
        config = mujoco.MjLogConfig.get()
        config.logto_console = config.logto_file = False
        config.set()
        self.character = character
        self.model = model = (
            _load(path) if path and path.suffix.lower() != ".urdf" else _rebuild(character)
        )
        if not 1e-5 <= model.opt.timestep <= 0.02:
            raise InputError(
                f"{path or 'The model'}: its timestep must be 0.00001 to 0.02 s, for a robot's "
                "servos."
            )
        self.data = mujoco.MjData(model)
        self.bodies = np.flatnonzero(model.body_rootid == model.jnt_bodyid[0])
        self._limits = np.array([character.torque_limits[name] for name in character.joints])
        self._frictions = model.geom_friction.copy(), model.pair_friction.copy()
        # Torques go straight to the joints, so it is no matter what kind the model's actuators are.
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION.value

    def set_gains(self, kp: np.ndarray, kd: np.ndarray) -> None:
        """The damping is made implicit on joints with no armature.

        A real motor has a rotor, and a loop far faster than a time step. With neither, it rings.
        """
        self._kp, self._kd, armatures = kp, kd, self.model.dof_armature[6:]
        if (bare := armatures == 0).any():
            log.warning(
                f"The model gives {bare.sum()} joints no armature, so their damping is made "
                "implicit to keep them stable. A model that states it is closer to the real robot."
            )
        armatures += bare * kd * self.model.opt.timestep
        mujoco.mj_setConst(self.model, self.data)

    def reset(self, qpos: np.ndarray, qvel: np.ndarray, friction: float | None) -> None:
        model, data = self.model, self.data
        model.geom_friction, model.pair_friction = self._frictions
        if friction is not None:
            model.geom_friction[:, 0] = model.pair_friction[:, :2] = friction
        mujoco.mj_resetData(model, data)
        data.qpos, data.qvel = qpos, qvel
        mujoco.mj_kinematics(model, data)

    def step(self, targets: np.ndarray) -> None:
        data = self.data
        torques = self._kp * (targets - data.qpos[7:]) - self._kd * data.qvel[6:]
        data.qfrc_applied[6:] = np.minimum(np.maximum(torques, -self._limits), self._limits)
        mujoco.mj_step(self.model, data)


def _load(path: Path) -> mujoco.MjModel:
    try:
        spec = mujoco.MjSpec.from_file(str(path))
        remove_placeholders(spec)
        # A clip is for a flat floor, and a maker's scene may have steps in its way.
        scenery = [
            g for g in spec.worldbody.geoms if g.type != _PLANE and g.contype | g.conaffinity
        ]
        for geom in scenery:
            geom.contype = geom.conaffinity = 0
        if not any(geom.type == _PLANE for geom in spec.geoms):
            _add_floor(spec)
            log.info(f"{path} has no floor, so a plain one is added.")
        model = spec.compile()
    except ValueError as error:
        said = " ".join(str(error).split())
        raise InputError(f"{path}: MuJoCo cannot load it as it is: {said}") from None
    if scenery:
        log.info(f"The robot passes through the {len(scenery)} obstacles on the floor of {path}.")
    return model


def _rebuild(character: Character) -> mujoco.MjModel:
    spec, physics = mujoco.MjSpec.from_string(character.mjcf), character.physics
    _add_floor(spec).name = "floor"
    for key in OPTIONS:
        setattr(spec.option, key, physics["options"][key])
    for name, contact in (physics["geoms"] | {"floor": physics["floor"]}).items():
        for key in contact.keys() & CONTACT_KEYS:
            setattr(spec.geom(name), key, contact[key])
    for name in physics["paired"]:
        spec.add_pair(geomname1="floor", geomname2=name, **character.floor_contacts[name])
    return spec.compile()


def _add_floor(spec: mujoco.MjSpec) -> mujoco.MjsGeom:
    return spec.worldbody.add_geom(
        spec.default, type=_PLANE, size=[0, 0, 1], contype=1, conaffinity=1
    )
