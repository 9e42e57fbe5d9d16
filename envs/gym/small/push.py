"""A fingertip pushes a block across a table to a goal, in MuJoCo. The reward is sparse."""

from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces
from mujoco.batch import Batch

from handspring.envs.gym.small.batched import BatchedTask, goal_observation
from handspring.envs.protocols import Observation

TOLERANCE = 0.05
_SPREAD, _CLEARANCE, _SUBSTEPS = 0.15, 0.08, 5
_MODEL = """
<mujoco>
  <option timestep="0.01" integrator="implicitfast"/>
  <default><geom friction="0.5"/></default>
  <worldbody>
    <geom name="table" type="plane" size="1 1 1"/>
    <body name="finger" pos="0 0 0.022">
      <joint name="x" type="slide" axis="1 0 0" range="-0.35 0.35"/>
      <joint name="y" type="slide" axis="0 1 0" range="-0.35 0.35"/>
      <geom type="sphere" size="0.02" mass="1"/>
    </body>
    <body name="block" pos="0 0 0.02">
      <freejoint/>
      <geom type="box" size="0.03 0.03 0.02" mass="0.3"/>
    </body>
  </worldbody>
  <actuator>
    <velocity joint="x" kv="80" forcerange="-40 40"/>
    <velocity joint="y" kv="80" forcerange="-40 40"/>
  </actuator>
</mujoco>
"""
_TOP_SPEED = 0.5


class Push(BatchedTask):
    """An action is the fingertip's velocity. The block never starts within reach of its goal."""

    horizon = 50

    def __init__(self, num_envs: int) -> None:
        self._batch = Batch(mujoco.MjModel.from_xml_string(_MODEL), num_envs, nthread=1)
        self.state = {"physics": self._batch.state, "goal": np.zeros((num_envs, 2))}
        super().__init__(num_envs, spaces.Box(-1, 1, (2,)))

    def start(self, ids: np.ndarray) -> None:
        self._batch.reset(ids)
        block = self._away_from(np.zeros((len(ids), 2)))
        self._batch.qpos[ids, 2:4], self.state["goal"][ids] = block, self._away_from(block)

    def advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self._batch.ctrl = _TOP_SPEED * actions
        self._batch.step(nstep=_SUBSTEPS)
        rewards = self.compute_reward(self._batch.qpos[:, 2:4], self.state["goal"], {})
        return rewards, np.zeros(self.num_envs, dtype=bool), rewards == 0

    def observe(self) -> Observation:
        qpos, qvel = self._batch.qpos, self._batch.qvel
        finger, block = qpos[:, :2], qpos[:, 2:4]
        # A square looks the same after each quarter turn.
        angle = 8 * np.arctan2(qpos[:, 8:9], qpos[:, 5:6])
        parts = [
            finger,
            block,
            block - finger,
            np.cos(angle),
            np.sin(angle),
            qvel[:, [0, 1, 2, 3, 7]],
        ]
        return goal_observation(np.hstack(parts), block, self.state["goal"])

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> np.ndarray:
        return (np.linalg.norm(achieved - desired, axis=-1) < TOLERANCE) - 1.0

    def _away_from(self, places: np.ndarray) -> np.ndarray:
        drawn = places.copy()
        while (close := np.linalg.norm(drawn - places, axis=1) < _CLEARANCE).any():
            drawn[close] = self.np_random.uniform(-_SPREAD, _SPREAD, (close.sum(), 2))
        return drawn
