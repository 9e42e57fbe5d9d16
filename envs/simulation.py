"""Many copies of one character, stepped together."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from handspring.motion.character import Character
from handspring.motion.library import State

_WITH_VELOCITIES = mujoco.mjtStage.mjSTAGE_VEL.value
_BLOW_UP_SPEED = 1000.0


class Simulation:
    """`state`, `com`, `body_pos`, `body_vel` and `on_floor` always describe the present.

    Args:
        halved: How many of the copies, the first ones, split each of the model's steps in two.
    """

    def __init__(
        self, character: Character, model: mujoco.MjModel, count: int, substeps: int, halved: int
    ) -> None:
        silence_mujoco()
        self.model = model
        self._character, self._bodies = character, character.body_ids
        self._mass_shares = model.body_mass[self._bodies] / model.body_mass[self._bodies].sum()
        self.batch = Batch(model, count, nthread=1)
        self._groups = [(np.arange(halved, count), substeps)] * (halved < count)
        if halved:
            self.batch.expand("opt.timestep")[:halved] /= 2
            self._groups.append((np.arange(halved), 2 * substeps))
        for field in ("xpos", "xipos", "cvel", "subtree_com", "sensordata"):
            self.batch.bind(field)
        self.refresh()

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

    def refresh(self, ids: np.ndarray | None = None) -> None:
        """Call after writing to `batch`."""
        self.batch.forward(ids, stage=_WITH_VELOCITIES)
        self._read()

    def _read(self) -> None:
        batch, bodies, own = self.batch, self._bodies, self._character.model
        self.com = batch.subtree_com[:, bodies[0]].copy()
        self.body_pos = batch.xipos[:, bodies]
        spatial = batch.cvel[:, bodies]
        self.body_vel = spatial[..., 3:] + np.cross(
            spatial[..., :3], self.body_pos - self.com[:, None]
        )
        self.on_floor = batch.sensordata > 0
        qpos = batch.qpos[:, : own.nq].copy()
        offsets = batch.xpos[:, bodies] - qpos[:, None, :3]
        com_vel = self._mass_shares @ self.body_vel
        self.state = State(qpos, batch.qvel[:, : own.nv].copy(), offsets, com_vel)


def silence_mujoco() -> None:
    """It would warn once for every copy of an environment, and write MUJOCO_LOG.TXT."""
    config = mujoco.MjLogConfig.get()
    config.logto_console = config.logto_file = False
    config.set()
