"""Scenes whose style is judged by a discriminator."""

from typing import Any

import numpy as np

from envs.features import feature_layout, state_features
from envs.scene import CharacterScene, SceneParts, Trial
from motion import rotations
from motion.library import State


class AmpScene(CharacterScene):
    """Also describes each step, and the clips' steps, to a discriminator."""

    def __init__(self, parts: SceneParts, num_envs: int, trial: Trial | None = None) -> None:
        super().__init__(parts, num_envs, trial)
        self.has_task_reward = not self.task.follows_clip
        self._last_features = self._features(self.sim.state)

    def expert_features(self, rng: np.random.Generator, count: int) -> np.ndarray:
        clips, times = self.library.draw(rng, count)
        before, after = (self.library.states(clips, times + lead) for lead in (0, self.dt))
        # The table holds one cycle, so a step over the seam of a turning loop must be turned.
        crossed = self.library.loops[clips] & (times + self.dt >= self.library.durations[clips])
        shift = self.library.cycle_shifts[clips] * crossed[:, None]
        after = after.placed(shift, self.library.cycle_turns[clips] * crossed)
        return np.hstack([self._features(before), self._features(after)])

    def _features(self, state: State) -> np.ndarray:
        local = self.config.enable_amp_obs_local_root
        heading = rotations.heading(state.qpos[:, 3:7]) if local else None
        features = state_features(self.character, state, heading)
        if self.config.amp_obs_joints == "velocities":
            return features
        offsets = state.offsets[:, 1:]
        if heading is not None:
            offsets = rotations.turn(offsets, -heading)
        kept = features[:, : features.shape[1] - feature_layout(self.character)["joint_velocities"]]
        return np.hstack([kept, offsets.reshape(len(kept), -1)], dtype=np.float32)

    def _place(self, ids: np.ndarray, state: State) -> None:
        super()._place(ids, state)
        self._last_features[ids] = self._features(state)

    def _step_info(self) -> dict[str, Any]:
        before, self._last_features = self._last_features, self._features(self.sim.state)
        return {"features": np.hstack([before, self._last_features])}
