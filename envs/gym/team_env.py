"""A PettingZoo parallel game, as the vector environment of one team's agent."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from handspring.base.errors import InputError
from handspring.envs.gym.adapter import MAX_REPLAYED_STEPS, warn_of_inexact_resume
from handspring.envs.gym.spaces import FlatSpaces
from handspring.envs.gym.teams import Teams, shared_spaces
from handspring.envs.protocols import Observation, as_vector

State = dict[str, np.ndarray]


class Partner(NamedTuple):
    """How another team plays. Its state has a row for each of its players in each copy."""

    initial_state: Callable[[int], State]
    act: Callable[[Observation, State, np.random.Generator], tuple[np.ndarray, State]]


class _Match:
    """One copy of the game. Like a `GymAdapter`'s, it resumes by playing its episode again."""

    def __init__(self, game: Any, flat: list[FlatSpaces], horizon: int | None) -> None:
        self.game, self._flat, self._horizon = game, flat, horizon
        self._players = list(game.possible_agents)
        self._blanks = [_blank(game.observation_space(player)) for player in self._players]

    def start(self, seed: int) -> None:
        self.seed, self.steps = seed, 0
        self.history: list[list[np.ndarray]] = []
        self.done = np.zeros(len(self._players), dtype=bool)
        self.seen = self._blanks
        self._see(self.game.reset(seed=seed)[0])

    @property
    def over(self) -> bool:
        return not self.game.agents or self.steps == self._horizon

    def play(self, actions: list[np.ndarray]) -> np.ndarray:
        """[5, players] rewards, terminations, truncations, successes, and who was absent."""
        if self.steps < MAX_REPLAYED_STEPS:
            self.history.append(actions)
        self.steps += 1
        present = [player in self.game.agents for player in self._players]
        moves = zip(self._players, self._flat, actions, present, strict=True)
        seen, rewards, *ends, infos = self.game.step(
            {player: flat.native(action) for player, flat, action, here in moves if here}
        )
        self._see(seen)
        results = np.zeros((5, len(present)))
        for place, player in enumerate(self._players):
            info = infos.get(player, {})
            outcome = [part.get(player, 0) * present[place] for part in (rewards, *ends)]
            success = np.mean(info.get("is_success", info.get("success", np.nan)))
            results[:, place] = [*np.hstack(outcome), success, not present[place]]
        self.done |= results[1:3].any(axis=0)
        results[2] += self.over & ~self.done
        return results

    def _see(self, observations: dict[Any, Any]) -> None:
        self.seen = [
            observations.get(p, old) for p, old in zip(self._players, self.seen, strict=True)
        ]


class TeamEnv(VectorEnv):
    """Has a row for each of the team's players in each copy. The other teams play as `partners`."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(
        self, games: list[Any], teams: Teams, team: str, name: str, horizon: int | None = None
    ) -> None:
        self.envs, self._teams, self._team, self._name = games, teams, team, name
        self._flat = {
            label: FlatSpaces(*shared_spaces(games[0], places, name), name)
            for label, places in teams.items()
        }
        self._seats = sorted((p, label, i) for label in teams for i, p in enumerate(teams[label]))
        if len(self._seats) != len(games[0].possible_agents):
            raise InputError(
                f"--env {name}: has {len(games[0].possible_agents)} players, but the checkpoint "
                f"was trained with {len(self._seats)}. Use the same settings."
            )
        flat = [self._flat[label] for _, label, _ in self._seats]
        self._matches = [_Match(game, flat, horizon) for game in games]
        own, self.num_envs = self._flat[team], len(games) * len(teams[team])
        self.single_observation_space = own.observation_space
        self.single_action_space, self.packing = own.action_space, own.packing
        self.observation_space = batch_space(own.observation_space, self.num_envs)
        self.action_space = batch_space(own.action_space, self.num_envs)
        self.partners: dict[str, Partner] = {}
        self._memories: dict[str, State] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._memories = {}
        for match in self._matches:
            match.start(self._new_seed())
        return self._observe(self._team), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        chosen = {
            label: self._partner_actions(label) for label in self._teams if label != self._team
        }
        joint = self._by_match(chosen | {self._team: actions})
        results = np.array([m.play(moves) for m, moves in zip(self._matches, joint, strict=True)])
        rewards, terminated, truncated, success, absent = (
            results[..., self._teams[self._team]].swapaxes(0, 1).reshape(5, -1)
        )
        final, over = self._observe(self._team), np.array([match.over for match in self._matches])
        for index in np.flatnonzero(over).tolist():
            self._restart(index)
        terminated, truncated = terminated > 0, (truncated > 0) & ~(terminated > 0)
        info = {"final_obs": final, "_final_obs": terminated | truncated, "success": success > 0}
        info |= {"invalid": np.zeros_like(terminated), "absent": absent > 0}
        info["metrics"] = {} if np.isnan(success).all() else {"success_rate": success}
        observation = self._observe(self._team) if over.any() else final
        return observation, rewards, terminated, truncated, info

    def get_state(self) -> dict[str, Any]:
        steps = [actions for match in self._matches for actions in match.history]
        return {
            "random": self.np_random.bit_generator.state,
            "seeds": np.array([match.seed for match in self._matches]),
            "lengths": np.array([len(match.history) for match in self._matches]),
            "actions": {str(p): np.array([step[p] for step in steps]) for p, _, _ in self._seats},
            "observation": as_vector(self._observe(self._team)),
            "memories": self._memories,
        }

    def set_state(self, state: dict[str, Any]) -> Observation:
        self.np_random.bit_generator.state = state["random"]
        self._memories = dict(state["memories"])
        steps = zip(*(state["actions"][str(p)] for p, _, _ in self._seats), strict=True)
        for match, seed, length in zip(
            self._matches, state["seeds"], state["lengths"], strict=True
        ):
            match.start(int(seed))
            for actions in [next(steps) for _ in range(length)]:
                if not match.over:
                    match.play(list(actions))
        observation = self._observe(self._team)
        same = np.array_equal(as_vector(observation), state["observation"])
        if same and not any(match.over for match in self._matches):
            return observation
        warn_of_inexact_resume(self._name)
        return self.reset()[0]

    def close_extras(self, **kwargs: Any) -> None:
        for game in self.envs:
            game.close()

    def _new_seed(self) -> int:
        return int(self.np_random.integers(2**31))

    def _restart(self, index: int) -> None:
        self._matches[index].start(self._new_seed())
        for label, memory in self._memories.items():
            size = len(self._teams[label])
            for key, blank in self.partners[label].initial_state(size).items():
                memory[key][index * size : (index + 1) * size] = blank

    def _observe(self, label: str) -> Observation:
        seen = [match.seen[place] for match in self._matches for place in self._teams[label]]
        return self._flat[label].stack(seen)

    def _partner_actions(self, label: str) -> np.ndarray:
        partner, rows = self.partners[label], len(self._matches) * len(self._teams[label])
        memory = self._memories.get(label) or partner.initial_state(rows)
        actions, self._memories[label] = partner.act(self._observe(label), memory, self.np_random)
        return actions

    def _by_match(self, actions: dict[str, np.ndarray]) -> list[list[np.ndarray]]:
        """Each match's actions, in the order of its players."""
        bounded = {label: self._flat[label].bounded(rows) for label, rows in actions.items()}
        return [
            [bounded[label][copy * len(self._teams[label]) + i] for _, label, i in self._seats]
            for copy in range(len(self._matches))
        ]


def _blank(space: Any) -> Any:
    """What a player is taken to see before it has entered the game."""
    space.seed(0)
    return space.sample()
