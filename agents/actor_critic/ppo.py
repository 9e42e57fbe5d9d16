"""Proximal policy optimisation (Schulman et al. 2017), with DeepMimic's exploration and bounds."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from handspring.agents.actor_critic.anchor import Anchor, anchor_loss
from handspring.agents.actor_critic.averaging import AveragedActor
from handspring.agents.actor_critic.base import ActorCritic, critic_inputs
from handspring.agents.actor_critic.symmetry import symmetrize
from handspring.agents.actor_critic.warm_start import warm_start
from handspring.agents.agent import Agent, Context
from handspring.agents.common import losses, returns
from handspring.agents.common.building import behaviour_columns, fixed_normalizer, value_normalizer
from handspring.agents.common.rewards import RewardComponent
from handspring.agents.common.rollout import Rollout, as_rows
from handspring.agents.common.sequences import CriticMemory, Sequences
from handspring.agents.configs.actor_critic import PPOConfig
from handspring.envs.protocols import RewardBounds
from handspring.nets.heads import Actor, Critic
from handspring.solvers.communicator import Communicator
from handspring.solvers.gradient import GradientSolver
from handspring.solvers.steps import Mean, Tensors

BOUND_LOSS_WEIGHT = 10.0
_KL_TOLERANCE, _STEPSIZE_FACTOR, _STEPSIZE_SPAN = 1.25, 1.2, 30.0


class PPOAgent(Agent):
    """PPO. A subclass may override `policy_loss`, and declare keys of its own in `Config`."""

    Config: ClassVar[type[PPOConfig]] = PPOConfig

    def __init__(
        self, config: PPOConfig, context: Context, reward: RewardComponent | None = None
    ) -> None:
        super().__init__(context)
        self.config, self.reward = config, reward or RewardComponent(context)
        if config.critic_units == "raw":
            value_norm = fixed_normalizer(1)
        else:
            value_norm = value_normalizer(self.reward.possible_bounds(), config)
        self.parts = ActorCritic(config, self, value_norm, config.learn_noise)
        self.solver = GradientSolver(
            context.comm, self.parts.parameters(), self.objective, config.compile
        )
        self.networks = {"actor": self.parts.actor, "critic": self.parts.critic}
        self.anchor = Anchor(config, self, self.parts.actor)
        self.solvers = {"actor_critic": self.solver}
        self._stepsizes = Stepsizes(config, self, self.solver)
        self._memory = CriticMemory() if config.critic_net.memory else None
        self.memories = {"critic": self._memory} if self._memory else {}
        self.reward.attach(self)
        find_mirrors = context.spec.find_mirrors
        self._mirrors = find_mirrors() if config.mirror_symmetry and find_mirrors else None
        self._symmetrize()
        memory = config.policy_averaging
        self._average = AveragedActor(self.parts.actor, memory, self) if memory else None

    def prepare(self) -> None:
        warm_start(self.parts.actor, self.context, self.config)
        if self._average:
            self._average.restart()

    def iterate(self) -> dict[str, float]:
        self.anchor.fix_at_start()
        report = self.parts.collect_and(self.learn)
        self._symmetrize()
        if self._average:
            self._average.update()
        return report

    def describe_policy(self) -> dict[str, Any]:
        critic = ["critic"] * self.config.share_critic
        return super().describe_policy() | {"networks": ["actor", *critic]}

    def _symmetrize(self) -> None:
        if mirrors := self._mirrors:
            symmetrize(self.parts.actor, mirrors["inputs"], mirrors["actions"])
            symmetrize(self.parts.critic, mirrors["critic_inputs"])

    def learn(self, rollout: Rollout) -> dict[str, float]:
        config, comm, valid = self.config, self.context.comm, rollout.valid
        rewards, report = self.reward.relabel(rollout)
        critic, bounds = self.parts.critic, self.reward.bounds()
        advantages, fit = fit_targets(critic, rollout, rewards, bounds, config, comm, self._memory)
        errors, targets = advantages[valid], fit["targets"][valid]
        report["explained_variance"] = returns.explained_variance(errors, targets, comm)
        advantages = returns.whiten(advantages, rollout.extras["explored"] & valid, comm)
        advantages = np.clip(advantages, -config.norm_adv_clip, config.norm_adv_clip)
        columns = surrogate_columns(config, rollout, self.parts.actor)
        data = as_rows(columns | fit | {"advantages": advantages})
        data |= self.anchor.columns(data["inputs"])
        sequences = Sequences.of(valid, critic.sequence_length, comm)
        rows = sequences.minibatches(self.context.rng, config.mini_batch_size, config.epochs)
        report["actor_stepsize"] = self._stepsizes.set()
        report |= self.solver.minimize(data, rows)
        self._stepsizes.adapt(report["kl"])
        return report

    def policy_loss(self, log_ratio: tf.Tensor, advantages: tf.Tensor) -> tf.Tensor:
        """[B] the loss of each sample in a minibatch: by default, the clipped surrogate.

        The entropy bonus and the penalties on actions are added to it. It is traced once into a
        graph, so write it with TensorFlow's operations.

        Args:
            log_ratio: [B] the action's log-probability now, minus that when it was taken.
            advantages: [B] standardised over all ranks, and clipped to `NormAdvClip`.
        """
        return losses.clipped_surrogate(log_ratio, advantages, self.config.ratio_clip)

    def objective(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        config, parts = self.config, self.parts
        terms = surrogate_terms(config, parts, batch, batch["advantages"], self.policy_loss)
        means = {name: Mean.of(term, mask * batch["explored"]) for name, term in terms.items()}
        fitting = critic_inputs(batch), batch["old_values"], batch["targets"]
        loss = value_loss(config, parts.critic, *fitting, batch.get("critic_memory"))
        return means | {"critic_loss": Mean.of(loss, mask)}


class Stepsizes:
    """Follows `StepsizeSchedule`, for a solver with an `actor_loss` and a `critic_loss`."""

    def __init__(self, config: PPOConfig, agent: Agent, solver: GradientSolver) -> None:
        self._config, self._agent, self._solver = config, agent, solver
        agent.schedules["actor_stepsize"] = config.actor_stepsize

    def set(self) -> float:
        """Returns the actor's."""
        config, share = self._config, 1.0
        if config.stepsize_schedule == "linear":
            samples = self._agent.context.collector.samples
            share = max(1 - samples / config.stepsize_anneal_samples, 0)
        stepsize = share * self._agent.schedules["actor_stepsize"]
        self._solver.set_stepsize("actor_loss", stepsize)
        self._solver.set_stepsize("critic_loss", share * config.critic_stepsize)
        return stepsize

    def adapt(self, kl: float) -> None:
        config, stepsize = self._config, self._agent.schedules["actor_stepsize"]
        if config.stepsize_schedule != "adaptive":
            return
        if kl > config.target_kl * _KL_TOLERANCE:
            stepsize = max(stepsize / _STEPSIZE_FACTOR, config.actor_stepsize / _STEPSIZE_SPAN)
        elif kl < config.target_kl / _KL_TOLERANCE:
            stepsize = min(stepsize * _STEPSIZE_FACTOR, config.actor_stepsize * _STEPSIZE_SPAN)
        self._agent.schedules["actor_stepsize"] = stepsize


