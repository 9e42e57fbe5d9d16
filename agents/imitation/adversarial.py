"""GAIL (Ho and Ermon 2016) and AIRL (Fu et al. 2018), as rewards for any on-policy learner."""

import numpy as np
import tensorflow as tf

from handspring.agents.agent import Agent, Context
from handspring.agents.common import losses
from handspring.agents.common.adversary import DiscriminatorBatches, build_discriminator
from handspring.agents.common.buffers import Rows
from handspring.agents.common.returns import mean_and_std
from handspring.agents.common.rewards import RewardComponent
from handspring.agents.common.rollout import Rollout, as_rows
from handspring.agents.configs.imitation import AIRLConfig, GAILConfig
from handspring.agents.imitation import episodes
from handspring.agents.registry import build_agent
from handspring.envs.protocols import RewardBounds
from handspring.nets.heads import Actor
from handspring.solvers.batching import consecutive_rows
from handspring.solvers.gradient import GradientSolver, Parameters
from handspring.solvers.optimizers import Optimizer
from handspring.solvers.steps import BatchFunction, Mean, Tensors, as_tensors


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
            self._expert = self._expert_rows()
            self._batches = DiscriminatorBatches(self._expert, self.config, self.context)
            agent.solvers["reward"], agent.buffers["reward"] = self.solver, self._batches.past
            agent.schedules["round_iters_left"] = 0

    def possible_bounds(self) -> RewardBounds | None:
        return None

    def relabel(self, rollout: Rollout) -> tuple[np.ndarray, dict[str, float]]:
        config, comm, valid = self.config, self.context.comm, rollout.valid
        steps = rollout.inputs, rollout.extras["applied"], rollout.next_inputs, rollout.terminated
        columns = self.describe(*steps)
        report = self._train(rollout.by_episode(columns)) if config.train_reward else {}
        learned, paid = self._score(as_rows(columns)).reshape(valid.shape), valid
        if config.score_episodes:
            learned, paid = episodes.running_sums(learned, rollout.ended), valid & rollout.ended
        if isinstance(config, GAILConfig):
            learned = gail_reward(learned, config.reward_form)
        mean, std = mean_and_std(learned[paid], comm)
        lowest, highest = np.nan_to_num(comm.extremes(learned[paid]), posinf=0, neginf=0).tolist()
        report["learned_reward"] = mean
        report |= {"learned_reward_min": lowest, "learned_reward_max": highest}
        if config.normalize_rewards:
            learned = (learned - mean) / (std + 1e-6)
        rewards = config.learned_reward_weight * learned * paid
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
        before, after = (
            potential(states)[:, 0]
            for states in (rows["features"][:, : len(self._seen)], rows["following"])
        )
        after = tf.where(rows["terminated"], tf.zeros_like(after), after)
        return self.config.discount * after - before

    def logit(self, rows: Tensors) -> tf.Tensor:
        score = self.scorer(rows["features"])[:, 0]
        if isinstance(self.config, GAILConfig):
            return score
        log_prob = self._actor.log_prob(rows["inputs"], rows["actions"])
        return score + self.shaping(rows) - tf.stop_gradient(log_prob)

    def objective(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        expert, agent = (self._judged(self.logit, batch, side) for side in ("expert_", "agent_"))
        loss = cross_entropy = losses.cross_entropy_gan(expert, agent)
        if self.config.disc_grad_penalty:
            loss += self.config.disc_grad_penalty * self._judged(self._penalty, batch, "expert_")
        values = {
            "disc_loss": loss,
            "disc_cross_entropy": cross_entropy,
            "disc_expert_mean": tf.sigmoid(expert),
            "disc_agent_mean": tf.sigmoid(agent),
        }
        return {name: Mean.of(value, mask) for name, value in values.items()}

    def _judged(self, term: episodes.Term, batch: Tensors, side: str) -> tf.Tensor:
        """[B] `term` of one side's steps, or its sum over each of that side's episodes."""
        rows = {key.removeprefix(side): v for key, v in batch.items() if key.startswith(side)}
        return episodes.summed(term, rows) if self.config.score_episodes else term(rows)

    def _penalty(self, rows: Tensors) -> tf.Tensor:
        return losses.gradient_penalty(self.scorer.score_and_slope(rows["features"])[1])

    def _expert_rows(self) -> Rows:
        shown = self.context.demonstrations
        assert shown
        rows = self.describe(shown.inputs, shown.actions, shown.next_inputs, shown.terminated)
        kept = shown.has_next | shown.terminated | (not self.config.needs_transitions)
        rows["last"] = shown.last | ~np.roll(kept, -1)
        return {key: values[kept] for key, values in rows.items()}

    def _score(self, rows: Rows) -> np.ndarray:
        config = self.config
        if isinstance(config, AIRLConfig) and config.reward_form == "logit":
            return self._logits(as_tensors(rows))
        return self.scorer.to_numpy()(rows["features"])[:, 0]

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

        rng, (expert, agent) = context.rng, self._batches.draw(fresh, config.disc_steps)
        both = np.concatenate([expert["features"], agent["features"]])
        for network in self.networks.values():
            network.input_norm.update(both[:, : network.input_norm.mean.shape[0]], context.comm)
        rows, whole = consecutive_rows(config.disc_steps, self._batches.width), {}
        if config.score_episodes:
            whole = _sided(self._expert, fresh)
            expert, agent = (episodes.draw(side, rows.size, rng) for side in (self._expert, fresh))
            rows = np.where(len(fresh["last"]), rows, -1)
        for part in np.split(rows, len(rows) if config.disc_stop_loss else 1):
            report = self.solver.minimize(_sided(expert, agent), part, whole)
            if report["disc_cross_entropy"] < config.disc_stop_loss:
                break
        return report | {"disc_stepsize": stepsize}


def _sided(expert: Rows, agent: Rows) -> Rows:
    sides = {"expert": expert, "agent": agent}
    return {f"{side}_{key}": values for side, rows in sides.items() for key, values in rows.items()}
