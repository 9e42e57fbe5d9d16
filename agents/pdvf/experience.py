"""Plays episodes in the training environments, and keeps one row of fixed size for each."""

from collections.abc import Callable

import numpy as np

from handspring.agents.agent import Context
from handspring.agents.common.behaviour import Behaviour
from handspring.agents.common.buffers import Rows
from handspring.agents.common.collector import Collector
from handspring.agents.configs.adaptive import PDVFConfig
from handspring.agents.pdvf.policy import step_rows
from handspring.envs.protocols import Varied
from handspring.solvers.communicator import Communicator

_MOST_COPIES = 8


class Arena:
    """Copies of every training environment."""

    def __init__(self, config: PDVFConfig, context: Context, episodes: int) -> None:
        assert context.spec.family
        self._config, self._context = config, context
        self.copies = min(episodes, _MOST_COPIES)
        self.members = np.tile(np.arange(context.spec.family.training), self.copies)
        env = context.make_env(len(self.members))
        assert isinstance(env, Varied)
        env.set_members(self.members)
        self._collector = Collector(env, Communicator(), 0)

    def play(self, act: Callable[[np.ndarray], np.ndarray], seed: int) -> Rows:
        """One episode in each copy: its `probe`, a random set of its `steps`, and its `return`."""
        config, spec, collector = self._config, self._context.spec, self._collector

        def choose(inputs: np.ndarray) -> np.ndarray:
            return np.clip(act(inputs), spec.action_low, spec.action_high)

        collector.restart(seed)
        rollout = collector.collect_episodes(Behaviour.stateless(choose), len(self.members))
        collector.episode_report()
        # Padded, for episodes that end before a set or a probe is full.
        spare = (0, max(config.set_size, config.probe_steps))
        steps = step_rows(rollout.inputs, rollout.extras["applied"], rollout.next_inputs)
        present = np.pad(rollout.valid.T, [(0, 0), spare])
        steps = np.pad(steps.swapaxes(0, 1), [(0, 0), spare, (0, 0)]) * present[..., None]
        shuffled = np.argsort(self._context.rng.random(present.shape) - present, axis=1)
        chosen = np.arange(len(present))[:, None], shuffled[:, : config.set_size]
        return {
            "steps": steps[chosen],
            "present": present[chosen].astype(np.float32),
            "probe": steps[:, : config.probe_steps],
            "probe_present": present[:, : config.probe_steps].astype(np.float32),
            "start": rollout.inputs[0],
            "return": (rollout.rewards * rollout.valid).sum(axis=0),
            "length": rollout.valid.sum(axis=0),
            "member": self.members,
        }

    def no_episodes(self) -> Rows:
        """Rows of the right shapes, for a rank with nothing to play."""
        rows = self.play(lambda inputs: np.zeros((len(inputs), self._context.spec.action_size)), 0)
        return {key: values[:0] for key, values in rows.items()}


def joined(parts: list[Rows]) -> Rows:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