def fit_targets(
    critic: Critic,
    rollout: Rollout,
    rewards: np.ndarray,
    bounds: RewardBounds | None,
    config: PPOConfig,
    comm: Communicator,
    memory: CriticMemory | None = None,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Advantages, and the critic's `old_values` and `targets`, to which it is also rescaled."""
    seen, columns, limits = rollout.for_critic(), {}, (bounds, config.discount)
    if memory:
        values, following, columns["critic_memory"] = memory.values(critic.to_numpy(), seen)
        values, following = returns.within_bounds(seen, values, following, *limits)
    else:
        values, following = returns.state_values(seen, critic.numpy_value(), *limits)
    advantages = returns.lambda_advantages(
        rewards, values, following, rollout.ended, rollout.valid, config.discount, config.td_lambda
    )
    targets = np.clip(values + advantages, *returns.value_range(bounds, config.discount))
    critic.rescale(targets[rollout.valid], comm)
    return advantages, columns | {"old_values": values[..., None], "targets": targets[..., None]}


def surrogate_columns(config: PPOConfig, rollout: Rollout, actor: Actor) -> dict[str, np.ndarray]:
    following = {"next_inputs": rollout.next_inputs} if config.smoothness_penalty else {}
    calm = {"calm": calmest_outputs(rollout, actor)} if config.target_change_penalty else {}
    return behaviour_columns(rollout, actor) | following | calm


def calmest_outputs(rollout: Rollout, actor: Actor) -> np.ndarray:
    """[T, N, size] the mean that would least jolt the targets, given the means on either side.

    The distance from it has the gradient of the summed squared jolts, with no second pass through
    the network. The jolts leave out the exploration's noise, or the policy would learn to keep it.
    """
    extras, norm = rollout.extras, actor.output_norm.get_state()
    means, steady = extras["outputs"], (extras["steady"] - norm["mean"]) / norm["std"]
    jolts = means[1:] - means[:-1] - (steady[1:] - extras["actions"][:-1])
    jolts *= ~rollout.ended[:-1, :, None]
    return means + np.diff(jolts, axis=0, prepend=0, append=0) / 2


def surrogate_terms(
    config: PPOConfig,
    parts: ActorCritic,
    batch: Tensors,
    advantages: tf.Tensor,
    policy_loss: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
) -> Tensors:
    """[B] the actor's loss, and what is logged with it."""
    actor = parts.actor
    outputs = actor(batch["inputs"], memory=batch.get("memory"))
    new = actor.distribution(outputs)
    old = actor.distribution(batch["old_outputs"], batch["old_log_std"])
    log_ratio = new.log_prob(batch["actions"]) - old.log_prob(batch["actions"])
    loss, entropy = policy_loss(log_ratio, advantages), new.entropy()
    if loss.shape != log_ratio.shape:
        raise ValueError(
            f"policy_loss must return one loss for each sample, of shape {log_ratio.shape}, and "
            f"not {loss.shape}. Leave out any mean or sum."
        )
    if config.entropy_weight:
        loss -= config.entropy_weight * entropy
    if not actor.discrete:
        loss += BOUND_LOSS_WEIGHT * parts.bound_loss(outputs)
        loss += config.action_penalty * tf.reduce_sum(tf.square(outputs), axis=1)
        if config.anchor_penalty:
            loss += config.anchor_penalty * anchor_loss(outputs, batch)
        if config.smoothness_penalty:
            change = actor(batch["next_inputs"]) - outputs
            loss += config.smoothness_penalty * tf.reduce_sum(tf.square(change), axis=1)
        if config.target_change_penalty:
            away = tf.square(outputs - batch["calm"])
            loss += 2 * config.target_change_penalty * tf.reduce_sum(away, axis=1)
    clipped = tf.cast(tf.abs(tf.exp(log_ratio) - 1) > config.ratio_clip, loss.dtype)
    kl = old.kl_divergence(new)
    return {"actor_loss": loss, "kl": kl, "entropy": entropy, "clip_fraction": clipped}


def value_loss(
    config: PPOConfig,
    critic: Critic,
    inputs: tf.Tensor,
    old_values: tf.Tensor,
    targets: tf.Tensor,
    memory: tf.Tensor | None = None,
) -> tf.Tensor:
    old, wanted = critic.output_norm(old_values), critic.output_norm(targets)
    return losses.clipped_value_loss(critic(inputs, memory=memory), old, wanted, config.value_clip)
