"""Many copies of one character, stepped together."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from handspring.motion.characters.character import Character
from handspring.motion.clips.library import State

_WITH_VELOCITIES = mujoco.mjtStage.mjSTAGE_VEL.value
_BLOW_UP_SPEED = 1000.0


class Simulation:
    """`state`, `com`, `body_pos`, `body_vel` and `on_floor` always describe the present."""

    state: State
    com: np.ndarray
    body_pos: np.ndarray
    body_vel: np.ndarray

    def __init__(
        self, character: Character, model: mujoco.MjModel, count: int, substeps: int, threads: int
    ) -> None:
        silence_mujoco()
        self.model = model
        self._character, self._bodies = character, character.body_ids
        self._mass_shares = model.body_mass[self._bodies] / model.body_mass[self._bodies].sum()
        self.batch = Batch(model, count, nthread=threads)
        self._count, self._substeps = count, substeps
        self._groups = [(np.arange(count), substeps)]
        joints = character.model.dof_jntid[6:] - 1
        self._same_joint = joints[:, None] == joints
        self._kp, self._kd = model.actuator_gainprm[joints, 0], -model.actuator_biasprm[joints, 2]
        self.torque_limits = model.actuator_forcerange[joints, 1]
        """[nv - 6] the limit of the servo that drives each degree of freedom."""
        for field in ("xpos", "xipos", "cvel", "subtree_com", "sensordata"):
            self.batch.bind(field)
        self.refresh()

    def halve_steps(self, halved: int) -> None:
        """Make the first `halved` copies, and no others, split each physics step in two."""
        if not halved and self._groups[-1][1] == self._substeps:
            return
        shares = np.where(np.arange(self._count) < halved, 0.5, 1)
        self.batch.expand("opt.timestep")[:] = self.model.opt.timestep * shares
        groups = [(np.arange(halved, self._count), 1), (np.arange(halved), 2)]
        self._groups = [(ids, splits * self._substeps) for ids, splits in groups if len(ids)]

    def torques(self, rows: np.ndarray) -> np.ndarray:
        """[rows, nv - 6] what the servos apply now, towards the targets of the last step."""
        qpos = self.state.qpos[rows]
        error = self._character.difference(qpos, np.hstack([qpos[:, :7], self.batch.ctrl[rows]]))
        wanted = self._kp * error[:, 6:] - self._kd * self.state.qvel[rows, 6:]
        sizes = np.sqrt(wanted**2 @ self._same_joint)
        return wanted * np.minimum(self.torque_limits / np.maximum(sizes, 1e-12), 1)

    def step(self, targets: np.ndarray) -> np.ndarray:
        """Hold servo `targets` for one control step. Returns which simulations blew up."""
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
        self._read()
        return blown

    def place(self, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> None:
        """Start simulations `ids` afresh, with nothing left of what they did before."""
        self.batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        self.batch.qpos[ids, : qpos.shape[1]] = qpos
        self.batch.qvel[ids, : qvel.shape[1]] = qvel
        self.refresh(ids)

    def shove(self, ids: np.ndarray, velocity: np.ndarray) -> None:
        """Add `velocity` [len(ids), 3] to the whole character, as a blow would."""
        self.batch.qvel[ids, :3] += velocity
        self.refresh(ids)

    def update_constants(self, ids: np.ndarray) -> None:
        """Call after changing a mass or an inertia in the models of simulations `ids`."""
        self.batch.set_const(ids)
        self.refresh(ids)

    def refresh(self, ids: np.ndarray | None = None) -> None:
        """Call after writing to `batch`."""
        self.batch.forward(ids, stage=_WITH_VELOCITIES)
        self._read(ids)

    def _read(self, ids: np.ndarray | None = None) -> None:
        """Makes new arrays, as terms keep the old ones. Only the rows `ids` can have changed."""
        batch, bodies, own = self.batch, self._bodies, self._character.model
        rows = slice(None) if ids is None else ids
        com, body_pos = batch.subtree_com[rows, bodies[0]].copy(), batch.xipos[rows][:, bodies]
        spatial = batch.cvel[rows][:, bodies]
        body_vel = spatial[..., 3:] + np.cross(spatial[..., :3], body_pos - com[:, None])
        qpos, qvel = batch.qpos[rows, : own.nq].copy(), batch.qvel[rows, : own.nv].copy()
        offsets = batch.xpos[rows][:, bodies] - qpos[:, None, :3]
        fresh = [com, body_pos, body_vel, qpos, qvel, offsets, self._mass_shares @ body_vel]
        if ids is not None:
            kept = [old.copy() for old in (self.com, self.body_pos, self.body_vel, *self.state)]
            for old, new in zip(kept, fresh, strict=True):
                old[ids] = new
            fresh = kept
        self.com, self.body_pos, self.body_vel = fresh[:3]
        self.state, self.on_floor = State(*fresh[3:]), batch.sensordata > 0


def silence_mujoco() -> None:
    """It would warn once for every copy of an environment, and write MUJOCO_LOG.TXT."""
    config = mujoco.MjLogConfig.get()
    config.logto_console = config.logto_file = False
    config.set()
