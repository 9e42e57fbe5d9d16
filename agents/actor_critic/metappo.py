"""PPO on a learned intrinsic reward (LIRPG: Zheng, Oh and Singh 2018).

The reward is trained so that the policy's step on it raises the task's return.
"""

import numpy as np
import tensorflow as tf

from handspring.agents.actor_critic.anchor import Anchor
from handspring.agents.actor_critic.base import ActorCritic, critic_inputs
from handspring.agents.actor_critic.ppo import (
    Stepsizes,
    fit_targets,
    surrogate_columns,
    surrogate_terms,
    value_loss,
)
from handspring.agents.actor_critic.warm_start import warm_start
from handspring.agents.agent import Agent, Context
from handspring.agents.common import losses, returns
from handspring.agents.common.building import fixed_normalizer, value_normalizer
from handspring.agents.common.rollout import Rollout, as_rows
from handspring.agents.common.sequences import Sequences
from handspring.agents.configs.adaptive import MetaPPOConfig
from handspring.nets.heads import Head
from handspring.solvers.gradient import (
    GradientSolver,
    Parameters,
    flatten,
    gradients_of,
    sum_over_ranks,
    unflatten,
)
from handspring.solvers.optimizers import Optimizer
from handspring.solvers.steps import Arrays, BatchFunction, Mean, Tensors, as_tensors


