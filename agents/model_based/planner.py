"""Model predictive path integral control (Williams et al. 2017), in NumPy."""

from typing import Any

import numpy as np

from handspring.agents.common.behaviour import PolicyState
from handspring.agents.configs.model_based import PlannerKeys
from handspring.agents.model_based.ensemble import Ensemble
from handspring.agents.policy import Policy
from handspring.envs.protocols import Rules


class Planner:
    """Its state is a plan for each of a batch of episodes, in normalised units.

    Args:
        units: The offset and scale of those, and the bounds in the environment's own.
    """

    def __init__(
        self, ensemble: Ensemble, keys: PlannerKeys, units: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._ensemble, self._keys, self._rng = ensemble, keys, rng
        self._offset, self._scale = units[:2].astype(np.float32)
        self._bounds = (units[2:] - self._offset) / self._scale

    def initial_state(self, count: int) -> PolicyState:
        shape = count, self._keys.horizon, len(self._offset)
        return {"plans": np.full(shape, float(self._keys.default_action))}

    def step(self, states: np.ndarray, memory: PolicyState) -> tuple[np.ndarray, PolicyState]:
        """The first action of each improved plan, and what is left of the plans."""
        pairs = zip(states, memory["plans"], strict=True)
        improved = np.array([self._improve(*pair) for pair in pairs])
        left = self.initial_state(len(states))
        left["plans"][:, :-1] = improved[:, 1:]
        return (self._offset + self._scale * improved[:, 0]).astype(np.float32), left

    def scores(self, state: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """[C] from one state, of candidates [C, horizon, A]."""
        ensemble, keys, shape = self._ensemble, self._keys, (len(self._ensemble.members), -1)
        sequences = np.tile(self._offset + self._scale * candidates, (shape[0], 1, 1))
        states, scores = np.tile(state, (len(sequences), 1)), np.zeros(len(candidates))
        running = np.ones(len(states), dtype=bool)
        for step, actions in enumerate(sequences.swapaxes(0, 1).astype(state.dtype)):
            following = ensemble.step(states, actions)
            rewards = running * ensemble.reward(states, actions, following)
            scores += keys.plan_discount**step * rewards.reshape(shape).mean(axis=0)
            if keys.disagreement_weight:
                spread = following.reshape(*shape, len(state)).std(axis=0).sum(axis=1)
                scores += keys.disagreement_weight * spread
            states, running = following, running & ~ensemble.terminated(following)
        return scores

    def _improve(self, state: np.ndarray, plan: np.ndarray) -> np.ndarray:
        keys = self._keys
        noisy = plan + keys.plan_noise * self._rng.standard_normal((keys.candidates, *plan.shape))
        candidates = np.clip(smoothed(noisy, keys.smoothing), *self._bounds)
        scores = keys.sharpness * self.scores(state, candidates)
        weights = np.exp(scores - scores.max())
        return np.tensordot(weights / weights.sum(), candidates, 1)


def smoothed(sequences: np.ndarray, weights: list[float]) -> np.ndarray:
    """Along axis 1. The first action stands in for those before it."""
    result = sequences.copy()
    for step in range(sequences.shape[1]):
        result[:, step] = sum(w * result[:, max(step - back, 0)] for back, w in enumerate(weights))
    return result


class PlannerPolicy(Policy):
    """Its noise starts from one seed whenever it is wholly reset, so that it repeats."""

    def __init__(self, state: dict[str, Any], rules: Rules) -> None:
        super().__init__(state, rules)
        described = state["policy"]
        rules = rules._replace(model_reward=None) if described["learn_reward"] else rules
        ensemble = Ensemble.of(state["networks"], rules, discrete=False)
        keys, self._rng = PlannerKeys.model_validate(described["planner"]), np.random.default_rng(0)
        self._planner = Planner(ensemble, keys, described["units"], self._rng)

    def initial_state(self, count: int = 1) -> PolicyState:
        return self._planner.initial_state(count)

    def reset(self, ended: np.ndarray | None = None) -> None:
        super().reset(ended)
        if ended is None:
            self._rng.bit_generator.state = np.random.default_rng(0).bit_generator.state

    def _choose(self, inputs: np.ndarray, state: PolicyState) -> tuple[np.ndarray, PolicyState]:
        return self._planner.step(inputs, state)
