"""Tiny games with PettingZoo's parallel interface, loaded as `tests/toy_games.py:Name`."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec


class Signals(ParallelEnv):
    """One player sees a coin and speaks. The other hears it, and names the coin a step later.

    Both are paid for a right name, so guessing scores 2.5 and a shared language 5.
    """

    metadata = {"name": "signals"}  # noqa: RUF012
    possible_agents = ("speaker_0", "listener_0")
    render_mode = None

    def observation_space(self, agent):
        return spaces.Discrete(2 if agent == "speaker_0" else 3)

    def action_space(self, agent):
        return spaces.Discrete(3 if agent == "speaker_0" else 2)

    def reset(self, seed=None, options=None):
        self.rng, self.agents, self.steps = np.random.default_rng(seed), [*self.possible_agents], 0
        self.coins = [0, self.rng.integers(2)]
        return {"speaker_0": self.coins[1], "listener_0": 0}, {}

    def step(self, actions):
        reward = float(self.steps > 0 and actions["listener_0"] == self.coins[0])
        self.coins, self.steps = [self.coins[1], self.rng.integers(2)], self.steps + 1
        seen = {"speaker_0": self.coins[1], "listener_0": actions["speaker_0"]}
        results = [dict.fromkeys(self.agents, v) for v in (reward, False, self.steps == 6, {})]
        self.agents = [] if self.steps == 6 else self.agents
        return seen, *results


class Race(ParallelEnv):
    """Player i is paid 1 a step, and leaves after 2 + i steps."""

    possible_agents = ("red_0", "red_1", "blue_0")

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        self.agents, self.steps = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, np.zeros(1)), {}

    def step(self, actions):
        assert list(actions) == self.agents
        self.steps += 1
        out = {player: self.steps == 2 + self.possible_agents.index(player) for player in actions}
        self.agents = [player for player in self.agents if not out[player]]
        seen, paid = dict.fromkeys(out, np.full(1, self.steps)), dict.fromkeys(out, 1.0)
        return seen, paid, out, dict.fromkeys(out, False), {}


def turns():
    return parallel_to_aec(Signals())