class MetaPPOAgent(Agent):
    def __init__(self, config: MetaPPOConfig, context: Context) -> None:
        super().__init__(context)
        self.config, spec = config, context.spec
        raw = config.critic_units == "raw"
        norms = [fixed_normalizer(1) if raw else value_normalizer(None, config) for _ in range(2)]
        self.parts = parts = ActorCritic(config, self, norms[0], config.learn_noise)
        self.task_critic = parts.build_critic(norms[1])
        self.intrinsic = Head(
            config.intrinsic_net, parts.input_norm, fixed_normalizer(1), context.shared_rng,
            spec.goal_size, action_size=spec.action_size,
        )  # fmt: skip
        self.networks = {"actor": parts.actor, "critic": self.task_critic}
        self.networks |= {"mixed_critic": parts.critic, "intrinsic": self.intrinsic}
        self.anchor = Anchor(config, self, parts.actor)
        meta = Optimizer(
            config.optimizer, config.meta_stepsize, config.actor_momentum, config.adam_epsilon
        )
        parameters = parts.parameters() | {
            "task_critic_loss": parts.critic_parameters(self.task_critic),
            "meta_loss": Parameters(self.intrinsic.trainable, meta, 0, config.max_grad_norm),
        }
        # The objective calls other ranks, which XLA cannot.
        compiled = config.compile and context.comm.size == 1
        self.solver = self.solvers["all"] = GradientSolver(
            context.comm, parameters, self.objective, compiled
        )
        self._stepsizes = Stepsizes(config, self, self.solver)
        self._rewards = BatchFunction(self._intrinsic_rewards)

    def prepare(self) -> None:
        warm_start(self.parts.actor, self.context, self.config)

    def iterate(self) -> dict[str, float]:
        self.anchor.fix_at_start()
        return self.parts.collect_and(self.learn)

    def learn(self, rollout: Rollout) -> dict[str, float]:
        config, context = self.config, self.context
        data, whole, report = self.prepare_batch(rollout)
        sequences = Sequences.of(rollout.valid, self.parts.actor.sequence_length, context.comm)
        rows = sequences.minibatches(context.rng, config.mini_batch_size, config.epochs)
        report["actor_stepsize"] = self._stepsizes.set()
        report |= self.solver.minimize(data, rows, whole)
        self._stepsizes.adapt(report["kl"])
        report["inner_total_loss"] = report["actor_loss"] + report["critic_loss"]
        return report | {"meta_total_loss": report["meta_loss"] + report["task_critic_loss"]}

    def prepare_batch(self, rollout: Rollout) -> tuple[Arrays, Arrays, dict[str, float]]:
        """Each sample's columns; what every minibatch needs of the whole batch; and a report."""
        config, comm, valid = self.config, self.context.comm, rollout.valid
        actions = self.context.spec.encode_actions(rollout.extras["applied"])
        whole = as_rows({"all_inputs": rollout.inputs, "all_actions": actions})
        intrinsic = self._rewards(as_tensors(whole)).reshape(valid.shape)
        mixed = (
            config.task_reward_weight * rollout.rewards + config.intrinsic_reward_weight * intrinsic
        )
        advantages, fit = fit_targets(self.parts.critic, rollout, mixed, None, config, comm)
        bounds = self.context.spec.reward_bounds
        if config.task_discount is not None:
            config = config.model_copy(update={"discount": config.task_discount})
        task, task_fit = fit_targets(
            self.task_critic, rollout, rollout.rewards, bounds, config, comm
        )
        columns = surrogate_columns(config, rollout, self.parts.actor) | fit
        columns |= {f"task_{key}": values for key, values in task_fit.items()}
        columns |= {"advantages": advantages, "task_advantages": task}
        columns |= {"row": np.arange(valid.size).reshape(valid.shape), "reach": _reach(rollout)}
        mean, std = returns.mean_and_std(intrinsic[valid], comm)
        report = {"intrinsic_reward": mean, "intrinsic_reward_std": std}
        data = as_rows(columns) | self.anchor.columns(whole["all_inputs"])
        return data, whole | {"old_rewards": intrinsic}, report

    def objective(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        config, parts, explored = self.config, self.parts, mask * batch["explored"]
        advantages = self._whitened(self._mixed_advantages(batch), explored)
        with tf.GradientTape() as tape:
            terms = surrogate_terms(config, parts, batch, advantages, self._surrogate)
            means = {name: Mean.of(term, explored) for name, term in terms.items()}
        stepped = self._stepped_policy(tape, means["actor_loss"])
        old = parts.actor.distribution(batch["old_outputs"], batch["old_log_std"])
        new = parts.actor.distribution_with(stepped, batch["inputs"], batch.get("memory"))
        log_ratio = new.log_prob(batch["actions"]) - old.log_prob(batch["actions"])
        task_advantages = self._whitened(batch["task_advantages"], explored)
        meta = self._surrogate(log_ratio, task_advantages)
        for prefix, critic in (("", parts.critic), ("task_", self.task_critic)):
            fitting = critic_inputs(batch), batch[f"{prefix}old_values"], batch[f"{prefix}targets"]
            means[f"{prefix}critic_loss"] = Mean.of(value_loss(config, critic, *fitting), mask)
        return means | {"meta_loss": Mean.of(meta, explored)}

    def _surrogate(self, log_ratio: tf.Tensor, advantages: tf.Tensor) -> tf.Tensor:
        return losses.clipped_surrogate(log_ratio, advantages, self.config.ratio_clip)

    def _intrinsic_rewards(self, whole: Tensors) -> tf.Tensor:
        return tf.tanh(self.intrinsic(whole["all_inputs"], whole["all_actions"]))[:, 0]

    def _mixed_advantages(self, batch: Tensors) -> tf.Tensor:
        """Advantages are linear in rewards, so the stored ones need only the rewards' change."""
        config, old = self.config, batch["old_rewards"]
        change = tf.reshape(self._intrinsic_rewards(batch), tf.shape(old)) - old
        step, env = batch["row"] // old.shape[1], batch["row"] % old.shape[1]
        ahead = tf.range(tf.shape(old, step.dtype)[0])[None] - step[:, None]
        counted = (ahead >= 0) & (ahead < batch["reach"][:, None])
        decay = tf.constant(config.discount * config.td_lambda, old.dtype)
        weights = tf.cast(counted, old.dtype) * decay ** tf.cast(tf.maximum(ahead, 0), old.dtype)
        added = tf.reduce_sum(weights * tf.gather(tf.transpose(change), env), axis=1)
        return batch["advantages"] + config.intrinsic_reward_weight * added

    def _whitened(self, values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """Over this minibatch on all ranks."""
        local = tf.reduce_sum([mask, mask * values, mask * tf.square(values)], axis=1)
        count, total, squares = tf.unstack(sum_over_ranks(local, self.context.comm))
        mean = total / tf.maximum(count, 1)
        std = tf.sqrt(tf.maximum(squares / tf.maximum(count, 1) - tf.square(mean), 1e-16))
        limit = self.config.norm_adv_clip
        return tf.clip_by_value((values - mean) / (std + 1e-6), -limit, limit)

    def _stepped_policy(self, tape: tf.GradientTape, loss: Mean) -> list[tf.Tensor]:
        """The weights that this step will give the actor, as tensors that keep their gradient."""
        group = self.solver.parameters["actor_loss"]
        local = flatten([*gradients_of(tape, loss.total, group.variables), loss.weight])
        sums = sum_over_ranks(local, self.context.comm)
        gradients = unflatten(sums[:-1] / tf.maximum(sums[-1], 1), group.variables)
        return group.optimizer.preview(group.regularized(gradients))


def _reach(rollout: Rollout) -> np.ndarray:
    """[T, N] how many rewards, from its own on, enter each step's advantage."""
    ones, zeros = np.ones(rollout.valid.shape), np.zeros(rollout.valid.shape)
    counts = returns.lambda_advantages(ones, zeros, zeros, rollout.ended, rollout.valid, 1, 1)
    return counts.astype(np.int64)
