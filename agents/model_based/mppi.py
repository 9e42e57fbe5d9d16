"""An agent with no actor: it learns a model, and plans in it at every step."""

from typing import Any

import numpy as np

from handspring.agents.agent import Agent, Context
from handspring.agents.common.behaviour import Behaviour, Extras, PolicyState
from handspring.agents.configs.model_based import MPPIConfig, PlannerKeys
from handspring.agents.model_based.fitting import ModelFitter
from handspring.agents.model_based.planner import Planner


class MPPIAgent(Agent):
    def __init__(self, config: MPPIConfig, context: Context) -> None:
        super().__init__(context)
        # A saved policy has no environment to ask for its reward.
        self.config, self.fitter = config, ModelFitter(config, context, always_fit_reward=True)
        self.fitter.attach(self)
        spec = context.spec
        self._units = np.array([*spec.actions[:2], spec.action_low, spec.action_high])

    def describe_policy(self) -> dict[str, Any]:
        return {
            "kind": "planner",
            "networks": list(self.networks),
            "planner": self.config.model_dump(include=set(PlannerKeys.model_fields)),
            "learn_reward": self.config.learn_reward,
            "units": self._units,
        }

    def iterate(self) -> dict[str, float]:
        config, collector, rng = self.config, self.context.collector, self.context.rng
        planner = Planner(self.fitter.ensemble(), config, self._units, rng)
        exploring = collector.samples < config.init_samples

        def act(states: np.ndarray, memory: PolicyState) -> tuple[np.ndarray, Extras, PolicyState]:
            if exploring:
                offset, scale = self._units[:2]
                uniform = rng.uniform(-1, 1, (len(states), len(offset)))
                return (offset + scale * uniform).astype(np.float32), {}, memory
            actions, memory = planner.step(states, memory)
            return actions, {}, memory

        report = self.fitter.add(collector.batch(Behaviour(act, planner.initial_state), config))
        return report if collector.samples < config.init_samples else report | self.fitter.fit()
