"""The update: a trust region on importance-weighted advantages."""

import math

import numpy as np
import tensorflow as tf

from handspring.agents.agent import Agent, Context
from handspring.agents.common import losses, returns
from handspring.agents.common.buffers import Rows
from handspring.agents.common.building import build_actor, sampling, value_normalizer
from handspring.agents.common.rollout import Rollout
from handspring.agents.configs.on_policy import HTRPOConfig
from handspring.agents.htrpo.pairs import Episodes
from handspring.agents.policy_gradient.steps import natural_gradient
from handspring.nets.heads import Critic
from handspring.solvers.gradient import GradientSolver, Parameters
from handspring.solvers.natural import NaturalSolver, Outcome
from handspring.solvers.optimizers import Optimizer
from handspring.solvers.steps import BatchFunction, Mean, Tensors, as_tensors

_TRIES, _LEAST_GAIN_SHARE, _DIVERGENCE_SLACK = 10, 0.1, 1.5


class HTRPOAgent(Agent):
    def __init__(self, config: HTRPOConfig, context: Context) -> None:
        super().__init__(context)
        self.config, comm = config, context.comm
        self.actor = actor = build_actor(config, context, math.exp(config.init_log_std))
        norms = actor.input_norm, value_normalizer(None, config)
        self.critic = Critic(config.critic_net, *norms, context.shared_rng, context.spec.goal_size)
        self.networks = {"actor": actor, "critic": self.critic}
        self.solver = NaturalSolver(
            comm, actor.trainable, self._gain, self._divergence, self._floor
        )
        self._old_log_prob = BatchFunction(self._log_prob)
        critic = Parameters(self.critic.trainable, Optimizer("adam", config.critic_stepsize))
        self._critic_solver = GradientSolver(comm, {"critic_loss": critic}, self._fit_critic)
        self.solvers["critic"] = self._critic_solver
        if config.actor_stepsize:
            plain = Parameters(actor.trainable, Optimizer("adam", config.actor_stepsize))
            self._adam = GradientSolver(comm, {"actor_loss": plain}, self._fit_actor)
            self.solvers["actor"] = self._adam
        self.schedules["longest_episode"] = 1

    def iterate(self) -> dict[str, float]:
        rollout = self.context.collector.batch(sampling(self.actor, self.context.rng), self.config)
        return self.learn(rollout)

    def learn(self, rollout: Rollout) -> dict[str, float]:
        comm = self.context.comm
        rows, pairs, report = self.transitions(rollout)
        if not comm.sum(len(rows["inputs"])):
            return report
        value, discount = self.critic.numpy_value(), self.config.discount
        targets = rows["rewards"] + discount * ~rows["terminated"] * value(rows["next_inputs"])
        errors = targets - value(rows["inputs"])
        policy_rows = {key: rows[key] for key in ("inputs", "actions", "old_log_prob")} | {
            "advantages": returns.whiten(errors, np.ones(len(errors), dtype=bool), comm),
            "share": discount ** rows["steps"] * rows["weights"] / pairs,
        }
        report |= self._improve_policy(policy_rows)
        self.critic.rescale(targets, comm)
        fitted = {"inputs": rows["inputs"], "targets": targets[:, None]}
        report |= self._critic_solver.minimize_whole(fitted, self.config.critic_steps)
        self.actor.input_norm.update(rows["inputs"], comm)
        return report | {"explained_variance": returns.explained_variance(errors, targets, comm)}

    def transitions(self, rollout: Rollout) -> tuple[Rows, int, dict[str, float]]:
        """This rank's weighted rows; the pairs of an episode and a goal on all ranks; a report."""
        config, episodes = self.config, Episodes(rollout, self.context)
        moved, count = self.context.comm.sum([episodes.moved.sum(), len(episodes.moved)]).tolist()
        goals = episodes.choose_goals(config)

        def log_prob(inputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
            return self._old_log_prob(as_tensors({"inputs": inputs, "actions": actions}))

        rows, pairs = episodes.in_hindsight(goals, config, log_prob), moved * len(goals)
        if config.use_real_goals:
            real, pairs = episodes.as_they_were(log_prob), pairs + count
            rows = {key: np.concatenate([rows[key], real[key]]) for key in rows}
        longest = max(self.schedules["longest_episode"], episodes.longest)
        self.schedules["longest_episode"] = longest
        if not config.use_env_reward:
            rows["rewards"] = rows["success"] * (longest - rows["steps"])
        return rows, pairs, {"valid_episode_share": moved / max(count, 1), "goals": len(goals)}

    def _improve_policy(self, rows: Rows) -> dict[str, float]:
        config, data = self.config, as_tensors(rows)
        if config.actor_stepsize:
            report = self._adam.minimize_whole(rows, 1)
            self._floor()
            return report | {"divergence": self.solver.divergence.value(data)}
        gradient, sample = self.solver.gain.gradient(data), data
        if config.fisher_share < 1:
            part = _subsample(rows, config.fisher_share, self.context.rng)
            sample = as_tensors(part | {"share": part["share"] / config.fisher_share})
        direction, ascent = natural_gradient(self.solver, gradient, sample, config)
        outcome, predicted = Outcome(), 0.0
        curved = self.solver.divergence.hessian_product(sample, direction)
        if ascent and (squared := direction @ (curved + config.damping * direction)) > 0:
            stepsize = math.sqrt(2 * config.max_divergence / squared)
            predicted = stepsize * ascent

            def accept(tried: Outcome) -> bool:
                gained = tried.improvement > _LEAST_GAIN_SHARE * tried.scale * predicted
                return gained and tried.divergence < _DIVERGENCE_SLACK * config.max_divergence

            outcome = self.solver.search(stepsize * direction, data, accept, 0.5, _TRIES)
        return {
            "divergence": outcome.divergence,
            "surrogate_improvement": outcome.improvement,
            "predicted_improvement": outcome.scale * predicted,
            "gradient_norm": math.hypot(*gradient),
        }

    def _log_prob(self, data: Tensors) -> tf.Tensor:
        return self.actor.distribution(self.actor(data["inputs"])).log_prob(data["actions"])

    def _gain(self, data: Tensors) -> tf.Tensor:
        policy = self.actor.distribution(self.actor(data["inputs"]))
        gain = tf.exp(policy.log_prob(data["actions"]) - data["old_log_prob"]) * data["advantages"]
        return tf.reduce_sum(data["share"] * (gain + self.config.entropy_weight * policy.entropy()))

    def _divergence(self, data: Tensors) -> tf.Tensor:
        log_ratio = data["old_log_prob"] - self._log_prob(data)
        terms = 0.5 * tf.square(log_ratio) if self.config.quadratic_kl else log_ratio
        return (1 - self.config.discount) * tf.reduce_sum(data["share"] * terms)

    def _fit_actor(self, data: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        return {"actor_loss": Mean(-self._gain(data), tf.reduce_sum(data["share"]))}

    def _fit_critic(self, data: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        target = self.critic.output_norm(data["targets"])
        errors = losses.half_squared_error(self.critic(data["inputs"]), target)
        return {"critic_loss": Mean.of(errors, tf.ones_like(errors))}

    def _floor(self) -> None:
        self.actor.floor_log_std(self.config.min_log_std)


def _subsample(
    rows: dict[str, np.ndarray], share: float, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    count = len(rows["inputs"])
    chosen = rng.permutation(count)[: math.ceil(share * count)]
    return {key: values[chosen] for key, values in rows.items()}
