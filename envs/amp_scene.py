"""Scenes whose style is judged by a discriminator."""

from typing import Any

import numpy as np

from handspring.envs.features import feature_layout, state_features
from handspring.envs.scene import CharacterScene, EvalSettings, SceneParts
from handspring.motion import rotations
from handspring.motion.library import State


class AmpScene(CharacterScene):
    """Also describes each step, and the clips' steps, to a discriminator."""

    def __init__(
        self, parts: SceneParts, num_envs: int, evaluation: EvalSettings | None = None
    ) -> None:
        super().__init__(parts, num_envs, evaluation)
        self.has_task_reward = not self.task.follows_clip
        self._last_features = np.tile(self._features(self.sim.state), self.config.amp_obs_gap)
        """Of the last `amp_obs_gap` states side by side, the oldest first."""

    def expert_features(self, rng: np.random.Generator, count: int) -> np.ndarray:
        clips, times = self.library.draw(rng, count)
        ends = times + (1 - self.config.amp_obs_gap) * self.dt, times + self.dt
        return np.hstack([self._features(self._clip_states(clips, end)) for end in ends])

    def _clip_states(self, clips: np.ndarray, times: np.ndarray) -> State:
        """The table holds one cycle, so the other cycles of a turning loop must be turned."""
        library = self.library
        cycles = library.loops[clips] * (times // library.durations[clips])
        shift = library.cycle_shifts[clips] * cycles[:, None]
        return library.states(clips, times).placed(shift, library.cycle_turns[clips] * cycles)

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
        features = self._features(state)
        if earlier := self.config.amp_obs_gap - 1:
            features = np.hstack([self._lead_in(ids, earlier), features])
        self._last_features[ids] = features

    def _lead_in(self, ids: np.ndarray, steps: int) -> np.ndarray:
        """An episode's past is its clip's."""
        each = np.repeat(ids, steps)
        times = self.start_time[each] + self.dt * np.tile(np.arange(-steps, 0), len(ids))
        states = self._clip_states(self.start_clip[each], times)
        states = states.placed(self.start_origin[each], self.start_turn[each])
        return self._features(states).reshape(len(ids), -1)

    def _step_info(self) -> dict[str, Any]:
        now = self._features(self.sim.state)
        before, kept = np.hsplit(self._last_features, [now.shape[1]])
        self._last_features = np.hstack([kept, now])
        return {"features": np.hstack([before, now])}
