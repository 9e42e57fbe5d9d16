"""Searches a policy's own rollouts for one that follows a clip well.

Many copies of the simulation run side by side, each with its own noise on the policy's actions.
Every few steps they are ranked by what they have earned plus what the critic expects, and all are
replaced by copies of the best. The ancestors of the last winner form one unbroken trajectory: no
state is ever edited, and no force is added.
"""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from handspring.agents.policy import critic_value, policy_from_state
from handspring.base.progress import progress
from handspring.envs.scene.scene import CharacterScene
from handspring.motion import rotations
from handspring.motion.measures.quality import LOST_DISTANCE
from handspring.motion.measures.soles import TOUCHING, Sole


@dataclass(frozen=True)
class SearchSettings:
    copies: int = 160
    survivors: int = 20
    steps_per_round: int = 2
    noise: float = 0.1
    """The largest deviation of the noise, in normalised action units. Each copy gets a share."""
    noise_memory: float = 0.7
    """The correlation of the noise from one step to the next, which keeps the motion smooth."""
    jitter_cost: float = 0.01
    """For each m/s² of the joints' mean acceleration, in units of reward."""
    drift_cost: float = 1.0
    """For each metre of world error. The reward itself is almost flat far from the reference."""
    slide_cost: float = 6.0
    """For each m/s at which a hand or a foot slides along the floor."""
    retries: tuple[float, ...] = (1.0, 2.0, 3.0)
    """How many seconds to go back at each new attempt, after every copy has been lost."""


POLICY_ALONE = SearchSettings(copies=1, retries=())


class _Stretch(NamedTuple):
    """One round of one copy. A stretch with no living descendant is freed."""

    before: "_Stretch | None"
    states: np.ndarray


@dataclass(frozen=True)
class _Population:
    """The state of the search between two rounds, to which it can go back."""

    step: int
    scene: dict[str, Any]
    carried: dict[str, np.ndarray]
    policy: dict[str, np.ndarray]
    lines: list[_Stretch]
    """Each copy's history. The best is first."""
    is_lost: bool


