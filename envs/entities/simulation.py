"""Many copies of one scene, stepped together, and each entity's part of them."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from handspring.envs.entities.physics import Entities, prefix_of
from handspring.motion.characters.character import Character
from handspring.motion.clips.library import State

_WITH_VELOCITIES = mujoco.mjtStage.mjSTAGE_VEL.value
_BLOW_UP_SPEED = 1000.0


class Simulation:
    """Its entities always describe the present."""

    def __init__(
        self, entities: Entities, model: mujoco.MjModel, count: int, substeps: int, threads: int = 1
    ) -> None:
        silence_mujoco()
        self.model, self.batch = model, Batch(model, count, nthread=threads)
        self.count, self._substeps = count, substeps
        self._groups = [(np.arange(count), substeps)]
        self.characters: dict[str, CharacterEntity] = {}
        for name, spec in entities.characters.items():
            self.characters[name] = CharacterEntity(self, prefix_of(name), spec.character)
        loose = [name for name, prop in entities.props.items() if prop.mass]
        self.props = {name: Entity(self, model.body(prefix_of(name)).id) for name in loose}
        for field in ("xpos", "xipos", "cvel", "subtree_com", "sensordata"):
            self.batch.bind(field)
        self.refresh()

    def halve_steps(self, halved: int) -> None:
        """Make the first `halved` copies, and no others, split each physics step in two."""
        if not halved and self._groups[-1][1] == self._substeps:
            return
        shares = np.where(np.arange(self.count) < halved, 0.5, 1)
        self.batch.expand("opt.timestep")[:] = self.model.opt.timestep * shares
        groups = [(np.arange(halved, self.count), 1), (np.arange(halved), 2)]
        self._groups = [(ids, splits * self._substeps) for ids, splits in groups if len(ids)]

    def step(self, targets: np.ndarray) -> np.ndarray:
        """Hold every servo's `targets` for one control step. Returns which simulations blew up."""
        batch = self.batch
        batch.ctrl = targets
        for ids, substeps in self._groups:
            batch.step(ids, nstep=substeps, stage=_WITH_VELOCITIES)
        # MuJoCo resets a diverged simulation by itself, and says so only in these counters.
        blown = batch.warning[:, :, 1].any(axis=1)
        blown |= ~(np.abs(batch.qvel).max(axis=1) < _BLOW_UP_SPEED)
        if blown.any():
            batch.reset(np.flatnonzero(blown), stage=_WITH_VELOCITIES)
            batch.warning[:] = 0
        for character in self.characters.values():
            character.read()
        return blown

    def clear(self, ids: np.ndarray) -> None:
        """Leave nothing of what simulations `ids` did before. Place the characters next."""
        self.batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE.value)

    def update_constants(self, ids: np.ndarray) -> None:
        """Call after changing a mass or an inertia in the models of simulations `ids`."""
        self.batch.set_const(ids)
        self.refresh(ids)

    def refresh(self, ids: np.ndarray | None = None) -> None:
        """Call after writing to `batch`."""
        self.batch.forward(ids, stage=_WITH_VELOCITIES)
        for character in self.characters.values():
            character.read(ids)


class Entity:
    """A free body and all that hangs from it. `qpos` and `qvel` are live views of the batch."""

    def __init__(self, sim: Simulation, root: int, nq: int = 7, nv: int = 6) -> None:
        self.sim, joint = sim, sim.model.body_jntadr[root]
        first, first_dof = sim.model.jnt_qposadr[joint], sim.model.jnt_dofadr[joint]
        self.qpos_range, self.qvel_range = (
            slice(first, first + nq),
            slice(first_dof, first_dof + nv),
        )

    @property
    def qpos(self) -> np.ndarray:
        return self.sim.batch.qpos[:, self.qpos_range]

    @property
    def qvel(self) -> np.ndarray:
        return self.sim.batch.qvel[:, self.qvel_range]

    def place(self, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray | float = 0) -> None:
        self.qpos[ids], self.qvel[ids] = qpos, qvel
        self.sim.refresh(ids)

    def push(self, ids: np.ndarray, velocity: np.ndarray) -> None:
        """Add `velocity` [len(ids), 3] to the whole of it, as a blow would."""
        self.qvel[ids, :3] += velocity
        self.sim.refresh(ids)


