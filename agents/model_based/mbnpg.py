"""Model-based NPG (Rajeswaran et al. 2020): NPG on episodes that a learned ensemble imagines."""

import numpy as np

from handspring.agents.agent import Agent, Context
from handspring.agents.common.behaviour import Behaviour
from handspring.agents.common.building import sampling
from handspring.agents.common.rollout import Rollout
from handspring.agents.configs.model_based import MBNPGConfig
from handspring.agents.model_based.ensemble import Ensemble
from handspring.agents.model_based.fitting import ModelFitter, model_actions
from handspring.agents.policy_gradient.agent import PolicyGradientAgent
from handspring.envs.protocols import EnvSpec, as_vector

_RESET_ENVS = 32


class ModelBasedAgent(Agent):
    def __init__(self, config: MBNPGConfig, context: Context) -> None:
        super().__init__(context)
        self.config, self.learner = config, PolicyGradientAgent(config, context)
        self.networks, self.solvers = dict(self.learner.networks), dict(self.learner.solvers)
        self.fitter = ModelFitter(config, context)
        self.fitter.attach(self)
        self._starter = context.make_env(_RESET_ENVS)

    def iterate(self) -> dict[str, float]:
        config, context, actor = self.config, self.context, self.learner.actor
        real = context.collector.batch(sampling(actor, context.rng), config)
        report = self.fitter.add(real)
        actor.input_norm.update(real.inputs[real.valid], context.comm)
        if context.collector.samples < config.init_samples:
            return report
        report |= self.fitter.fit()
        ensemble = self.fitter.ensemble()
        for _ in range(config.inner_steps):
            behaviour = sampling(actor, context.rng)
            dream = imagine(ensemble, behaviour, self.start_states(), config, context.spec)
            report |= self.learner.learn(dream)
        total, episodes = context.comm.sum([dream.rewards[dream.valid].sum(), dream.valid.shape[1]])
        return report | {"imagined_return": float(total / episodes)}

    def start_states(self) -> np.ndarray:
        rng, count = (
            self.context.rng,
            max(self.context.comm.share(self.config.imagined_episodes), 1),
        )
        seeds = rng.integers(2**31, size=-(-count // _RESET_ENVS)).tolist()
        starts = np.concatenate([as_vector(self._starter.reset(seed=s)[0]) for s in seeds])[:count]
        if self.config.start_states == "buffer" and len(seen := self.fitter.kept()["states"]):
            starts[: count // 2] = seen[rng.integers(len(seen), size=count // 2)]
        return starts


def imagine(
    ensemble: Ensemble, behaviour: Behaviour, starts: np.ndarray, config: MBNPGConfig, spec: EnvSpec
) -> Rollout:
    """Every member plays one episode from each of `starts`."""
    states, records = np.tile(starts, (len(ensemble.members), 1)), []
    running = np.ones(len(states), dtype=bool)
    memory = behaviour.initial_state(len(states))
    for step in range(config.horizon):
        applied, extras, memory = behaviour.act(states, memory)
        actions = model_actions(applied, spec)
        following = ensemble.step(states, actions)
        rewards, terminated = (
            ensemble.reward(states, actions, following),
            ensemble.terminated(following),
        )
        if config.disagreement_limit:
            others = np.array([member(states, actions) for member in ensemble.members])
            unsure = (
                np.square(others - following).mean(axis=2).max(axis=0) > config.disagreement_limit
            )
            rewards, terminated = rewards + config.disagreement_reward * unsure, terminated | unsure
        truncated = ~terminated & (step == config.horizon - 1)
        extras |= {"applied": applied, "steps": np.full(len(states), step)}
        ends = terminated, truncated, np.zeros_like(running)
        records.append((states, following, rewards, *ends, running, extras))
        states, running = following, running & ~terminated
        if not running.any():
            break
    return Rollout.stack(records)