class Search:
    def __init__(
        self, scene: CharacterScene, agent: dict[str, Any], settings: SearchSettings, seed: int
    ) -> None:
        """`scene` has `settings.copies` characters, all in one state."""
        self._scene, self._agent, self._settings = scene, agent, settings
        self._policy, self._rng = policy_from_state(agent), np.random.default_rng(seed)
        count, self._survivors = scene.num_envs, min(settings.survivors, scene.num_envs)
        # Each survivor's first copy gets no new noise, and its later ones get more and more.
        self._noise_shares = np.linspace(0, 1, -(-count // self._survivors)).repeat(self._survivors)
        self._noise_shares = self._noise_shares[:count, None]
        model, ends = scene.character.model, scene.character.body_ids[scene.character.end_indices]
        self._ends = ends[model.body_geomnum[ends] > 0]
        self._soles = [Sole(model, body) for body in self._ends]
        scene.sim.batch.bind("xquat")
        scene.sim.refresh()

    def run(self, steps: int) -> np.ndarray:
        """[steps + 1, size] rows of `Batch.state`. Each holds the servo targets that led to it."""
        settings, population = self._settings, self._begin()
        per_second = 1 / (self._scene.dt * settings.steps_per_round)
        recent = deque(
            [population], maxlen=round(max(settings.retries, default=0) * per_second) + 1
        )
        attempts, trouble = 0, 0
        with progress(None, "Simulating", steps) as bar:
            while population.step < steps:
                was_lost = population.is_lost
                population = self._round(population, steps, boldness=1 + 0.5 * attempts)
                if population.is_lost and not was_lost and attempts < len(settings.retries):
                    for _ in range(
                        min(round(settings.retries[attempts] * per_second), len(recent) - 1)
                    ):
                        recent.pop()
                    attempts, trouble = attempts + 1, max(trouble, population.step)
                    population = recent[-1]
                    continue
                if population.step > trouble + 1 / self._scene.dt and not population.is_lost:
                    attempts = 0
                recent.append(population)
                bar.update(max(population.step - bar.n, 0))
        return _states_of(population.lines[0])

    def _begin(self) -> _Population:
        scene, count = self._scene, self._scene.num_envs
        joints, start = self._joints(), _Stretch(None, scene.sim.batch.state[:1].copy())
        carried = {
            "score": np.zeros(count),
            "noise": np.zeros_like(scene.actions),
            "joints": joints,
            "moves": np.zeros_like(joints) + scene.state.com_vel[:, None] * scene.dt,
        }
        memory = self._policy.initial_state(count)
        return _Population(0, scene.get_state(), carried, memory, [start] * count, False)

    def _round(self, start: _Population, last_step: int, boldness: float) -> _Population:
        scene, settings, clip = self._scene, self._settings, self._scene.tracked_clip()
        observation, memory, carried = (
            scene.set_state(start.scene),
            start.policy,
            dict(start.carried),
        )
        deviation = settings.noise * boldness * np.sqrt(1 - settings.noise_memory**2)
        lost, states = np.zeros(scene.num_envs, dtype=bool), []
        for _ in range(min(settings.steps_per_round, last_step - start.step)):
            fresh = deviation * self._noise_shares * self._rng.standard_normal(scene.actions.shape)
            carried["noise"] = settings.noise_memory * carried["noise"] + fresh
            actions, memory = self._policy.step(observation, memory)
            ends_before = self._end_places()
            blown_up = scene.simulate(actions + carried["noise"] * scene.action_scaling().scale)
            observation, joints = scene.observer.observe(), self._joints()
            moves = joints - carried["joints"]
            jitter = rotations.length(moves - carried["moves"]).mean(axis=1) / scene.dt**2
            costs = settings.jitter_cost * jitter + settings.drift_cost * clip.world_error()
            costs += settings.slide_cost * self._slide(ends_before) / scene.dt
            gain = np.where(blown_up, -np.inf, scene.rewards.earned(blown_up) - costs)
            carried |= {"score": carried["score"] + gain, "joints": joints, "moves": moves}
            lost |= clip.world_error() > LOST_DISTANCE
            states.append(scene.sim.batch.state.copy())

        step, values = start.step + len(states), critic_value(self._agent, observation)
        promise = carried["score"] + (0 if values is None or step == last_step else values)
        best = np.lexsort((-promise, lost, np.isinf(promise)))[: self._survivors]
        best = best[
            (lost[best] == lost[best[0]]) & (np.isinf(promise[best]) == np.isinf(promise[best[0]]))
        ]
        lines = [_Stretch(start.lines[i], np.array([rows[i] for rows in states])) for i in best]
        order = np.arange(scene.num_envs) % self._survivors % len(best)
        parents = best[order]
        return _Population(
            step,
            scene.state_of_copies(parents),
            {name: rows[parents] for name, rows in carried.items()},
            {name: rows[parents] for name, rows in memory.items()},
            [lines[index] for index in order],
            bool(lost[best[0]]),
        )

    def _end_places(self) -> np.ndarray:
        batch = self._scene.sim.batch
        return np.concatenate([batch.xpos[:, self._ends], batch.xquat[:, self._ends]], axis=-1)

    def _slide(self, before: np.ndarray) -> np.ndarray:
        """[N] how far the hands and feet have slid in all, since they were at `before`."""
        after, total = self._end_places(), np.zeros(len(before))
        for index, sole in enumerate(self._soles):
            steps, height = sole.slips(before[:, index], after[:, index])
            total += rotations.length(steps) * (height < TOUCHING)
        return total

    def _joints(self) -> np.ndarray:
        return self._scene.state.offsets + self._scene.root_pos[:, None]


def _states_of(line: _Stretch | None) -> np.ndarray:
    stretches = []
    while line:
        line, states = line
        stretches.append(states)
    return np.concatenate(stretches[::-1])
