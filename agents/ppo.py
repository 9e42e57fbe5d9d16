"""Proximal policy optimisation (Schulman et al. 2017), with DeepMimic's exploration and bounds."""

import numpy as np
import tensorflow as tf

from agents import losses, returns
from agents.actor_critic import ActorCritic, value_normalizer
from agents.agent import Agent, Context
from agents.collector import Rollout
from agents.config import PPOConfig
from agents.rewards import RewardComponent
from agents.warm_start import warm_start
from envs.protocols import FIXED, Scaling
from normalizers.running import Normalizer
from solvers.batching import epoch_rows
from solvers.gradient import GradientSolver, Mean, Tensors

BOUND_LOSS_WEIGHT = 10.0
_KL_TOLERANCE, _STEPSIZE_FACTOR, _STEPSIZE_SPAN = 1.25, 1.2, 30.0


class PPOAgent(Agent):
    def __init__(
        self, config: PPOConfig, context: Context, reward: RewardComponent | None = None
    ) -> None:
        super().__init__(context)
        self.config, self.reward = config, reward or RewardComponent(context)
        if config.critic_units == "raw":
            value_norm = Normalizer(*Scaling.unit(1, FIXED))
        else:
            value_norm = value_normalizer(self.reward.possible_bounds(), config.discount)
        self.parts = ActorCritic(config, context, value_norm, config.learn_noise)
        self.solver = GradientSolver(context.comm, self.parts.parameters(), self.objective)
        self.networks = {"actor": self.parts.actor, "critic": self.parts.critic}
        self.solvers = {"actor_critic": self.solver}
        self.schedules = {"actor_stepsize": config.actor_stepsize}
        self.reward.attach(self)

    def prepare(self) -> None:
        if self.config.warm_start_steps:
            warm_start(self.parts.actor, self.context, self.config.warm_start_steps)

    def iterate(self) -> dict[str, float]:
        rollout, report = self.parts.collect()
        if self.context.collector.samples >= self.config.init_samples:
            report |= self.learn(rollout)
        # Only now, so that the update saw the inputs as the behaviour did.
        self.parts.input_norm.update(rollout.inputs[rollout.valid], self.context.comm)
        return report

    def learn(self, rollout: Rollout) -> dict[str, float]:
        config, comm, valid = self.config, self.context.comm, rollout.valid
        rewards, report = self.reward.relabel(rollout)
        advantages, targets = self.advantages_and_targets(rollout, rewards)
        self.parts.critic.rescale(targets[valid], comm)
        explored = rollout.extras["explored"] & valid
        error_std = returns.mean_and_std(advantages[valid], comm)[1]
        target_std = returns.mean_and_std(targets[valid], comm)[1]
        advantages = returns.whiten(advantages, explored, comm)
        log_std = self.parts.actor.log_std.numpy()
        columns = {
            "inputs": rollout.inputs,
            "actions": rollout.extras["actions"],
            "old_outputs": rollout.extras["outputs"],
            "old_log_std": np.broadcast_to(log_std, rollout.extras["outputs"].shape),
            "advantages": np.clip(advantages, -config.norm_adv_clip, config.norm_adv_clip),
            "targets": targets[..., None],
            "explored": explored,
            "valid": valid,
        }
        data = {
            key: values.reshape(valid.size, *values.shape[2:]).astype(log_std.dtype, copy=False)
            for key, values in columns.items()
        }
        minibatches = max(round(int(comm.sum(valid.size)) / config.mini_batch_size), 1)
        rows = epoch_rows(self.context.rng, valid.size, minibatches, config.epochs)
        report["actor_stepsize"] = self._set_stepsizes()
        report |= self.solver.minimize(data, rows)
        self._adapt_stepsize(report["kl"])
        return report | {"explained_variance": 1 - (error_std / max(target_std, 1e-8)) ** 2}

    def advantages_and_targets(
        self, rollout: Rollout, rewards: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        config, critic, bounds = self.config, self.parts.critic.to_numpy(), self.reward.bounds()
        limits = returns.value_range(bounds, config.discount)

        def value(inputs: np.ndarray) -> np.ndarray:
            outputs = critic(inputs.reshape(-1, inputs.shape[-1]))
            return np.clip(critic.restore_units(outputs), *limits).reshape(inputs.shape[:-1])

        values = value(rollout.inputs)
        next_values = np.concatenate([values[1:], value(rollout.next_inputs[-1:])])
        next_values[rollout.truncated] = value(rollout.next_inputs[rollout.truncated])
        terminal = returns.terminal_values(rollout.success, bounds, config.discount)
        next_values = np.where(rollout.terminated, terminal, next_values)
        ended = rollout.terminated | rollout.truncated
        advantages = returns.lambda_advantages(
            rewards, values, next_values, ended, rollout.valid, config.discount, config.td_lambda
        )
        return advantages, np.clip(values + advantages, *limits)

    def objective(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        config, actor, critic = self.config, self.parts.actor, self.parts.critic
        outputs = actor(batch["inputs"])
        new = actor.distribution(outputs)
        old = actor.distribution(batch["old_outputs"], batch["old_log_std"])
        actions = tf.cast(batch["actions"], new.dtype)
        log_ratio, entropy = new.log_prob(actions) - old.log_prob(actions), new.entropy()
        actor_loss = losses.clipped_surrogate(log_ratio, batch["advantages"], config.ratio_clip)
        actor_loss -= config.entropy_weight * entropy
        if not actor.discrete:
            actor_loss += BOUND_LOSS_WEIGHT * self.parts.bound_loss(outputs)
            actor_loss += config.action_penalty * tf.reduce_sum(tf.square(outputs), axis=1)
        value, target = critic(batch["inputs"]), critic.output_norm(batch["targets"])
        clipped = tf.cast(tf.abs(tf.exp(log_ratio) - 1) > config.ratio_clip, mask.dtype)
        explored = mask * batch["explored"]
        return {
            "actor_loss": Mean.of(actor_loss, explored),
            "critic_loss": Mean.of(losses.half_squared_error(value, target), mask * batch["valid"]),
            "kl": Mean.of(old.kl_divergence(new), explored),
            "entropy": Mean.of(entropy, explored),
            "clip_fraction": Mean.of(clipped, explored),
        }

    def _set_stepsizes(self) -> float:
        config, share = self.config, 1.0
        if config.stepsize_schedule == "linear":
            share = max(1 - self.context.collector.samples / config.stepsize_anneal_samples, 0)
        self.solver.set_stepsize("actor_loss", share * self.schedules["actor_stepsize"])
        self.solver.set_stepsize("critic_loss", share * config.critic_stepsize)
        return share * self.schedules["actor_stepsize"]

    def _adapt_stepsize(self, kl: float) -> None:
        config, stepsize = self.config, self.schedules["actor_stepsize"]
        if config.stepsize_schedule != "adaptive":
            return
        if kl > config.target_kl * _KL_TOLERANCE:
            stepsize = max(stepsize / _STEPSIZE_FACTOR, config.actor_stepsize / _STEPSIZE_SPAN)
        elif kl < config.target_kl / _KL_TOLERANCE:
            stepsize = min(stepsize * _STEPSIZE_FACTOR, config.actor_stepsize * _STEPSIZE_SPAN)
        self.schedules["actor_stepsize"] = stepsize
