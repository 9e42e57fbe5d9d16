"""A batch of simulated characters as a Gymnasium vector environment."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from handspring.envs.actions import ActionMap, ActionMode
from handspring.envs.config import SceneConfig
from handspring.envs.episodes import draw_time_limits, fall_bodies
from handspring.envs.features import feature_layout, state_features
from handspring.envs.frames import FrameHistory
from handspring.envs.meter import EpisodeMeter
from handspring.envs.physics import build_model
from handspring.envs.protocols import Observation, RewardBounds, Scaling
from handspring.envs.simulation import Simulation
from handspring.envs.starts import SOON, Starts
from handspring.envs.tasks.task import Task
from handspring.motion import rotations
from handspring.motion.controller import Controller
from handspring.motion.library import MotionLibrary, State

# Deviations around the clips, from which a demonstration shows the way back.
_DEMO_POSITION_NOISE, _DEMO_ANGLE_NOISE = 0.02, 0.08
_DEMO_SPEED_NOISE, _DEMO_SPIN_NOISE = 0.2, 1.0
_DEMO_LEAD_STEPS = 2


@dataclass(frozen=True)
class SceneParts:
    config: SceneConfig
    library: MotionLibrary
    controller: Controller
    task: type[Task]
    action_mode: ActionMode


@dataclass(frozen=True)
class EvalSettings:
    """How episodes run in an evaluation or a replay, as opposed to training."""

    seconds: float = 20.0
    measured: bool = True
    refine: int = 1
    """Splits each physics step in this many, and changes nothing else."""


class CharacterScene(VectorEnv):
    """Simulates, starts and ends episodes. Its `Task` gives the goal and the reward."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(
        self, parts: SceneParts, num_envs: int, evaluation: EvalSettings | None = None
    ) -> None:
        self.config, self.library, self.controller = parts.config, parts.library, parts.controller
        self.character = parts.library.character
        self.num_envs, self.dt = num_envs, self.config.frame_skip / self.controller.rate
        self.reward_bounds = RewardBounds(high=float(self.config.reward_delay))
        self.testing, self._evaluation = evaluation is not None, evaluation
        refine = evaluation.refine if evaluation else 1
        substeps = max(round(self.config.physics_rate / self.controller.rate), 1)
        model = build_model(self.character, self.controller, substeps, parts.task.ball(self.config))
        model.opt.timestep /= refine
        substeps *= refine * self.config.frame_skip
        halved = 0 if evaluation else int(self.config.half_step_share * num_envs)
        self.sim = Simulation(self.character, model, num_envs, substeps, halved)
        self._starts = Starts(self.library, 0 if evaluation else self.config.hard_start_share)
        self._fall_bodies = fall_bodies(self.config, self.library)
        self._samples = 0

        self.steps = np.zeros(num_envs, dtype=int)
        """Control steps so far in each episode."""
        self.start_clip = np.zeros(num_envs, dtype=int)
        self.start_time, self.start_turn, self._time_limit = np.zeros((3, num_envs))
        self.start_origin = np.zeros((num_envs, 3))
        self.previous_com = self.sim.com
        """[N, 3] the centre of mass before the last step."""
        self.task = parts.task(self)
        self._history = FrameHistory(self.config, num_envs, sum(self._frame_layout().values()))
        self._meter = (
            EpisodeMeter(self, evaluation.seconds) if evaluation and evaluation.measured else None
        )

        self._residual = parts.action_mode == "residual"
        self.action_map = ActionMap(self.character, parts.action_mode)
        base = self.library.mean_pose() if self._residual else self.character.model.qpos0
        self._fixed_base = np.tile(base, (num_envs, 1))
        self._declare_spaces()

    def _declare_spaces(self) -> None:
        def vector(size: int) -> spaces.Box:
            return spaces.Box(-np.inf, np.inf, (size,))

        observed: spaces.Space = vector(sum(self.observation_layout().values()))
        if self.task.goal_size:
            observed = spaces.Dict(observation=observed, desired_goal=vector(self.task.goal_size))
        self.single_observation_space = observed
        self.single_action_space = self.action_map.space
        self.observation_space = batch_space(observed, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def observation_layout(self) -> dict[str, int]:
        """The name and width of each part of the observation, goal aside."""
        return self._history.layout() | self._frame_layout()

    def _frame_layout(self) -> dict[str, int]:
        position = {"root_position": 2} if self.controller.world_root_pos else {}
        return feature_layout(self.character) | position | self.task.layout()

    def observation_scaling(self) -> Scaling:
        own = sum(self._frame_layout().values()) - sum(self.task.layout().values())
        return self._history.scaling(Scaling.join(Scaling.unit(own), self.task.scaling()))

    def critic_scaling(self) -> Scaling | None:
        return None

    def action_scaling(self) -> Scaling:
        return self.action_map.scaling

    @property
    def root_pos(self) -> np.ndarray:
        return self.sim.state.qpos[:, :3]

    @property
    def heading(self) -> np.ndarray:
        return rotations.heading(self.sim.state.qpos[:, 3:7])

    @property
    def velocity(self) -> np.ndarray:
        """[N, 3] of the centre of mass, averaged over the last step."""
        return (self.sim.com - self.previous_com) / self.dt

    @property
    def fallen(self) -> np.ndarray:
        return self.sim.on_floor[:, self._fall_bodies].any(axis=1)

    def position_of(self, body: str) -> np.ndarray:
        """[N, 3] the centre of the body of this name."""
        return self.sim.body_pos[:, self.character.find_bodies([body], "scene")[0]]

    def to_heading_frame(self, vectors: np.ndarray) -> np.ndarray:
        """World vectors [N, ..., 2 or 3] as each character sees them: X ahead, Y left."""
        return rotations.turn(vectors, -self.heading)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._start(np.arange(self.num_envs))
        return self._observe(), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        task = self.task
        self.previous_com = self.sim.com
        invalid = self.sim.step(self.action_map.targets(self.base_pose(), actions))
        self.steps += 1
        self._history.advance()
        task.update()
        failed = task.failed() & ~invalid
        success = task.succeeded() & ~failed & ~invalid
        reward = np.where(failed | invalid, 0.0, task.reward())
        terminated = failed | success
        truncated = ((self.steps * self.dt > self._time_limit - 1e-9) | invalid) & ~terminated
        ended = terminated | truncated

        observation = self._observe()
        info: dict[str, Any] = {"final_obs": observation, "_final_obs": ended}
        info |= {"success": success, "invalid": invalid} | self._step_info()
        if self._meter:
            info["metrics"] = self._meter.record(reward, ended, failed | invalid, success)
        reward = self._history.paid(reward, self.steps, ended)
        if ended.any():
            observation = self._restart(ended, failed)
        return observation, reward, terminated, truncated, info

    def base_pose(self) -> np.ndarray:
        """[N, nq] the poses that a zero action would ask for now."""
        reference = self.task.reference_target() if self._residual else None
        return self._fixed_base if reference is None else reference

    def demonstrate(self) -> tuple[Observation, np.ndarray]:
        everyone = np.arange(self.num_envs)
        self._start(everyone)
        state = self.sim.state
        linear = np.arange(self.character.model.nv) < 3
        offsets, rates = self.np_random.normal(size=(2, *state.qvel.shape))
        offsets *= np.where(linear, _DEMO_POSITION_NOISE, _DEMO_ANGLE_NOISE)
        rates *= np.where(linear, _DEMO_SPEED_NOISE, _DEMO_SPIN_NOISE)
        self.sim.place(everyone, self.character.displace(state.qpos, offsets), state.qvel + rates)
        self.task.reset(everyone)
        ahead = self.library.states(self.start_clip, self.start_time + _DEMO_LEAD_STEPS * self.dt)
        return self._observe(), self.action_map.actions(self.base_pose(), ahead.qpos)

    def set_samples(self, samples: int) -> None:
        self._samples = samples

    def get_state(self) -> dict[str, Any]:
        arrays = {part: _arrays_of(owner) for part, owner in self._stateful_parts().items()}
        random, physics = self.np_random.bit_generator.state, self.sim.batch.state.copy()
        return arrays | {"random": random, "physics": physics}

    def set_state(self, state: dict[str, Any]) -> Observation:
        self.np_random.bit_generator.state = state["random"]
        self.sim.batch.state[:] = state["physics"]
        self.sim.refresh()
        for part, owner in self._stateful_parts().items():
            for name in _arrays_of(owner):
                setattr(owner, name, state[part][name].copy())
        return self._observe()

    def _stateful_parts(self) -> dict[str, object]:
        parts = {"scene": self, "task": self.task, "history": self._history}
        return parts | ({"starts": self._starts} if self.config.hard_start_share else {})

    def _restart(self, ended: np.ndarray, failed: np.ndarray) -> Observation:
        failed_soon = failed & (self.steps * self.dt < SOON)
        self._starts.record(self.start_clip[ended], self.start_time[ended], failed_soon[ended])
        fresh, staying = ended.copy(), self.task.restart_in_place(np.flatnonzero(failed))
        fresh[staying] = False
        self._start_clock(staying)
        if fresh.any():
            self._start(np.flatnonzero(fresh))
        return self._observe()

    def _start(self, ids: np.ndarray) -> None:
        """Put characters `ids` at the origin, at a random time of a random clip."""
        rng = self.np_random
        clips, times = self._starts.draw(self.library, rng, len(ids))
        state = self.library.states(clips, times)
        turn = rng.uniform(-np.pi, np.pi, len(ids)) * self.config.enable_rand_rot_reset
        origin = -rotations.turn(state.qpos[:, :3], turn) * [1, 1, 0]
        self.start_clip[ids], self.start_time[ids] = clips, times
        self.start_turn[ids], self.start_origin[ids] = turn, origin
        self._place(ids, state.placed(origin, turn))
        self._start_clock(ids)
        self.task.reset(ids)
        if self._meter:
            self._meter.start(ids)

    def _place(self, ids: np.ndarray, state: State) -> None:
        self.sim.place(ids, state.qpos, state.qvel)

    def _start_clock(self, ids: np.ndarray) -> None:
        self.steps[ids] = 0
        if self._evaluation is None:
            limits = draw_time_limits(self.config, self._samples, self.np_random, len(ids))
        else:
            limits = np.full(len(ids), self._evaluation.seconds)
            if self.task.follows_clip:
                clips = self.start_clip[ids]
                remaining = self.library.durations[clips] - self.start_time[ids]
                limits = np.where(self.library.loops[clips], limits, np.minimum(limits, remaining))
        self._time_limit[ids] = limits

    def _observe(self) -> Observation:
        heading = None if self.controller.world_root_rot else self.heading
        parts = [state_features(self.character, self.sim.state, heading)]
        if self.controller.world_root_pos:
            parts.append(self.root_pos[:, :2])
        frame = np.concatenate([*parts, *self.task.observe()], axis=1, dtype=np.float32)
        observation = self._history.stacked(frame, self.steps)
        if not self.task.goal_size:
            return observation
        return {"observation": observation, "desired_goal": self.task.goal().astype(np.float32)}

    def _step_info(self) -> dict[str, Any]:
        return {}


def _arrays_of(owner: object) -> dict[str, np.ndarray]:
    return {name: v.copy() for name, v in vars(owner).items() if isinstance(v, np.ndarray)}
