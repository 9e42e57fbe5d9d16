"""Predictors of the return, from the state and the time in its episode (Rajeswaran et al. 2017)."""

from typing import Any

import numpy as np
import tensorflow as tf

from handspring.agents.agent import Agent, Context
from handspring.agents.common import losses
from handspring.agents.common.building import images_of, normalizer_for, value_normalizer
from handspring.agents.configs.on_policy import PolicyGradientConfig
from handspring.envs.protocols import FIXED, Scaling
from handspring.nets.heads import Critic
from handspring.nets.images import plain_values, split_row
from handspring.solvers.batching import minibatch_rows
from handspring.solvers.communicator import Communicator
from handspring.solvers.gradient import GradientSolver, Parameters
from handspring.solvers.optimizers import Optimizer
from handspring.solvers.steps import Mean, Tensors

_INPUT_RANGE, _TIME_UNIT, _TIME_POWERS = 10.0, 1000, np.arange(1, 5)
_RIDGES, _RIDGE_TRIES = {"linear": 1e-5, "quadratic": 1e-3}, 10
_MIN_STD = 0.005


def base_features(inputs: np.ndarray, steps: np.ndarray) -> np.ndarray:
    scaled = np.clip(inputs, -_INPUT_RANGE, _INPUT_RANGE) / _INPUT_RANGE
    return np.hstack([scaled, (steps[:, None] / _TIME_UNIT) ** _TIME_POWERS])


class Baseline:
    """Predicts zero. Its methods take inputs [B, size] and the steps [B] before each."""

    def attach(self, agent: Agent) -> None:
        """Add whatever must be saved to the agent's."""

    def predict(self, inputs: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return np.zeros(len(inputs))

    def fit(self, inputs: np.ndarray, steps: np.ndarray, returns: np.ndarray) -> None:
        pass


class RidgeBaseline(Baseline):
    def __init__(self, size: int, quadratic: bool, ridge: float, comm: Communicator) -> None:
        self._pairs, self._ridge, self._comm = np.triu_indices(size * quadratic), ridge, comm
        self.coefficients = np.zeros(self.features(np.zeros((1, size)), np.zeros(1)).shape[1])

    def attach(self, agent: Agent) -> None:
        agent.solvers["baseline"] = self

    def features(self, inputs: np.ndarray, steps: np.ndarray) -> np.ndarray:
        base, (first, second) = base_features(inputs, steps), self._pairs
        return np.hstack([base, base[:, first] * base[:, second], np.ones((len(base), 1))])

    def predict(self, inputs: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return self.features(inputs, steps) @ self.coefficients

    def fit(self, inputs: np.ndarray, steps: np.ndarray, returns: np.ndarray) -> None:
        features = self.features(inputs, steps)
        sums = self._comm.sum(features.T @ np.column_stack([features, returns]))
        for ridge in self._ridge * 10.0 ** np.arange(_RIDGE_TRIES):
            try:
                solved = np.linalg.solve(sums[:, :-1] + ridge * np.eye(len(sums)), sums[:, -1])
            except np.linalg.LinAlgError:
                continue
            if np.isfinite(solved).all():
                self.coefficients = solved
                return

    def get_state(self) -> dict[str, Any]:
        return {"coefficients": self.coefficients}

    def set_state(self, state: dict[str, Any]) -> None:
        self.coefficients = state["coefficients"]


class NetBaseline(Baseline):
    def __init__(self, size: int, config: PolicyGradientConfig, context: Context) -> None:
        self._config, self._context = config, context
        # Time keeps its scale: environments in step show only a sliver of it in each batch.
        parts = Scaling.unit(size), Scaling.unit(len(_TIME_POWERS), FIXED)
        limits = _MIN_STD, config.normalizer_clip, config.normalizer_samples
        inputs = normalizer_for(images_of(context.spec), *Scaling.join(*parts), *limits)
        values = value_normalizer(None, config)
        self.critic = Critic(config.critic_net, inputs, values, context.shared_rng)
        optimizer = Optimizer("adam", config.critic_stepsize)
        parameters = Parameters(self.critic.trainable, optimizer, config.critic_weight_decay)
        self._solver = GradientSolver(
            context.comm, {"loss": parameters}, self._objective, config.compile
        )

    def attach(self, agent: Agent) -> None:
        agent.networks["baseline"], agent.solvers["baseline"] = self.critic, self._solver

    def predict(self, inputs: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return self.critic.numpy_value()(self._features(inputs, steps).astype(inputs.dtype))

    def fit(self, inputs: np.ndarray, steps: np.ndarray, returns: np.ndarray) -> None:
        config, comm, features = self._config, self._context.comm, self._features(inputs, steps)
        self.critic.input_norm.update(features, comm)
        self.critic.rescale(returns, comm)
        sizes = config.critic_batch_size, config.critic_epochs
        rows = minibatch_rows(self._context.rng, np.ones(len(returns)), *sizes, comm)
        self._solver.minimize({"features": features, "returns": returns[:, None]}, rows)

    def _features(self, inputs: np.ndarray, steps: np.ndarray) -> np.ndarray:
        if not (images := self.critic.images):
            return base_features(inputs, steps)
        plain = base_features(plain_values(inputs, images), steps).astype(np.float32, order="C")
        return np.hstack([plain.view(np.uint8), *split_row(inputs, images)[1:]])

    def _objective(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        value, target = self.critic(batch["features"]), self.critic.output_norm(batch["returns"])
        return {"loss": Mean.of(losses.half_squared_error(value, target), mask)}


def build_baseline(config: PolicyGradientConfig, context: Context) -> Baseline:
    size = config.baseline_input_size(context.spec)
    if config.baseline == "mlp":
        return NetBaseline(size, config, context)
    if config.baseline == "zero":
        return Baseline()
    ridge = config.baseline_ridge or _RIDGES[config.baseline]
    quadratic = config.baseline == "quadratic"
    return RidgeBaseline(size, quadratic, ridge, context.comm)
