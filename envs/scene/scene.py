"""A batch of simulated characters as a Gymnasium vector environment."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from handspring.envs.protocols import Mirror, Observation, Scaling
from handspring.envs.scene.config import SceneConfig
from handspring.envs.scene.episodes import colliding_bodies, draw_time_limits, fall_bodies
from handspring.envs.scene.managers.discriminator import DifferenceFeatures, DiscriminatorFeatures
from handspring.envs.scene.managers.events import Events
from handspring.envs.scene.managers.observations import Observer
from handspring.envs.scene.managers.outcomes import Rewards, Terminations
from handspring.envs.scene.meter import EpisodeMeter
from handspring.envs.scene.physics import Ball, build_model
from handspring.envs.scene.robot_physics import own_substeps
from handspring.envs.scene.scene_file import ACTOR, CRITIC, DISCRIMINATOR, SceneEntries
from handspring.envs.scene.simulation import Simulation
from handspring.envs.scene.starts import Starts
from handspring.envs.scene.state import restore_parts, save_parts
from handspring.envs.scene.symmetry import find_mirrors
from handspring.envs.scene.view import SceneView
from handspring.envs.terms.actions import ActionMap, ActionMode
from handspring.envs.terms.clips.tracking import ReferenceClip
from handspring.envs.terms.term import Command, Marker, Term, Total
from handspring.envs.terrain.course import Course
from handspring.envs.terrain.curriculum import Curriculum
from handspring.envs.terrain.height_field import HeightField
from handspring.motion import rotations
from handspring.motion.characters.controller import Controller
from handspring.motion.characters.robot import Robot
from handspring.motion.clips.library import MotionLibrary, State

# Deviations around the clips, from which a demonstration shows the way back.
_DEMO_POSITION_NOISE, _DEMO_ANGLE_NOISE = 0.02, 0.08
_DEMO_SPEED_NOISE, _DEMO_SPIN_NOISE = 0.2, 1.0
_DEMO_LEAD_STEPS = 2


@dataclass(frozen=True)
class SceneParts:
    config: SceneConfig
    library: MotionLibrary
    controller: Controller
    entries: SceneEntries
    action_mode: ActionMode
    follows_clip: bool
    """Whether the aim is the clip itself, so that evaluation measures pose error."""
    robot: Robot | None = None
    compares: bool = False
    """Whether the discriminator sees differences from the reference, and not steps."""
    height_map: np.ndarray | None = None


@dataclass(frozen=True)
class EvalSettings:
    """How episodes run in an evaluation or a replay, as opposed to training."""

    seconds: float = 20.0
    measured: bool = True
    refine: int = 1
    """Splits each physics step in this many, and changes nothing else."""
    threads: int = 1
    """How many threads share the physics."""
    drawn: bool = False
    """Whether the model has the shapes that are only there to be seen."""
    disturbances: Collection[str] = ()
    """The names of events that otherwise happen only in training, and `noise` for the sensors'."""
    from_start: bool = False
    """Whether episodes begin in a clip's first frame, and not at a random time."""


