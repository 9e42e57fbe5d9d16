"""GAIL (Ho and Ermon 2016) and AIRL (Fu et al. 2018), as rewards for any on-policy learner."""

import numpy as np
import tensorflow as tf

from agents import losses
from agents.adversary import Contrast, build_discriminator
from agents.agent import Agent, Context
from agents.buffers import Rows
from agents.configs.imitation import AIRLConfig, GAILConfig
from agents.registry import build_agent
from agents.returns import mean_and_std
from agents.rewards import RewardComponent
from agents.rollout import Rollout, as_rows
from envs.protocols import RewardBounds
from nets.heads import Actor
from solvers.batching import consecutive_rows
from solvers.gradient import GradientSolver, Parameters
from solvers.optimizers import Optimizer
from solvers.steps import BatchFunction, Mean, Tensors, as_tensors


def build_adversarial(config: GAILConfig | AIRLConfig, context: Context) -> Agent:
    return build_agent(config.learner_config(), context, AdversarialReward(config, context))


def gail_reward(logit: np.ndarray, form: str) -> np.ndarray:
    if form == "logit":
        return logit
    return np.logaddexp(0, logit) if form == "survive" else -np.logaddexp(0, -logit)


class AdversarialReward(RewardComponent):
    """GAIL's logit is one network's output. AIRL's adds a shaping term, less the log-likelihood."""

    def __init__(self, config: GAILConfig | AIRLConfig, context: Context) -> None:
        super().__init__(context)
        self.config, spec = config, context.spec
        self._seen = config.reward_inputs or list(range(spec.input_size))
        size = len(self._seen) + (0 if config.state_only else spec.action_size)
        self.scorer = build_discriminator(config.disc_net, size, config, context)
        self.networks = {"reward": self.scorer}
        if isinstance(config, AIRLConfig):
            shaping = build_discriminator(config.shaping_net, len(self._seen), config, context)
            self.networks["reward_shaping"] = shaping
        variables = [v for network in self.networks.values() for v in network.trainable]
        optimizer = Optimizer("adam", config.disc_stepsize, config.disc_momentum)
        parameters = {"disc_loss": Parameters(variables, optimizer, config.disc_weight_decay)}
        self.solver = GradientSolver(context.comm, parameters, self.objective, config.compile)
        self._logits = BatchFunction(self.logit)

    def attach(self, agent: Agent) -> None:
        actor = agent.networks["actor"]
        assert isinstance(actor, Actor)
        self._actor, self._schedules = actor, agent.schedules
        agent.networks |= self.networks
        if self.config.train_reward:
            self._contrast = Contrast(self._expert_rows(), self.config, self.context)
            agent.solvers["reward"], agent.buffers["reward"] = self.solver, self._contrast.past
            agent.schedules["round_iters_left"] = 0

    def possible_bounds(self) -> RewardBounds | None:
        return None

    def relabel(self, rollout: Rollout) -> tuple[np.ndarray, dict[str, float]]:
        config, comm, valid = self.config, self.context.comm, rollout.valid
        steps = rollout.inputs, rollout.extras["applied"], rollout.next_inputs, rollout.terminated
        rows = as_rows(self.describe(*steps))
        fresh = {key: values[valid.ravel()] for key, values in rows.items()}
        report = self._train(fresh) if config.train_reward else {}
        learned = self._score(rows).reshape(valid.shape)
        mean, std = mean_and_std(learned[valid], comm)
        extremes = comm.max([(sign * learned[valid]).max(initial=-1e30) for sign in (-1.0, 1.0)])
        report |= {"learned_reward": mean, "learned_reward_min": -float(extremes[0])}
        report["learned_reward_max"] = float(extremes[1])
        if config.normalize_rewards:
            learned = (learned - mean) / (std + 1e-6)
        rewards = config.learned_reward_weight * learned
        return rewards + rollout.rewards if config.use_task_reward else rewards, report

    def describe(
        self, inputs: np.ndarray, actions: np.ndarray, following: np.ndarray, terminated: np.ndarray
    ) -> Rows:
        """What the logit needs of each step."""
        spec, features = self.context.spec, inputs[..., self._seen]
        if not self.config.state_only:
            features = np.concatenate([features, spec.encode_actions(actions)], axis=-1)
        if isinstance(self.config, GAILConfig):
            return {"features": features}
        if not spec.discrete:
            actions = np.clip(actions, spec.action_low, spec.action_high).astype(inputs.dtype)
        ends = {"following": following[..., self._seen], "terminated": terminated}
        return {"features": features, "inputs": inputs, "actions": actions} | ends

    def shaping(self, rows: Tensors) -> tf.Tensor:
        potential = self.networks["reward_shaping"]
        after = tf.where(
            rows["terminated"][:, None],
            0.0 * rows["following"][:, :1],
            potential(rows["following"]),
        )
        return (self.config.discount * after - potential(rows["features"][:, : len(self._seen)]))[
            :, 0
        ]

    def logit(self, rows: Tensors) -> tf.Tensor:
        score = self.scorer(rows["features"])[:, 0]
        if isinstance(self.config, GAILConfig):
            return score
        log_prob = self._actor.log_prob(rows["inputs"], rows["actions"])
        return score + self.shaping(rows) - tf.stop_gradient(log_prob)

    def objective(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        expert, agent = (
            self.logit({k.removeprefix(side): v for k, v in batch.items() if k.startswith(side)})
            for side in ("expert_", "agent_")
        )
        loss = cross_entropy = losses.cross_entropy_gan(expert, agent)
        if self.config.disc_grad_penalty:
            slope = self.scorer.score_and_slope(batch["expert_features"])[1]
            loss += self.config.disc_grad_penalty * losses.gradient_penalty(slope)
        values = {
            "disc_loss": loss,
            "disc_cross_entropy": cross_entropy,
            "disc_expert_mean": tf.sigmoid(expert),
            "disc_agent_mean": tf.sigmoid(agent),
        }
        return {name: Mean.of(value, mask) for name, value in values.items()}

    def _expert_rows(self) -> Rows:
        shown = self.context.demonstrations
        assert shown
        rows = self.describe(shown.inputs, shown.actions, shown.next_inputs, shown.terminated)
        if isinstance(self.config, GAILConfig):
            return rows
        return {key: values[shown.has_next | shown.terminated] for key, values in rows.items()}

    def _score(self, rows: Rows) -> np.ndarray:
        config = self.config
        if isinstance(config, AIRLConfig) and config.reward_form == "logit":
            return self._logits(as_tensors(rows))
        score = self.scorer.to_numpy()(rows["features"])[:, 0]
        return gail_reward(score, config.reward_form) if isinstance(config, GAILConfig) else score

    def _train(self, fresh: Rows) -> dict[str, float]:
        config, context, schedules = self.config, self.context, self._schedules
        if schedules["round_iters_left"]:
            schedules["round_iters_left"] -= 1
            return {}
        done = min(context.collector.samples / max(config.schedule_samples, 1), 1)
        schedules["round_iters_left"] = round(done * (config.final_round_iters - 1))
        stepsize = config.disc_stepsize * 0.1 ** sum(
            done >= at for at in config.disc_stepsize_drops
        )
        self.solver.set_stepsize("disc_loss", stepsize)

        expert, agent = self._contrast.draw(fresh, config.disc_steps)
        both = np.concatenate([expert["features"], agent["features"]])
        for network in self.networks.values():
            network.input_norm.update(both[:, : network.input_norm.mean.shape[0]], context.comm)
        data = {f"expert_{key}": values for key, values in expert.items()}
        data |= {f"agent_{key}": values for key, values in agent.items()}
        rows = consecutive_rows(config.disc_steps, self._contrast.width)
        for part in np.split(rows, len(rows) if config.disc_stop_loss else 1):
            report = self.solver.minimize(data, part)
            if report["disc_cross_entropy"] < config.disc_stop_loss:
                break
        return report | {"disc_stepsize": stepsize}
