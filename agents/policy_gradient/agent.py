"""REINFORCE (Williams 1992), NPG (Kakade 2001) and TRPO (Schulman et al. 2015).

Each takes one step on a whole batch, and they differ only in the rule for that step.
"""

import math

import numpy as np
import tensorflow as tf

from handspring.agents.agent import Agent, Context
from handspring.agents.common import returns
from handspring.agents.common.building import behaviour_columns, build_actor, sampling
from handspring.agents.common.rewards import RewardComponent
from handspring.agents.common.rollout import Rollout, as_rows
from handspring.agents.common.sequences import Sequences
from handspring.agents.configs.on_policy import NPGConfig, ReinforceConfig, TRPOConfig
from handspring.agents.policy_gradient.baselines import build_baseline
from handspring.agents.policy_gradient.steps import natural_gradient, natural_step, reinforce_step
from handspring.solvers.natural import NaturalSolver, WholeBatch
from handspring.solvers.steps import Tensors


class Guide:
    """Something besides the reward that moves the policy. This one does nothing."""

    def attach(self, agent: "PolicyGradientAgent") -> None:
        pass

    def prepare(self) -> None:
        pass

    def gradient(self, samples: int) -> tuple[np.ndarray | float, dict[str, float]]:
        """What to add to the mean gradient over `samples` steps, and what to log."""
        return 0.0, {}


class PolicyGradientAgent(Agent):
    def __init__(
        self,
        config: ReinforceConfig | NPGConfig | TRPOConfig,
        context: Context,
        reward: RewardComponent | None = None,
        guide: Guide | None = None,
    ) -> None:
        super().__init__(context)
        self.config, self.guide = config, guide or Guide()
        self.reward = reward or RewardComponent(context)
        self.actor = self.networks["actor"] = build_actor(
            config, context, math.exp(config.init_log_std)
        )
        self.baseline = build_baseline(config, context)
        self.solver = NaturalSolver(
            context.comm, self.actor.trainable, self._surrogate, self._kl, self._floor_noise
        )
        self._entropy = WholeBatch(context.comm, self.actor.trainable, self._mean_entropy)
        for part in (self.baseline, self.reward, self.guide):
            part.attach(self)

    def prepare(self) -> None:
        self.guide.prepare()

    def iterate(self) -> dict[str, float]:
        rollout = self.context.collector.batch(sampling(self.actor, self.context.rng), self.config)
        report = self.learn(rollout)
        # Only now, so that the old policy and the new saw their inputs alike.
        self.actor.input_norm.update(rollout.inputs[rollout.valid], self.context.comm)
        return report

    def learn(self, rollout: Rollout) -> dict[str, float]:
        config, comm, valid = self.config, self.context.comm, rollout.valid
        rewards, report = self.reward.relabel(rollout)
        values = returns.state_values(
            rollout.for_critic(), self.baseline.predict, self.reward.bounds(), config.discount
        )
        advantages, errors = (
            returns.lambda_advantages(rewards, *values, rollout.ended, valid, config.discount, mix)
            for mix in (1.0 if config.td_lambda is None else config.td_lambda, 1.0)
        )
        if config.whiten_advantages:
            advantages = returns.whiten(advantages, valid, comm)
        report |= self._improve_policy(rollout, advantages)
        return report | self._fit_baseline(rollout, (values[0] + errors)[valid], errors[valid])

    def _improve_policy(self, rollout: Rollout, advantages: np.ndarray) -> dict[str, float]:
        config, context = self.config, self.context
        rows = as_rows(behaviour_columns(rollout, self.actor) | {"advantages": advantages})
        sequences = Sequences.of(rollout.valid, self.actor.sequence_length, context.comm)
        data, count = sequences.whole(rows), int(context.comm.sum(rollout.valid.sum()))
        guidance, report = self.guide.gradient(count)
        gradient = self.solver.gain.gradient(data) + guidance
        report |= {"entropy": self._entropy.value(data), "gradient_norm": math.hypot(*gradient)}
        span = config.stepsize_anneal_samples
        share = max(1 - context.collector.samples / span, 0) if span else 1.0
        if isinstance(config, ReinforceConfig):
            return report | reinforce_step(self.solver, gradient, data, config, share)
        sample = data
        if config.fisher_share < 1:
            sample = sequences.subsample(config.fisher_share, context.rng).whole(rows)
        direction, ascent = natural_gradient(self.solver, gradient, sample, config)
        return report | natural_step(self.solver, direction, ascent, data, config, share)

    def _fit_baseline(
        self, rollout: Rollout, targets: np.ndarray, errors: np.ndarray
    ) -> dict[str, float]:
        comm = self.context.comm
        states = rollout.for_critic().inputs[rollout.valid], rollout.extras["steps"][rollout.valid]
        self.baseline.fit(*states, targets)
        left = targets - self.baseline.predict(*states)
        before, after, total = comm.sum([errors @ errors, left @ left, targets @ targets])
        return {
            "baseline_error_before": float(before / max(total, 1e-30)),
            "baseline_error_after": float(after / max(total, 1e-30)),
            "explained_variance": returns.explained_variance(errors, targets, comm),
        }

    def _surrogate(self, data: Tensors) -> tf.Tensor:
        new = self.actor.distribution(self.actor(data["inputs"], memory=data.get("memory")))
        old = self.actor.distribution(data["old_outputs"], data["old_log_std"])
        gain = tf.exp(new.log_prob(data["actions"]) - old.log_prob(data["actions"]))
        gain *= data["advantages"]
        return tf.reduce_sum(data["share"] * (gain + self.config.entropy_weight * new.entropy()))

    def _kl(self, data: Tensors) -> tf.Tensor:
        new = self.actor.distribution(self.actor(data["inputs"], memory=data.get("memory")))
        old = self.actor.distribution(data["old_outputs"], data["old_log_std"])
        return tf.reduce_sum(data["share"] * old.kl_divergence(new))

    def _mean_entropy(self, data: Tensors) -> tf.Tensor:
        return tf.reduce_sum(data["share"] * self.actor.distribution(data["old_outputs"]).entropy())

    def _floor_noise(self) -> None:
        self.actor.floor_log_std(self.config.min_log_std)
