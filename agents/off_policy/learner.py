"""Critics of state and action, their slow copies, and the order in which everything is updated."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from handspring.agents.agent import Agent, Context
from handspring.agents.common import returns
from handspring.agents.common.building import fixed_normalizer
from handspring.agents.configs.off_policy import OffPolicyConfig
from handspring.agents.off_policy.policies import OffPolicy, Values, build_optimizer
from handspring.envs.protocols import RewardBounds
from handspring.nets.heads import Head
from handspring.solvers.batching import consecutive_rows
from handspring.solvers.gradient import GradientSolver, Parameters
from handspring.solvers.steps import Arrays, Mean, StepLoop, Tensors, graph

_ROWS_AT_ONCE, _BYTES_AT_ONCE = 2**16, 2**26


class QLearner:
    def __init__(self, config: OffPolicyConfig, context: Context, policy: OffPolicy) -> None:
        self._config, self._context, self._policy = config, context, policy
        self.critics, self.targets = (
            [self._build_critic() for _ in range(config.critics)] for _ in range(2)
        )
        self._followers = [*zip(self.targets, self.critics, strict=True), *policy.followers]
        for target, trained in self._followers:
            target.network.set_weights(trained.network.get_weights())

        comm, variables = context.comm, [v for critic in self.critics for v in critic.trainable]
        self._optimizer = build_optimizer(config, config.critic_stepsize)
        parameters = {
            "critic_loss": Parameters(variables, self._optimizer, config.critic_weight_decay)
        }
        self._critic_solver = GradientSolver(comm, parameters, self._fit_critics, config.compile)
        self._actor_solver = GradientSolver(
            comm, policy.parameters, self._fit_actor, config.compile
        )
        self._loop = StepLoop(self._step, config.compile and comm.size == 1)
        self._weight_norms = graph(
            lambda: [tf.linalg.global_norm(part) for part in (policy.actor.trainable, variables)]
        )

    def attach(self, agent: Agent) -> None:
        for index, (critic, target) in enumerate(zip(self.critics, self.targets, strict=True)):
            agent.networks |= {f"q{index}": critic, f"target_q{index}": target}
        agent.solvers |= {"critic": self._critic_solver, "actor": self._actor_solver}

    def learn(self, draw: Callable[[int], Arrays], steps: int) -> dict[str, float]:
        """Take `steps` critic steps on transitions from `draw`. The report is of the last ones."""
        context = self._context
        width = max(context.comm.share(self._config.mini_batch_size), 1)
        packing = context.spec.packing
        most = min(_ROWS_AT_ONCE, _BYTES_AT_ONCE // (packing.row_size if packing else 1))
        at_once = max(most // self._config.mini_batch_size, 1)
        for done in range(0, steps, at_once):
            rows = consecutive_rows(min(at_once, steps - done), width)
            shape = rows.size, 2, context.spec.action_size
            noise = context.rng.standard_normal(shape, dtype=np.float32)
            report = self.update(draw(rows.size) | {"noise": noise}, rows)
        norms = map(float, self._weight_norms())
        return report | dict(zip(("actor_weight_norm", "critic_weight_norm"), norms, strict=True))

    def update(self, data: Arrays, rows: np.ndarray) -> dict[str, float]:
        report = self._loop(data, rows, {})
        error_variance = report.pop("squared_error") - (report["q"] - report["target"]) ** 2
        target_variance = report.pop("squared_target") - report["target"] ** 2
        return report | {"explained_variance": 1 - error_variance / max(target_variance, 1e-12)}

    def _build_critic(self) -> Head:
        spec, norms = self._context.spec, (self._policy.actor.input_norm, fixed_normalizer(1))
        net, rng = self._config.critic_net, self._context.shared_rng
        return Head(net, *norms, rng, spec.goal_size, action_size=spec.action_size)

    def _step(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        config, means = self._config, self._critic_solver.step(batch, mask)
        steps = self._optimizer.steps.read_value()
        names: list[str] = []

        def train_actor() -> dict[str, Mean]:
            trained = self._actor_solver.step(batch, mask)
            names.extend(trained)
            return trained

        def rest() -> dict[str, Mean]:
            return dict.fromkeys(names, Mean(tf.zeros((), mask.dtype), tf.zeros((), mask.dtype)))

        means |= _every(config.policy_delay, steps, train_actor, rest)
        _every(config.target_delay, steps, self._move_targets, dict)
        return means

    def _move_targets(self) -> dict[str, Mean]:
        for target, trained in self._followers:
            for follower, leader in zip(target.trainable, trained.trainable, strict=True):
                follower.value.assign_add(self._config.target_tau * (leader - follower))
        return {}

    def _fit_critics(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        config = self._config
        following = self._policy.next_value(batch, _values_of(self.targets))
        following = tf.where(batch["terminated"], batch["terminal_values"], following)
        target = tf.stop_gradient(batch["rewards"] + config.discount * following)
        if config.reward_range:
            bounds = RewardBounds(*config.reward_range, *config.reward_range)
            target = tf.clip_by_value(target, *returns.value_range(bounds, config.discount))
        values = _values_of(self.critics)(batch["inputs"], batch["actions"])
        terms = {
            "critic_loss": tf.add_n([tf.square(value - target) for value in values]),
            "q": values[0],
            "abs_q": tf.abs(values[0]),
            "target": target,
            "abs_target": tf.abs(target),
            "abs_error": tf.abs(values[0] - target),
            "squared_error": tf.square(values[0] - target),
            "squared_target": tf.square(target),
        }
        return {name: Mean.of(term, mask) for name, term in terms.items()}

    def _fit_actor(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        terms = self._policy.terms(batch, _values_of(self.critics))
        return {name: Mean.of(term, mask) for name, term in terms.items()}


def _values_of(critics: list[Head]) -> Values:
    return lambda inputs, actions: [critic(inputs, actions)[:, 0] for critic in critics]


def _every(
    period: int,
    steps: tf.Tensor,
    work: Callable[[], dict[str, Mean]],
    otherwise: Callable[[], dict[str, Mean]],
) -> dict[str, Mean]:
    return work() if period == 1 else tf.cond(steps % period == 0, work, otherwise)
