"""The robot's model in plain MuJoCo, driven by its motors' PD law."""

from collections.abc import Sequence
from pathlib import Path

import mujoco
import numpy as np
from mujoco.batch import Batch

from handspring.base.errors import InputError, log
from handspring.deploy.sim2sim.wiring import Wiring
from handspring.motion.characters.actuators import set_hinge_servo
from handspring.motion.characters.character import Character
from handspring.motion.characters.models.friction import add_named_floor
from handspring.motion.characters.models.physics import CONTACT_KEYS, OPTIONS
from handspring.motion.characters.models.placeholders import ON_JOINTS, remove_placeholders

_PLANE = mujoco.mjtGeom.mjGEOM_PLANE
_POSITIONS = mujoco.mjtStage.mjSTAGE_POS
_MOTOR_RECORDS = "actuator_force", "actuator_velocity"


class World:
    """A model, of which only the actuators are replaced: by servos with a folder's gains."""

    def __init__(self, character: Character, path: Path | None = None, threads: int = 0) -> None:
        """An MJCF file is loaded as it is. With no `path`, the character stands in for its file.

        Args:
            threads: How many runs are stepped at once. 0 means one for each core.
        """
        config = mujoco.MjLogConfig.get()
        config.logto_console = config.logto_file = False
        config.set()
        self.character, self.threads, self._name = character, threads, path or "The model"
        is_mjcf = path and path.suffix.lower() != ".urdf"
        self._spec = spec = self._load(path) if path and is_mjcf else _rebuild(character)
        if not 1e-5 <= spec.option.timestep <= 0.02:
            raise InputError(
                f"{self._name}: its timestep must be 0.00001 to 0.02 s, for a robot's servos."
            )
        for motor in spec.actuators:
            if motor.trntype in ON_JOINTS and (joint := spec.joint(motor.target)):
                joint.armature += motor.gear[0] ** 2 * motor.armature
                joint.damping[0] += motor.gear[0] ** 2 * motor.damping[0]
        # None of these moves the robot, and they take time or would refer to the old actuators.
        for element in (*spec.sensors, *spec.keys, *spec.actuators):
            spec.delete(element)
        spec.compiler.discardvisual = True
        spec.option.disableflags &= ~mujoco.mjtDisableBit.mjDSBL_ACTUATION.value
        for name, joint in zip(character.joints, spec.joints[1:], strict=False):
            joint.name = joint.name or name
            # It would otherwise take the model's defaults for actuators.
            spec.add_actuator(
                target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, gear=np.eye(6)[0], armature=0,
                damping=np.zeros(3), dyntype=mujoco.mjtDyn.mjDYN_NONE, interp=0,
                ctrllimited=mujoco.mjtLimited.mjLIMITED_FALSE,
            )  # fmt: skip

    def fit(self, wiring: Wiring) -> None:
        """Sets the servos, and gives armature to the joints that have none.

        A real motor has a rotor, and a loop far faster than a time step. With neither, it rings.
        """
        motors = wiring.kp, wiring.kd, wiring.torque_limits, wiring.speed_limits
        for servo, *own in zip(self._spec.actuators, *motors, strict=True):
            set_hinge_servo(servo, *own)
        joints = [self._spec.joint(name) for name in self.character.joints]
        bare = np.flatnonzero(self.character.model.dof_armature[6:] == 0)
        for index in bare:
            implicit = wiring.kd[index] * self._spec.option.timestep
            joints[index].armature = wiring.armatures[index] or implicit
        if bare.size:
            remedy = (
                "they get that of the model on which the policy was trained"
                if wiring.armatures[bare].all()
                else "their damping is made implicit to keep them stable"
            )
            log.warning(
                f"The model gives {bare.size} joints no armature, so {remedy}. A model that states "
                "it is closer to the real robot."
            )

    def compile(self, delay: float) -> mujoco.MjModel:
        """The model whose targets are `delay` seconds late, to the nearest physics step."""
        steps = round(delay / (step := self._spec.option.timestep))
        for servo in self._spec.actuators:
            # MuJoCo takes the last target that is at least this old. With half a step to spare,
            # the rounding of its clock cannot make that the one before.
            servo.nsample, servo.delay = steps, max(steps - 0.5, 0) * step
        try:
            return self._spec.compile()
        except ValueError as error:
            raise self._unusable(error) from None

    def _load(self, path: Path) -> mujoco.MjSpec:
        try:
            spec = mujoco.MjSpec.from_file(str(path))
            remove_placeholders(spec)
            add_named_floor(spec)
        except ValueError as error:
            raise self._unusable(error) from None
        # A clip is for a flat floor, and a maker's scene may have steps in its way.
        scenery = [
            g for g in spec.worldbody.geoms if g.type != _PLANE and g.contype | g.conaffinity
        ]
        for geom in scenery:
            geom.contype = geom.conaffinity = 0
        if scenery:
            log.info(f"The robot passes through the {len(scenery)} obstacles in {path}.")
        if not any(geom.type == _PLANE for geom in spec.geoms):
            _add_floor(spec)
            log.info(f"{path} has no floor, so a plain one is added.")
        return spec

    def _unusable(self, error: ValueError) -> InputError:
        said = " ".join(str(error).split())
        return InputError(f"{self._name}: MuJoCo cannot load it as it is: {said}")