class CharacterScene(SceneView, VectorEnv):
    """Simulates, and starts and ends episodes. Its terms say what is seen, paid and done."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    saved = (
        *("steps", "time_limit", "previous_com", "actions", "previous_actions"),
        *("start_clip", "start_time", "start_turn", "start_origin"),
    )

    def __init__(
        self, parts: SceneParts, num_envs: int, evaluation: EvalSettings | None = None
    ) -> None:
        self.parts = parts
        self.config, self.library, self.controller = parts.config, parts.library, parts.controller
        self.character, self.follows_clip = parts.library.character, parts.follows_clip
        self.num_envs, self.dt = num_envs, self.config.frame_skip / self.controller.rate
        self.testing, self._evaluation = evaluation is not None, evaluation
        self.robot, self.disturbances = parts.robot, evaluation.disturbances if evaluation else ()
        if parts.height_map is not None:
            self.terrain = HeightField(self.config, parts.height_map)
        elif self.config.has_terrain:
            self.terrain = Course(self.config, held_out=self.testing)
        self._curriculum = self.terrain and Curriculum(self.terrain, num_envs, self.testing)
        self.sim = self._build_simulation(_ball_of(parts.entries))
        self.set_first_index(0)
        self.fall_bodies = fall_bodies(self.config, self.library)
        hard_share = 0 if evaluation else self.config.hard_start_share
        by_duration = self.config.start_by_duration and not evaluation
        self._starts = Starts(self.library, hard_share, self.config.hard_start_bin, by_duration)
        self._samples, self._started_up = 0, False
        self._ended, self._failed = np.zeros((2, num_envs), dtype=bool)

        self.steps, self.start_clip = np.zeros((2, num_envs), dtype=int)
        self.start_time, self.start_turn, self.time_limit = np.zeros((3, num_envs))
        self.start_origin, self.previous_com = np.zeros((num_envs, 3)), self.sim.com.copy()
        self.actions, self.previous_actions = np.zeros((2, *self.joint_velocities.shape))
        self.targets = self.joint_angles.copy()
        self._build_terms(parts.entries)
        measured = evaluation and evaluation.measured
        self._meter = EpisodeMeter(self, evaluation.seconds) if evaluation and measured else None

        self.action_map = ActionMap(self.character, parts.action_mode, self.robot)
        residual = parts.action_mode == "residual"
        self._fixed_base = None
        if not (residual and self.clip):
            base = self.library.mean_pose() if residual else self._rest_pose()
            self._fixed_base = np.tile(base, (num_envs, 1))
        self.single_observation_space = self.observer.space()
        self.single_action_space = self.action_map.space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def _rest_pose(self) -> np.ndarray:
        pose = self.character.model.qpos0.copy()
        if self.robot:
            pose[7:] = self.robot.values("default", self.character)
        return pose

    def _build_simulation(self, ball: Ball | None) -> Simulation:
        settings = self._evaluation or EvalSettings()
        refine = settings.refine
        substeps = max(round(self.config.physics_rate / self.controller.rate), 1)
        colliding = None
        if self.robot and self.config.simplify_robot and not self.testing:
            colliding = colliding_bodies(self.library)
        elif self.robot:
            substeps = own_substeps(self.character, self.robot)
        model = build_model(
            self.character, self.controller, substeps, ball, settings.drawn, self.robot, colliding,
            self.terrain,
        )  # fmt: skip
        model.opt.timestep /= refine
        substeps *= refine * self.config.frame_skip
        return Simulation(self.character, model, self.num_envs, substeps, settings.threads)

    def _build_terms(self, entries: SceneEntries) -> None:
        self.commands, self.clip = {}, None
        for name, entry in entries["Commands"].items():
            command = self.commands[name] = entry.build(self)
            self.clip = command if isinstance(command, ReferenceClip) else self.clip
        self.events = Events(self, entries["Events"])
        self.terminations = Terminations(self, entries["Terminations"])
        self.rewards = Rewards(self, entries["Rewards"])
        self.observer = Observer(self, entries[ACTOR], entries[CRITIC])
        kind = DifferenceFeatures if self.parts.compares else DiscriminatorFeatures
        self.features = kind(self, entries[DISCRIMINATOR]) if entries[DISCRIMINATOR] else None
        self.imitable = isinstance(self.features, DiscriminatorFeatures)
        self.difference_size = getattr(self.features, "size", 0)
        self.has_task_reward = bool(self.rewards.aims)
        self.reward_bounds = self.rewards.bounds()
        sections = {
            "command": self.commands,
            "event": self.events.terms,
            "termination": self.terminations.terms,
            "reward": self.rewards.terms,
            "observation": self.observer.terms,
        }
        self._terms: dict[str, Term] = {
            f"{kind}.{name}": term for kind, part in sections.items() for name, term in part.items()
        }

    def observation_layout(self) -> dict[str, int]:
        """The name and width of each part of the actor's observation, goal aside."""
        return self.observer.actor.layout

    def observation_scaling(self) -> Scaling:
        return self.observer.actor.scaling

    def critic_scaling(self) -> Scaling | None:
        return self.observer.critic.scaling if self.observer.critic else None

    def action_scaling(self) -> Scaling:
        return self.action_map.scaling

    def mirrors(self) -> dict[str, Mirror]:
        return find_mirrors(self)

    @classmethod
    def for_evaluation(cls, parts: SceneParts, count: int) -> "CharacterScene":
        return cls(parts, count, EvalSettings(np.inf, measured=False))

    def expert_features(self, rng: np.random.Generator, count: int) -> np.ndarray:
        assert isinstance(self.features, DiscriminatorFeatures)
        return self.features.of_clips(rng, count)

    def markers(self, index: int) -> list[Marker]:
        return [marker for term in self._terms.values() for marker in term.markers(index)]

    def metrics(self) -> dict[str, np.ndarray]:
        return {key: v for term in self._terms.values() for key, v in term.metrics().items()}

    def ended_by(self, index: int) -> str | None:
        """The name of what ended this character's episode in the last step, if anything did."""
        return [*self.terminations.names, None][self.terminations.cause[index]]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        everyone = np.arange(self.num_envs)
        if seed is not None or not self._started_up:
            self.events.run("startup", everyone)
            self._started_up = True
        self._start(everyone)
        self._ended = np.zeros_like(self._ended)
        return self.observer.observe(), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.advance(actions)
        if self._ended.any():
            observation = self.restart_ended()
        return observation, reward, terminated, truncated, info

    def advance(
        self, actions: np.ndarray
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Like `step`, but a character whose episode ends is left as it is."""
        invalid = self.simulate(actions)
        out_of_time = self.steps * self.dt > self.time_limit - 1e-9
        failed, success, truncated = self.terminations.judge(invalid, out_of_time)
        reward = self.rewards.earned(unpaid=failed | invalid)
        terminated = failed | success
        ended = terminated | truncated
        self._ended, self._failed = ended, failed

        observation = self.observer.observe()
        info: dict[str, Any] = {"final_obs": observation, "_final_obs": ended}
        info |= {"success": success, "invalid": invalid}
        if self.features:
            info["features"] = self.features.step()
        if self._meter:
            info["metrics"] = self._meter.record(reward, ended, failed | invalid, success)
        return observation, self.rewards.paid(reward, ended), terminated, truncated, info

    def restart_ended(self) -> Observation:
        """Start new episodes in place of those that the last `advance` ended."""
        ended, self._ended = self._ended, np.zeros_like(self._ended)
        if ended.any():
            self._restart(ended, self._failed)
        return self.observer.observe()

    def simulate(self, actions: np.ndarray) -> np.ndarray:
        """Simulate one control step, and judge nothing. Returns which simulations blew up."""
        self.events.tick()
        self.previous_com = self.sim.com
        self.targets = self.action_map.targets(self.base_pose(), actions)
        invalid = self.sim.step(self.events.delayed(self.targets))
        self.previous_actions, self.actions = self.actions, self.action_map.normalized(actions)
        self.actions[invalid] = 0
        self.steps += 1
        for term in self._terms.values():
            term.update()
        return invalid

    def base_pose(self) -> np.ndarray:
        """[N, nq] the poses that a zero action would ask for now."""
        return self.tracked_clip().servo_pose() if self._fixed_base is None else self._fixed_base

    def demonstrate(self) -> tuple[Observation, np.ndarray]:
        everyone = np.arange(self.num_envs)
        self._start(everyone)
        state = self.sim.state
        linear = np.arange(self.character.model.nv) < 3
        offsets, rates = self.np_random.normal(size=(2, *state.qvel.shape))
        offsets *= np.where(linear, _DEMO_POSITION_NOISE, _DEMO_ANGLE_NOISE)
        rates *= np.where(linear, _DEMO_SPEED_NOISE, _DEMO_SPIN_NOISE)
        self.sim.place(everyone, self.character.displace(state.qpos, offsets), state.qvel + rates)
        self._reset_terms(everyone)
        ahead = self.library.states(self.start_clip, self.start_time + _DEMO_LEAD_STEPS * self.dt)
        return self.observer.observe(), self.action_map.actions(self.base_pose(), ahead.qpos)

    def set_samples(self, samples: int) -> None:
        self._samples = samples

    def set_first_index(self, index: int) -> None:
        share = 0 if self.testing else self.config.half_step_share
        self.sim.halve_steps(int(share * (index + self.num_envs)) - int(share * index))

    def pool(self, total: Total) -> dict[str, float]:
        self._starts.pool(total)
        self.rewards.adjust(total)
        report = self.rewards.report(total) | self.terminations.report(total)
        return report | (self._curriculum.report(total) if self._curriculum else {})

    def get_state(self) -> dict[str, Any]:
        random, physics = self.np_random.bit_generator.state, self.sim.batch.state.copy()
        return {"random": random, "physics": physics, "parts": save_parts(self._saved_parts())}

    def set_state(self, state: dict[str, Any]) -> Observation:
        self.np_random.bit_generator.state = state["random"]
        self.sim.batch.state[:] = state["physics"]
        self.sim.refresh()
        restore_parts(self._saved_parts(), state["parts"])
        self.events.restore_models()
        return self.observer.observe()

    def state_of_copies(self, sources: np.ndarray) -> dict[str, Any]:
        """The state in which each character is a copy of the one that `sources` [N] names."""
        state = self.get_state()
        for arrays in state["parts"].values():
            arrays |= {k: v[sources] for k, v in arrays.items() if v.shape[:1] == sources.shape}
        return state | {"physics": state["physics"][sources]}

    def _saved_parts(self) -> dict[str, Any]:
        parts = {"scene": self, "starts": self._starts, "rewards": self.rewards}
        parts |= {"events": self.events} if self.events.terms else {}
        parts |= {"curriculum": self._curriculum} if self._curriculum else {}
        return parts | ({"discriminator": self.features} if self.features else {}) | self._terms

    def _restart(self, ended: np.ndarray, failed: np.ndarray) -> None:
        lasted = self.steps[ended] * self.dt
        self._starts.record(self.start_clip[ended], self.start_time[ended], lasted, failed[ended])
        if self._curriculum:
            self._curriculum.record(ended, failed)
        fresh = ended.copy()
        for command in self.commands.values():
            if isinstance(command, Command):
                staying = command.restart_in_place(np.flatnonzero(failed & fresh))
                fresh[staying] = False
        self._start_clock(np.flatnonzero(ended & ~fresh))
        if fresh.any():
            self._start(np.flatnonzero(fresh))

    def _start(self, ids: np.ndarray) -> None:
        """Start the characters `ids` at a random time of a random clip."""
        clips, times = self._starts.draw(self.library, self.np_random, len(ids))
        if self._evaluation and self._evaluation.from_start:
            times = np.zeros_like(times)
        turn = self.np_random.uniform(-np.pi, np.pi, len(ids)) * self.config.enable_rand_rot_reset
        self.start_at(ids, clips, times, turn, self._draw_spots(ids))

    def start_from_beginning(self, clips: np.ndarray) -> None:
        """Start every character in the first frame of its clip [N], in the clip's own place."""
        everyone, zeros = np.arange(self.num_envs), np.zeros(self.num_envs)
        own = self.library.states(clips, zeros).qpos[:, :2]
        spots = self._draw_spots(everyone) if self.terrain else own
        self.start_at(everyone, clips, zeros, zeros, spots)

    def _draw_spots(self, ids: np.ndarray) -> np.ndarray | float:
        return self._curriculum.draw(ids, self.np_random) if self._curriculum else 0.0

    def start_at(
        self,
        ids: np.ndarray,
        clips: np.ndarray,
        times: np.ndarray,
        turn: np.ndarray,
        spots: np.ndarray | float = 0.0,
    ) -> None:
        """Begin episodes in the clips' states at `times`: turned, and over `spots` [.., 2]."""
        state = self.library.states(clips, times)
        origin = -rotations.turn(state.qpos[:, :3], turn) * [1, 1, 0]
        origin[:, :2] += spots
        self.start_clip[ids], self.start_time[ids] = clips, times
        self.start_turn[ids], self.start_origin[ids] = turn, origin
        state = state.placed(origin, turn)
        qpos = state.qpos.copy()
        qpos[:, 2] += self._lift_onto_ground(state)
        self.sim.place(ids, qpos, state.qvel)
        self.previous_com[ids] = self.sim.com[ids] - self.state.com_vel[ids] * self.dt
        if self.features:
            self.features.start(ids, state)
        self._start_clock(ids)
        self._reset_terms(ids)
        self.events.reset(ids)
        if self._meter:
            self._meter.start(ids)

    def _lift_onto_ground(self, state: State) -> np.ndarray:
        joints = state.offsets + state.qpos[:, None, :3]
        highest = self.ground_height(joints).max(axis=1)
        return np.maximum(highest, self.ground_level(state.qpos[:, :3]))

    def _reset_terms(self, ids: np.ndarray) -> None:
        for term in self._terms.values():
            term.reset(ids)

    def _start_clock(self, ids: np.ndarray) -> None:
        self.steps[ids] = self.actions[ids] = self.previous_actions[ids] = 0
        if self._evaluation is None:
            limits = draw_time_limits(self.config, self._samples, self.np_random, len(ids))
        else:
            limits = np.full(len(ids), self._evaluation.seconds)
            if self.follows_clip and not (self.clip and self.clip.endless):
                clips = self.start_clip[ids]
                remaining = self.library.durations[clips] - self.start_time[ids]
                limits = np.where(self.library.loops[clips], limits, np.minimum(limits, remaining))
        self.time_limit[ids] = limits


def _ball_of(entries: SceneEntries) -> Ball | None:
    commands: list[Any] = list(entries["Commands"].values())
    balls = [entry.maker.ball(entry.keys) for entry in commands if issubclass(entry.maker, Command)]
    return next(filter(None, balls), None)
