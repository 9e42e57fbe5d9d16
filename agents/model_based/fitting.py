"""Fits a dynamics ensemble, and a reward, to real transitions."""

from typing import Any

import numpy as np
import tensorflow as tf

from handspring.agents.agent import Agent, Context
from handspring.agents.common.buffers import ReplayBuffer, Rows
from handspring.agents.common.rollout import Rollout
from handspring.agents.configs.model_based import MBNPGConfig, MPPIConfig
from handspring.agents.model_based.ensemble import Ensemble
from handspring.envs.protocols import EnvSpec, Scaling
from handspring.nets.heads import Head
from handspring.nets.spec import NetSpec
from handspring.normalizers.running import Normalizer
from handspring.solvers.batching import minibatch_rows
from handspring.solvers.communicator import Communicator
from handspring.solvers.gradient import GradientSolver, Parameters
from handspring.solvers.optimizers import Optimizer
from handspring.solvers.steps import Mean, Tensors

_CONSTANT = 1e-7


def model_actions(applied: np.ndarray, spec: EnvSpec) -> np.ndarray:
    if spec.discrete:
        return spec.encode_actions(applied)
    return np.clip(applied, spec.action_low, spec.action_high).astype(applied.dtype)


class ModelFitter:
    def __init__(
        self, config: MBNPGConfig | MPPIConfig, context: Context, always_fit_reward: bool = False
    ) -> None:
        self._config, self._context, spec = config, context, context.spec
        self.buffer = ReplayBuffer(context.comm.share(config.replay_buffer_size), context.rng)
        size, known = spec.input_size, spec.input_size + spec.action_size
        self.members = [self._build(config.model_net, known, size) for _ in range(config.models)]
        self.networks = {f"model{index}": member for index, member in enumerate(self.members)}
        self._solvers = {"model": self._solver(self.networks)}
        self.rules = spec.rules._replace(model_reward=None) if config.learn_reward else spec.rules
        if always_fit_reward or not self.rules.model_reward:
            reward = {"model_reward": self._build(config.reward_net, known + size, 1)}
            self.networks = self.networks | reward
            self._solvers["model_reward"] = self._solver(reward)
        self._untrained = {name: solver.get_state() for name, solver in self._solvers.items()}

    def attach(self, agent: Agent) -> None:
        agent.networks |= self.networks
        agent.solvers |= self._solvers
        agent.buffers["real"] = self.buffer

    def ensemble(self) -> Ensemble:
        states = {name: network.to_numpy().get_state() for name, network in self.networks.items()}
        return Ensemble.of(states, self.rules, self._context.spec.discrete)

    def add(self, rollout: Rollout) -> dict[str, float]:
        """Store `rollout`. Reports each member's loss on it, before any has been fitted to it."""
        columns = {
            "states": rollout.inputs,
            "actions": model_actions(rollout.extras["applied"], self._context.spec),
            "following": rollout.next_inputs,
            "rewards": rollout.rewards.astype(np.float32),
        }
        rows = rollout.by_episode(columns)
        self.buffer.add(rows)
        scale = self.members[0].output_norm.std.numpy()
        totals = [
            np.square(
                (member(rows["states"], rows["actions"]) - rows["following"])
                / np.where(scale, scale, np.inf)
            ).sum()
            for member in self.ensemble().members
        ]
        *totals, count = self._context.comm.sum([*totals, rows["states"].size])
        return {
            f"model{i}_new_loss": float(total / max(count, 1)) for i, total in enumerate(totals)
        }

    def kept(self) -> Rows:
        rows, limit = self.buffer.by_age(np.arange(self.buffer.size)), self._config.max_episodes
        ends = np.flatnonzero(rows["last"])
        own = max(self._context.comm.share(limit), 1) if limit else len(ends)
        first = ends[-own - 1] + 1 if own < len(ends) else 0
        return {key: values[first:] for key, values in rows.items()}

    def fit(self) -> dict[str, float]:
        rows, context = self.kept(), self._context
        if self._config.refresh_models:
            rng = np.random.default_rng(context.comm.broadcast(context.rng.integers(2**63)))
            for network in self.networks.values():
                network.reinitialize(rng)
            for name, solver in self._solvers.items():
                solver.set_state(self._untrained[name])
        known = np.hstack([rows["states"], rows["actions"]])
        report = self._fit("model", known, rows["following"] - rows["states"])
        if "model_reward" in self._solvers:
            # On predicted states, as it will meet them: each row's from the members in turn.
            predicted, members = np.empty_like(rows["states"]), self.ensemble().members
            for index, member in enumerate(members):
                own = slice(index, None, len(members))
                predicted[own] = member(rows["states"][own], rows["actions"][own])
            report |= self._fit(
                "model_reward", np.hstack([known, predicted]), rows["rewards"][:, None]
            )
        return report

    def _fit(self, solver: str, inputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        config, comm, rng = self._config, self._context.comm, self._context.rng
        (centre, spread), (mean, scale) = (
            _centre_and_spread(inputs, comm),
            _centre_and_spread(targets, comm),
        )
        wanted = (targets - mean) / np.where(scale, scale, np.inf)
        data: Rows = {}
        for loss in self._solvers[solver].parameters:
            name, order = loss.removesuffix("_loss"), rng.permutation(len(inputs))
            self.networks[name].input_norm.freeze(centre, np.where(spread, spread, 1))
            # With a scale of 0, a constant coordinate stays so whatever the network says.
            self.networks[name].output_norm.freeze(mean, scale)
            data |= {f"{name}_inputs": inputs[order], f"{name}_targets": wanted[order]}
        per_epoch = max(int(comm.sum(len(inputs))) // config.model_batch_size, 1)
        epochs = min(config.model_epochs, -(-config.model_max_steps // per_epoch))
        rows = minibatch_rows(rng, np.ones(len(inputs)), config.model_batch_size, epochs, comm)
        return self._solvers[solver].minimize(data, rows[: config.model_max_steps])

    def _build(self, spec: NetSpec, inputs: int, outputs: int) -> Head:
        norms: Any = (Normalizer(*Scaling.unit(size), min_std=0) for size in (inputs, outputs))
        return Head(spec, next(norms), next(norms), self._context.shared_rng)

    def _solver(self, networks: dict[str, Head]) -> GradientSolver:
        config = self._config

        def objective(batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
            errors = {
                k: net(batch[f"{k}_inputs"]) - batch[f"{k}_targets"] for k, net in networks.items()
            }
            return {
                f"{k}_loss": Mean.of(tf.reduce_mean(e * e, axis=1), mask) for k, e in errors.items()
            }

        parameters = {
            f"{name}_loss": Parameters(
                net.trainable, Optimizer("adam", config.model_stepsize), config.model_weight_decay
            )
            for name, net in networks.items()
        }
        return GradientSolver(self._context.comm, parameters, objective, config.compile)


def _centre_and_spread(rows: np.ndarray, comm: Communicator) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the mean absolute deviation over all ranks. That of a constant is exactly 0."""
    count = max(int(comm.sum(len(rows))), 1)
    centre = comm.sum(rows.sum(axis=0, dtype=float)) / count
    spread = comm.sum(np.abs(rows - centre).sum(axis=0)) / count
    return centre, spread * (spread > _CONSTANT)
