"""A batch of simulated characters as a Gymnasium vector environment."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from handspring.envs.entities.physics import MAIN, Entities, build_model
from handspring.envs.entities.simulation import Simulation
from handspring.envs.entities.vector.simulation import VectorSimulation, obstacle
from handspring.envs.protocols import Mirror, Observation, Rules, Scaling
from handspring.envs.scene.config import SceneConfig
from handspring.envs.scene.demonstrating import demonstrate_clips, demonstrate_guide
from handspring.envs.scene.episodes import draw_time_limits, fall_bodies
from handspring.envs.scene.learned import FLAGS, Learned, Role
from handspring.envs.scene.managers.actions import Actions
from handspring.envs.scene.managers.discriminator import DifferenceFeatures, DiscriminatorFeatures
from handspring.envs.scene.managers.events import Events
from handspring.envs.scene.managers.observations import Observer
from handspring.envs.scene.managers.outcomes import Rewards, Terminations
from handspring.envs.scene.meter import EpisodeMeter
from handspring.envs.scene.scene_file import ACTOR, CRITIC, DISCRIMINATOR, SceneEntries
from handspring.envs.scene.spec import SceneSpec
from handspring.envs.scene.starts import Starts
from handspring.envs.scene.state import copy_rows, restore_parts, save_parts
from handspring.envs.scene.symmetry import find_mirrors
from handspring.envs.scene.view import MissingPart, PartnerView, SceneView
from handspring.envs.terms.clips.tracking import ReferenceClip
from handspring.envs.terms.skills import Teacher
from handspring.envs.terms.term import Command, Marker, Term, Total
from handspring.envs.terrain.curriculum import Curriculum
from handspring.motion import rotations


@dataclass(frozen=True)
class EvalSettings:
    """How episodes run in an evaluation or a replay, as opposed to training."""

    seconds: float = 20.0
    measured: bool = True
    compared: bool = True
    """Whether the measures include those against the clip, which take as long as the physics."""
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
    saved = ("steps", "time_limit", *SceneView.saved)
    needs_mujoco: str | None = None
    """What kept the scene from the `vector_physics` that it asked for."""
    _left_vector_physics = False

    def __init__(
        self, spec: SceneSpec, num_envs: int, evaluation: EvalSettings | None = None
    ) -> None:
        self.scene_spec, self.entries = spec, spec.entries()
        self.config, self.follows_clip = spec.config, spec.follows_clip
        self.num_envs = num_envs
        self.dt = self.config.frame_skip / spec.entities.main.actuators.rate
        self.testing, self._evaluation = evaluation is not None, evaluation
        self.disturbances = evaluation.disturbances if evaluation else ()
        self.steps, self.time_limit = np.zeros(num_envs, dtype=int), np.zeros(num_envs)
        self.views, self.commands = {}, {}
        self._build_entities(spec.entities, evaluation or EvalSettings())
        self._curriculum = self.terrain and Curriculum(self.terrain, num_envs, self.testing)
        self.set_first_index(0)

        hard_share = 0 if evaluation else self.config.hard_start_share
        by_duration = self.config.start_by_duration and not evaluation
        bins, window = self.config.hard_start_bin, self.config.hard_start_window
        spare = self.config.spare_hopeless_starts
        self._starts = Starts(self.library, hard_share, bins, by_duration, window, spare)
        self._samples, self._started_up = 0, False
        self._ended, self._failed = np.zeros((2, num_envs), dtype=bool)
        self._build_terms(self.entries)
        measured = evaluation and evaluation.measured
        self._meter = EpisodeMeter(self, evaluation) if evaluation and measured else None

        self.single_observation_space = self.observer.space()
        self.single_action_space = self.acting.space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def _build_entities(self, entities: Entities, settings: EvalSettings) -> None:
        props = dict(entities.props)
        for entry in self.entries["Commands"].values():
            if isinstance(entry.maker, type) and issubclass(entry.maker, Command):
                props = entry.maker.props(entry.keys) | props
        ground = replace(entities.ground, held_out=self.testing)
        entities, self.terrain = replace(entities, props=props, ground=ground), ground.terrain
        simplified = self.config.simplify_robot and not self.testing
        substeps = entities.main.substeps(self.config.physics_rate, simplified)
        model = build_model(entities, substeps, settings.drawn, simplified)
        model.opt.timestep /= settings.refine
        substeps *= settings.refine * self.config.frame_skip
        kind = Simulation
        if simplified and self.config.vector_physics:
            self.needs_mujoco = obstacle(entities, model)
            kind = Simulation if self.needs_mujoco else VectorSimulation
        self.sim = kind(entities, model, self.num_envs, substeps, settings.threads)
        for name, own in entities.characters.items():
            # The flags that name bodies and clips are the main character's.
            view = self if name == MAIN else PartnerView(self)
            keys = self.config if name == MAIN else SceneConfig.model_validate({})
            view.take_part(name, own, fall_bodies(keys, own.library))

    def leave_vector_physics(self) -> bool:
        """Go on in MuJoCo, from the same states. Returns whether the physics has changed."""
        if not isinstance(old := self.sim, VectorSimulation):
            return False
        self.sim, self._left_vector_physics = old.in_mujoco(), True
        self.entity = self.sim.characters[MAIN]
        self.set_first_index(self._first_index)
        self.events.restore_models()
        return True

    def _build_commands(self, entries: SceneEntries) -> None:
        waiting, deferred = list(entries["Commands"].items()), set()
        while waiting:
            name, entry = waiting.pop(0)
            try:
                command = self.commands[name] = entry.build(self)
            except MissingPart:
                # JSON's keys have no order, so what it needs may be listed after it.
                if name in deferred:
                    raise
                deferred.add(name)
                waiting.append((name, entry))
                continue
            if isinstance(command, ReferenceClip):
                command.scene.clip = command

    def _build_terms(self, entries: SceneEntries) -> None:
        self._build_commands(entries)
        self.acting = Actions(self, entries["Actions"])
        self.events = Events(self, entries["Events"])
        self.terminations = Terminations(self, entries["Terminations"])
        self.rewards = Rewards(self, entries["Rewards"])
        self.observer = Observer(self, entries[ACTOR], entries[CRITIC])
        observed, learned = self.scene_spec.terms[ACTOR], self.scene_spec.learned
        self._columns = {
            role: own.columns(observed, self.observer.actor.spans, FLAGS[role])
            for role, own in learned.items()
        }
        pupil = self.acting.chains[0].terms[0][1]
        self.rules = Rules(expert_action=Teacher(self, pupil) if "teacher" in learned else None)
        kind = DifferenceFeatures if self.scene_spec.compares else DiscriminatorFeatures
        self.features = kind(self, entries[DISCRIMINATOR]) if entries[DISCRIMINATOR] else None
        self.imitable = isinstance(self.features, DiscriminatorFeatures)
        self.difference_size = getattr(self.features, "size", 0)
        self.has_task_reward = bool(self.rewards.aims)
        self.reward_bounds = self.rewards.bounds()
        sections = {
            "command": self.commands,
            "action": self.acting.terms,
            "event": self.events.terms,
            "termination": self.terminations.terms,
            "reward": self.rewards.terms,
            "observation": self.observer.terms,
        }
        self._terms: dict[str, Term] = {
            f"{kind}.{name}": term for kind, part in sections.items() for name, term in part.items()
        }

    def learned(self, role: Role) -> Learned:
        if role not in self.scene_spec.learned:
            raise MissingPart(f"it needs --{FLAGS[role]}")
        return self.scene_spec.learned[role]

    def columns_of(self, role: Role) -> np.ndarray:
        return self._columns[role]

    def seen_by(self, role: Role) -> np.ndarray:
        return self.observer.latest[:, self._columns[role]]

    def observation_layout(self) -> dict[str, int]:
        """The name and width of each part of the actor's observation, goal aside."""
        return self.observer.actor.layout

    def observation_scaling(self) -> Scaling:
        return self.observer.actor.scaling

    def critic_scaling(self) -> Scaling | None:
        return self.observer.critic.scaling if self.observer.critic else None

    def action_scaling(self) -> Scaling:
        return self.acting.scaling

    def mirrors(self) -> dict[str, Mirror]:
        return find_mirrors(self)

    def trial(self, spec: SceneSpec, count: int) -> "CharacterScene":
        return CharacterScene(spec, count, EvalSettings(np.inf, measured=False))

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
        reward = self.rewards.earned(unpaid=self.terminations.failing | invalid)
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
        self.events.tick(self.terminations.on_beat)
        self.terminations.tick()
        self.acting.aim(actions)
        views = self.views.values()
        for view in views:
            view.previous_com = view.entity.com
        parts = [self.events.delayed(view) for view in views]
        steps = max((part.shape[:-2] for part in parts), key=len)
        parts = [np.broadcast_to(part, steps + part.shape[-2:]) for part in parts]
        invalid = self.sim.step(np.concatenate(parts, axis=-1))
        for view in views:
            view.actions[invalid] = 0
        self.steps += 1
        for term in self._terms.values():
            term.update()
        return invalid

    def demonstrate(self) -> tuple[Observation, np.ndarray]:
        if guide := self.scene_spec.guide:
            actions = demonstrate_guide(self, guide)
        else:
            self._start(np.arange(self.num_envs))
            actions = demonstrate_clips(self)
        return self.observer.observe(), actions

    def steady_actions(self) -> np.ndarray:
        actions = []
        for view, _, terms in self.acting.chains:
            poses = np.hstack([view.state.qpos[:, :7], view.targets])
            if view.clip:
                poses = view.character.displace(poses, view.reference.qvel * self.dt)
            actions.append(terms[0][1].towards(poses))
        return np.hstack(actions)

    def set_samples(self, samples: int) -> None:
        self._samples = samples

    def set_first_index(self, index: int) -> None:
        self._first_index, share = index, 0 if self.testing else self.config.half_step_share
        self.sim.halve_steps(int(share * (index + self.num_envs)) - int(share * index))

    def pool(self, total: Total) -> dict[str, float]:
        self._starts.pool(total)
        self.rewards.adjust(total)
        report = self.rewards.report(total) | self.terminations.report(total)
        return report | (self._curriculum.report(total) if self._curriculum else {})

    def get_state(self) -> dict[str, Any]:
        random, physics = self.np_random.bit_generator.state, self.sim.batch.state.copy()
        state = {"random": random, "physics": physics, "parts": save_parts(self._saved_parts())}
        return state | ({"left_vector_physics": True} if self._left_vector_physics else {})

    def set_state(self, state: dict[str, Any]) -> Observation:
        if state.get("left_vector_physics"):
            self.leave_vector_physics()
        self.np_random.bit_generator.state = state["random"]
        self.sim.batch.state[:] = state["physics"]
        self.sim.refresh()
        restore_parts(self._saved_parts(), state["parts"])
        self.events.restore_models()
        return self.observer.observe()

    def state_of_copies(self, sources: np.ndarray) -> dict[str, Any]:
        """The state in which each character is a copy of the one that `sources` [N] names."""
        state = self.get_state()
        copy_rows(self._saved_parts(), state["parts"], sources)
        return state | {"physics": state["physics"][sources]}

    def _saved_parts(self) -> dict[str, Any]:
        parts: dict[str, Any] = {"scene": self, "starts": self._starts, "rewards": self.rewards}
        parts |= {f"entity.{name}": view for name, view in self.views.items() if name != MAIN}
        parts |= {"terminations": self.terminations}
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
        self.sim.clear(ids)
        for prop in self.sim.props.values() if self.terrain else ():
            prop.qpos[ids, :2] += spots
            prop.qpos[ids, 2] += self.ground_height(prop.qpos[ids, :2])
        for view in list(self.views.values())[1:]:
            # At the same time in a clip of its own, so that the two parts of a duet stay in step.
            own = view.library.draw(self.np_random, len(ids))[0]
            durations = view.library.durations[own]
            at = np.where(view.library.loops[own], times % durations, np.minimum(times, durations))
            apart = rotations.turn(np.tile(view.own.position, (len(ids), 1)), turn)
            view.begin(ids, own, at, turn, spots + apart)
        state = self.begin(ids, clips, times, turn, spots)
        if self.features:
            self.features.start(ids, state)
        self._start_clock(ids)
        self.reset_terms(ids)
        self.events.reset(ids)
        if self._meter:
            self._meter.start(ids)

    def reset_terms(self, ids: np.ndarray) -> None:
        for term in self._terms.values():
            term.reset(ids)

    def _start_clock(self, ids: np.ndarray) -> None:
        self.steps[ids] = 0
        self.terminations.forget(ids)
        for view in self.views.values():
            view.actions[ids] = view.previous_actions[ids] = 0
        if self._evaluation is None:
            limits = draw_time_limits(self.config, self._samples, self.np_random, len(ids))
        else:
            limits = np.full(len(ids), self._evaluation.seconds)
            if self.follows_clip and not (self.clip and self.clip.endless):
                clips = self.start_clip[ids]
                remaining = self.library.durations[clips] - self.start_time[ids]
                limits = np.where(self.library.loops[clips], limits, np.minimum(limits, remaining))
        self.time_limit[ids] = limits
