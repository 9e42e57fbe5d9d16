"""How often and how widely an actor's actions are explored, as training goes on."""

from typing import Any

import numpy as np

from handspring.agents.agent import Context
from handspring.agents.common.rollout import Rollout
from handspring.agents.configs.actor_critic import ActorCriticConfig

_GENTLE_ITERATIONS = 10
_FEW_FAILURES, _MANY_FAILURES = 0.01, 0.02  # for each sample


class ExplorationSchedule:
    """Wide noise undoes a good warm start, and a poor one needs it. `GentleNoise` tells which."""

    def __init__(self, config: ActorCriticConfig, context: Context, saved: dict[str, Any]) -> None:
        self._config, self._context, self._saved = config, context, saved
        if config.gentle_noise:
            saved |= {"gentle_iterations": 0, "gentle_failures": 0.0}

    def current(self) -> tuple[float, float]:
        """The rate and the noise."""
        config, samples = self._config, self._context.collector.samples
        start, end = config.exp_params_beg, config.exp_params_end or config.exp_params_beg
        done = min(samples / config.exp_anneal_samples, 1) if config.exp_anneal_samples else 0
        noise = self._starting_noise()
        last_noise = end.noise if config.exp_params_end else noise
        return start.rate + done * (end.rate - start.rate), noise + done * (last_noise - noise)

    def observe(self, rollout: Rollout) -> None:
        if self._is_gentle():
            failed = rollout.terminated & ~rollout.success
            failures, samples = self._context.comm.sum([failed.sum(), failed.size]).tolist()
            self._saved["gentle_failures"] += failures / samples / _GENTLE_ITERATIONS
            self._saved["gentle_iterations"] += 1

    def _is_gentle(self) -> bool:
        return self._saved.get("gentle_iterations", _GENTLE_ITERATIONS) < _GENTLE_ITERATIONS

    def _starting_noise(self) -> float:
        gentle, wide = self._config.gentle_noise, self._config.exp_params_beg.noise
        if not gentle:
            return wide
        failures = 0.0 if self._is_gentle() else self._saved["gentle_failures"]
        return float(np.interp(failures, (_FEW_FAILURES, _MANY_FAILURES), (gentle, wide)))