class CharacterEntity(Entity):
    state: State
    com: np.ndarray
    body_pos: np.ndarray
    body_vel: np.ndarray
    on_floor: np.ndarray

    def __init__(self, sim: Simulation, prefix: str, character: Character) -> None:
        model, own = sim.model, character.model
        self.character = character
        self.body_ids = np.array([model.body(prefix + name).id for name in character.bodies])
        super().__init__(sim, self.body_ids[0], own.nq, own.nv)
        self.servo_ids = np.array([model.actuator(prefix + name).id for name in character.joints])
        earlier = [other.character for other in sim.characters.values()]
        ctrl, sensor = sum(c.model.nq - 7 for c in earlier), sum(len(c.bodies) for c in earlier)
        self.ctrl_range = slice(ctrl, ctrl + own.nq - 7)
        self._sensors = slice(sensor, sensor + len(character.bodies))
        self._mass_shares = model.body_mass[self.body_ids] / model.body_mass[self.body_ids].sum()
        joints = own.dof_jntid[6:] - 1
        servos, self._same_joint = self.servo_ids[joints], joints[:, None] == joints
        self._kp, self._kd = model.actuator_gainprm[servos, 0], -model.actuator_biasprm[servos, 2]
        self._servo_of = joints
        self._gain_factors = np.ones((sim.count, len(character.joints), 2))
        self.torque_limits = model.actuator_forcerange[servos, 1]
        """[nv - 6] the limit of the servo that drives each degree of freedom."""
        self.shoved = np.zeros((sim.count, 3))
        """The velocity that pushes have added since a replay, which draws them, last cleared it."""

    def push(self, ids: np.ndarray, velocity: np.ndarray) -> None:
        self.shoved[ids] += velocity
        super().push(ids, velocity)

    def scale_gains(self, ids: np.ndarray, factors: np.ndarray) -> None:
        """Set each servo's stiffness and damping to `factors` [ids, joints, 2] times its own."""
        model, batch, rows, servos = self.sim.model, self.sim.batch, ids[:, None], self.servo_ids
        gain, bias = model.actuator_gainprm[servos], model.actuator_biasprm[servos]
        batch.expand("actuator_gainprm")[rows, servos, 0] = gain[:, 0] * factors[..., 0]
        batch.expand("actuator_biasprm")[rows, servos, 1:3] = bias[:, 1:3] * factors
        self._gain_factors[ids] = factors

    def torques(self, rows: np.ndarray) -> np.ndarray:
        """[rows, nv - 6] what the servos apply now, towards the targets of the last step."""
        qpos, targets = self.state.qpos[rows], self.sim.batch.ctrl[rows, self.ctrl_range]
        error = self.character.difference(qpos, np.hstack([qpos[:, :7], targets]))
        factors = self._gain_factors[rows][:, self._servo_of]
        kp, kd = self._kp * factors[..., 0], self._kd * factors[..., 1]
        wanted = kp * error[:, 6:] - kd * self.state.qvel[rows, 6:]
        sizes = np.sqrt(wanted**2 @ self._same_joint)
        return wanted * np.minimum(self.torque_limits / np.maximum(sizes, 1e-12), 1)

    def read(self, ids: np.ndarray | None = None) -> None:
        """Makes new arrays, as terms keep the old ones. Only the rows `ids` can have changed."""
        batch, bodies = self.sim.batch, self.body_ids
        rows = slice(None) if ids is None else ids
        com, body_pos = batch.subtree_com[rows, bodies[0]].copy(), batch.xipos[rows][:, bodies]
        spatial = batch.cvel[rows][:, bodies]
        body_vel = spatial[..., 3:] + np.cross(spatial[..., :3], body_pos - com[:, None])
        qpos, qvel = self.qpos[rows].copy(), self.qvel[rows].copy()
        offsets = batch.xpos[rows][:, bodies] - qpos[:, None, :3]
        fresh = [com, body_pos, body_vel, qpos, qvel, offsets, self._mass_shares @ body_vel]
        if ids is not None:
            kept = [old.copy() for old in (self.com, self.body_pos, self.body_vel, *self.state)]
            for old, new in zip(kept, fresh, strict=True):
                old[ids] = new
            fresh = kept
        self.com, self.body_pos, self.body_vel = fresh[:3]
        self.state, self.on_floor = State(*fresh[3:]), batch.sensordata[:, self._sensors] > 0


def silence_mujoco() -> None:
    """It would warn once for every copy of an environment, and write MUJOCO_LOG.TXT."""
    config = mujoco.MjLogConfig.get()
    config.logto_console = config.logto_file = False
    config.set()
