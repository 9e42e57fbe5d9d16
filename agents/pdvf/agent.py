"""PD-VF's stages, in order. The stage reached is part of the agent's state."""

from collections.abc import Callable
from typing import Any

import numpy as np

from handspring.agents.agent import Agent, Context
from handspring.agents.common.buffers import ReplayBuffer, Rows
from handspring.agents.common.building import build_actor
from handspring.agents.common.returns import mean_and_std
from handspring.agents.configs.adaptive import PDVFConfig
from handspring.agents.pdvf.embeddings import Embedding
from handspring.agents.pdvf.experience import Arena, joined
from handspring.agents.pdvf.policy import AdaptivePolicy
from handspring.agents.pdvf.pool import PolicyPool
from handspring.agents.pdvf.value import QuadraticValue
from handspring.nets.numpy_net import NumpyNet
from handspring.solvers.steps import as_tensors


class PDVFAgent(Agent):
    def __init__(self, config: PDVFConfig, context: Context) -> None:
        super().__init__(context)
        self.config, self.pool = config, PolicyPool(config, context)
        self.probe = self.networks["probe"] = build_actor(config.learner_config(), context, 1.0)
        self.policies, self.dynamics = (
            Embedding(k, config, context) for k in ("policy", "dynamics")
        )
        self.value = QuadraticValue(config, context, self.policies)
        for part in (self.policies, self.dynamics, self.value):
            part.attach(self)
        self.solvers["pool"] = self.pool
        self._arena, self._single = (
            Arena(config, context, n) for n in (config.episodes_per_pair, 1)
        )
        pairs = -(-self.pool.size // context.comm.size) * len(self._single.members)
        sizes = {"experience": config.episodes_per_pair, "fresh": 1, "searched": 2 * config.stages}
        self.buffers = {k: ReplayBuffer(pairs * size, context.rng) for k, size in sizes.items()}
        self._plan: list[Callable[[], dict[str, float]]] = [
            *[self._train_policies] * -(-self.pool.size // config.policies_per_iter),
            self._gather_experience,
            *[self._train_embeddings] * config.embedding_epochs,
            self._fit_value,
            *[self._search] * config.stages,
        ]
        self.schedules |= {"step": 0, "return_low": 0.0, "return_high": 1.0}
        self.schedules["anchors"] = np.zeros((self.pool.size, self.policies.size), np.float32)

    @property
    def finished(self) -> bool:
        return self.schedules["step"] >= len(self._plan)

    def describe_policy(self) -> dict[str, Any]:
        return {
            "kind": "adaptive",
            "networks": ["probe", "dynamics_encoder", "value", "policy_decoder"],
            "probe_steps": self.config.probe_steps,
            "anchors": self.schedules["anchors"],
        }

    def iterate(self) -> dict[str, float]:
        work = self._plan[self.schedules["step"]]
        self.schedules["step"] += 1
        return {"stage": list(dict.fromkeys(self._plan)).index(work) + 1} | work()

    def _train_policies(self) -> dict[str, float]:
        report = self.pool.train_some()
        self.probe.set_state(self.pool.policies[0].weights)
        return report

    def _gather_experience(self) -> dict[str, float]:
        config, comm = self.config, self.context.comm
        empty = self._single.no_episodes() | {"source": np.zeros(0, dtype=int)}
        plans = {"experience": (self._arena, config.episodes_per_pair), "fresh": (self._single, 1)}
        for name, (arena, episodes) in plans.items():
            parts, wanted = [empty], episodes * len(self._single.members)
            for index in range(comm.rank, self.pool.size, comm.size):
                act = _acting(self.pool.policies[index])
                rows = joined(
                    [arena.play(act, self._seed()) for _ in range(0, episodes, arena.copies)]
                )
                parts.append(
                    {k: v[:wanted] for k, v in rows.items()} | {"source": np.full(wanted, index)}
                )
            self._store(name, joined(parts))
        rows = self._rows("experience")
        self.policies.fit_scaling(rows)
        self.dynamics.fit_scaling(rows)
        starts = np.pad(rows["start"], [(0, 0), (0, self.dynamics.size)])
        self.value.network.input_norm.update(starts, comm)
        low, high = config.return_range or comm.extremes(rows["return"])
        self.schedules |= {"return_low": low, "return_high": max(high, low + 1e-30)}
        at_home = rows["member"] == [self.pool.member_of(index) for index in rows["source"]]
        return self._means(original_return=rows["return"], home_return=rows["return"][at_home])

    def _train_embeddings(self) -> dict[str, float]:
        rows, fresh = self._rows("experience"), self._rows("fresh")
        return self.policies.train_epoch(rows, fresh) | self.dynamics.train_epoch(rows, fresh)

    def _fit_value(self) -> dict[str, float]:
        self.policies.keep_best()
        self.dynamics.keep_best()
        rows, sums = self._labelled("experience"), np.zeros_like(self.schedules["anchors"])
        np.add.at(sums, rows["source"], rows["policy"])
        sums = self.context.comm.sum(sums)
        self.schedules["anchors"] = sums / np.maximum(
            np.linalg.norm(sums, axis=1, keepdims=True), 1e-9
        )
        report = self.value.train([(rows, 1.0)], self.config.value_steps)
        return report | self._validate_value() | self._decoded_return()

    def _search(self) -> dict[str, float]:
        """Try the embeddings that the value function likes best, and learn from what they earn."""
        config, comm = self.config, self.context.comm
        policy, parts = self._adaptive_policy(), []
        order = comm.broadcast(self.context.rng.permutation(self.pool.size))[: config.stage_probes]
        for index in order[comm.rank :: comm.size]:
            policy.probe, seed = self.pool.policies[index], self._seed()
            for policy.sign in (1, -1):  # one seed, so that both meet the same dynamics
                policy.reset()
                rows = self._single.play(policy.act, seed)
                choice = policy.choose(rows["start"], self.dynamics.embed(rows))
                signs = np.full(len(choice.value), policy.sign)
                parts.append(rows | {"policy": choice.policy, "value": choice.value, "sign": signs})
        none = np.zeros(0, np.float32)
        extras = {
            "policy": none.reshape(0, self.policies.size),
            "value": none,
            "sign": none.astype(int),
        }
        new = joined(parts or [self._single.no_episodes() | extras])
        learned = (new["sign"] > 0) | config.learn_from_opposite
        self._store("searched", new, learned)
        shares = {"experience": 1 - config.stage_fresh_share, "searched": config.stage_fresh_share}
        sources = [(self._labelled(name), share) for name, share in shares.items()]
        low, high = self.schedules["return_low"], self.schedules["return_high"]
        return (
            self.value.train(sources, config.stage_steps)
            | self._validate_value()
            | self._means(
                top_eigenvalue=new["value"],
                predicted_return=low + (high - low) * new["value"],
                chosen_return=new["return"][new["sign"] > 0],
                opposite_return=new["return"][new["sign"] < 0],
            )
        )

    def _decoded_return(self) -> dict[str, float]:
        """What the decoder earns from each training policy's embedding, in all environments."""
        comm, policy, earned = self.context.comm, self._adaptive_policy(), [np.zeros(0)]
        for anchor in self.schedules["anchors"][comm.rank :: comm.size]:
            embeddings = np.tile(anchor, (len(self._single.members), 1))
            rows = self._single.play(lambda s, z=embeddings: policy.decode(s, z), self._seed())  # type: ignore[misc]
            earned.append(rows["return"])
        return self._means(decoded_return=np.concatenate(earned))

    def _validate_value(self) -> dict[str, float]:
        rows = self._labelled("fresh")
        predicted = self.value.predict(
            as_tensors({k: rows[k] for k in ("start", "dynamics", "policy")})
        )
        return self._means(value_validation_loss=np.square(predicted.numpy() - rows["target"]))

    def _labelled(self, buffer: str) -> Rows:
        rows, low, high = (
            self._rows(buffer),
            *(self.schedules[f"return_{end}"] for end in ("low", "high")),
        )
        rows |= {
            "dynamics": self.dynamics.embed(rows),
            "target": (rows["return"] - low) / (high - low),
        }
        return rows if "policy" in rows else rows | {"policy": self.policies.embed(rows)}

    def _store(self, buffer: str, rows: Rows, kept: np.ndarray | slice = slice(None)) -> None:
        self.buffers[buffer].add({key: values[kept] for key, values in rows.items()})
        self.context.collector.samples += int(self.context.comm.sum(rows["length"].sum()))

    def _rows(self, buffer: str) -> Rows:
        return self.buffers[buffer].by_age(np.arange(self.buffers[buffer].size))

    def _adaptive_policy(self) -> AdaptivePolicy:
        return AdaptivePolicy(self.shared_state(), self.context.spec.rules)

    def _means(self, **arrays: np.ndarray) -> dict[str, float]:
        return {name: mean_and_std(values, self.context.comm)[0] for name, values in arrays.items()}

    def _seed(self) -> int:
        return int(self.context.rng.integers(2**31))


def _acting(actor: NumpyNet) -> Callable[[np.ndarray], np.ndarray]:
    return lambda inputs: actor.restore_units(actor(inputs))