class Robots:
    """Copies of a model, each in a world of its own. They start at rest, holding `pose`."""

    def __init__(
        self, model: mujoco.MjModel, pose: np.ndarray, count: int, threads: int = 1
    ) -> None:
        self._batch, self._step = Batch(model, count, threads), model.opt.timestep
        self._bodies = np.flatnonzero(model.body_rootid == model.jnt_bodyid[0])
        self._steps_taken = 0
        data = mujoco.MjData(model)
        data.qpos = pose
        for servo in np.flatnonzero(samples := model.actuator_history[:, 0]):
            mujoco.mj_initCtrlHistory(
                model, data, servo, None, np.full(samples[servo], pose[7 + servo])
            )
        mujoco.mj_getState(model, data, self._batch.state[0], mujoco.mjtState.mjSTATE_INTEGRATION)
        self._batch.state[:] = self._batch.state[0]
        self.qpos, self.qvel, self._ctrl, self._xpos, self._xquat = map(
            self._batch.bind, ("qpos", "qvel", "ctrl", "xpos", "xquat")
        )
        self._batch.forward(stage=_POSITIONS)

    @property
    def places(self) -> np.ndarray:
        """[N, bodies, 3]"""
        return self._xpos[:, self._bodies]

    @property
    def unstable(self) -> np.ndarray:
        """[N] MuJoCo silently resets a simulation that has blown up."""
        return self._batch.warning[:, :, 1].any(axis=1)

    def rotation(self, body: int) -> np.ndarray:
        """[N, 4] of the robot's body with this number."""
        return self._xquat[:, self._bodies[body]]

    def set_frictions(self, frictions: Sequence[float]) -> None:
        self._batch.expand("geom_friction")[:, :, 0] = np.array(frictions)[:, None]
        if self._batch.model.npair:
            self._batch.expand("pair_friction")[:, :, :2] = np.array(frictions)[:, None, None]

    def run_until(self, time: float, targets: np.ndarray, ids: np.ndarray) -> list[np.ndarray]:
        """Steps the robots `ids`. Returns their torques and speeds, as [ids, steps, joints]."""
        self._ctrl[:] = targets
        steps = round(time / self._step) - self._steps_taken
        self._steps_taken += steps
        if not steps:
            return [np.zeros((len(ids), 0, targets.shape[1]))] * 2
        records = self._batch.rollout(steps, record=_MOTOR_RECORDS, ids=ids)
        self._batch.forward(ids, _POSITIONS)
        return [records[name] for name in _MOTOR_RECORDS]


def _rebuild(character: Character) -> mujoco.MjSpec:
    spec, physics = mujoco.MjSpec.from_string(character.mjcf), character.physics
    _add_floor(spec).name = "floor"
    for key in OPTIONS:
        setattr(spec.option, key, physics["options"][key])
    for name, contact in (physics["geoms"] | {"floor": physics["floor"]}).items():
        for key in contact.keys() & CONTACT_KEYS:
            setattr(spec.geom(name), key, contact[key])
    for name in physics["paired"]:
        spec.add_pair(geomname1="floor", geomname2=name, **character.floor_contacts[name])
    return spec


def _add_floor(spec: mujoco.MjSpec) -> mujoco.MjsGeom:
    return spec.worldbody.add_geom(
        spec.default, type=_PLANE, size=[0, 0, 1], contype=1, conaffinity=1
    )
