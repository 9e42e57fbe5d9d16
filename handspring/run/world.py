"""The world: one agent in its environments, on one rank of a job. It knows no algorithm."""

import itertools
import math
import time
from typing import Any, cast

import numpy as np

from handspring.agents.agent import Context
from handspring.agents.common.collector import Collector
from handspring.agents.common.rollout import Rollout
from handspring.agents.policy import Policy, policy_from_state
from handspring.agents.registry import build_agent
from handspring.base.errors import log
from handspring.envs.protocols import EnvSpec, Pooled
from handspring.envs.scene.scene import CharacterScene, EvalSettings
from handspring.evaluation.episodes import (
    evaluate_policy,
    not_finite,
    require_finite_returns,
    score,
)
from handspring.evaluation.learned import Goal, fair_pose_error
from handspring.evaluation.trials import Trials
from handspring.factories.choosing import environment_name
from handspring.run.experiment import Experiment, can_tell_learned
from handspring.run.failures import TrainingError
from handspring.run.head_start import guided
from handspring.solvers.communicator import Communicator
from handspring.storage.checkpoint import Tree, arrays_in, weights_sha256

_WEIGHT_STREAM, _RANK_STREAM = 0, 1
_FEWEST_BLOW_UPS = 8
# With no room to spare, a run would stop on its first lucky evaluation.
_STOPPING_ROOM = 0.03


class World:
    """Every method is collective: all ranks must call it together."""

    def __init__(self, experiment: Experiment, comm: Communicator, stream: int = 0) -> None:
        """Agents that share a seed draw different numbers, if each has its own `stream`."""
        self.experiment, self.comm, self._stream = experiment, comm, [stream] * bool(stream)
        config, factory = experiment.agent.for_ranks(comm.size), experiment.factory
        self.iteration, self.best_score, self._factory = 0, -math.inf, factory

        rng = self._rank_stream()
        env: Any = factory.make_env(max(comm.share(config.num_envs), 1))
        counts = comm.all_gather(env.num_envs)
        if isinstance(env, Pooled):
            env.set_first_index(sum(counts[: comm.rank]))
        self.collector = Collector(env, comm, int(rng.integers(2**31)))
        shared_rng = np.random.default_rng([experiment.seed, _WEIGHT_STREAM, *self._stream])
        context = Context(
            EnvSpec.of(env),
            comm,
            self.collector,
            lambda count: self._factory.make_env(count),
            rng,
            shared_rng,
            experiment.demonstrations,
        )
        self.agent = build_agent(config, context)
        episodes = comm.share(config.test_episodes)
        testing = EvalSettings(config.test_seconds)
        self.test_env = factory.make_env(episodes, testing) if episodes else None
        self.goal: Goal | None = None
        """What `--stop_when_learned` asks for."""
        self._goal_met: float | None = None
        if experiment.limits.stop_when_learned and can_tell_learned(config, factory):
            pose_error = experiment.limits.learned_pose_error or fair_pose_error(env.library)
            self.goal = Goal(pose_error, _STOPPING_ROOM)

    @property
    def learned(self) -> bool:
        return bool(self.goal and self._goal_met and self._goal_met <= self.goal.pose_error)

    @property
    def samples(self) -> int:
        return self.collector.samples

    @property
    def finished(self) -> bool:
        return self.agent.finished or self.learned

    @property
    def latest(self) -> Rollout | None:
        return self.collector.latest

    def begin(self) -> None:
        """Start a new run."""
        # The seed gives equal weights only as long as every host's libraries agree.
        self.agent.set_shared_state(self.comm.broadcast(self.agent.shared_state()))
        if self.experiment.initial_networks:
            self._adopt(self.experiment.initial_networks)
        else:
            if getattr(self.experiment.agent, "warm_start_steps", 0):
                self._factory = guided(self._factory, self.comm)
            self.agent.prepare()
        for name, network in (self.experiment.reward_networks or {}).items():
            self.agent.networks[name].set_state(network["weights"])

    def restore(self, tree: Tree | None) -> None:
        """Continue from `tree`, which only rank 0 has."""
        comm = self.comm
        ranks = list(tree["ranks"].values()) if tree else []
        shared = (tree["agent"], tree["progress"], len(ranks)) if tree else ({}, {}, 0)
        agent, progress, rank_count = comm.broadcast(shared)
        self.agent.set_shared_state(agent)
        self.iteration, self.collector.samples = progress["iteration"], progress["samples"]
        self.collector.running_score = progress["running_score"]
        self.best_score = -math.inf if progress["best_score"] is None else progress["best_score"]
        self._goal_met = progress.get("goal_met")
        if rank_count == comm.size:
            own = comm.scatter(ranks)
            self.agent.set_rank_state(own["agent"])
            self.collector.set_state(own["collector"])
            return
        log.info(f"The run had {rank_count} rank(s) and has {comm.size}, so episodes start anew.")
        rng = self.agent.context.rng
        rng.bit_generator.state = self._rank_stream().bit_generator.state
        self.collector.restart(int(rng.integers(2**31)))
        self.agent.inherit_rank_states(comm.broadcast([rank["agent"] for rank in ranks]))

    def iterate(self) -> dict[str, float]:
        started = time.monotonic()
        report = self.agent.iterate()
        self.iteration, self._goal_met = self.iteration + 1, None
        self._require_finite_experience()
        self._require_finite({key: np.asarray(value) for key, value in report.items()})
        episodes = self.collector.episode_report()
        blown, sound = episodes["blown_up_episodes"], episodes["episodes"]
        if blown >= _FEWEST_BLOW_UPS and blown > sound:
            raise TrainingError(
                f"The simulation blew up in {blown} of {blown + sound} episodes at iteration "
                f"{self.iteration}. Check the gains, masses and torque limits, or raise "
                "--physics_rate."
            )
        if not self.agent.context.spec.has_task_reward:
            episodes = {k: v for k, v in episodes.items() if "return" not in k and "score" not in k}
        if isinstance(self.collector.env, Pooled):
            episodes |= self.collector.env.pool(self.comm.sum)
        episodes["learn_seconds"] = time.monotonic() - started - episodes["collect_seconds"]
        return {"iteration": self.iteration, "samples": self.collector.samples} | report | episodes

    def evaluate(self) -> tuple[dict[str, float], bool]:
        """The evaluation's results, and whether they are the best so far."""
        if not self.experiment.agent.test_episodes:
            return {}, False
        spec = self.agent.context.spec
        policy = policy_from_state(self._checked_state(), spec.rules)
        seed, discount = self.experiment.seed, self.experiment.agent.discount
        report = evaluate_policy(policy, self.test_env, self.comm, seed, discount, spec.family)
        require_finite_returns(report, environment_name(self.experiment.factory))
        if self.goal:
            self._hold_to(self.goal, policy, report)
        is_best = self.learned or score(report) >= self.best_score
        self.best_score = max(score(report), self.best_score)
        hidden = ["episodes"]
        if not spec.has_task_reward:
            hidden += ["return_mean", "return_std", "discounted_return"]
        return {key: value for key, value in report.items() if key not in hidden}, is_best

    def snapshot(self, wall_seconds: float) -> Tree:
        """The checkpoint. It is whole only on rank 0."""
        agent, factory = self._checked_state(), self.experiment.factory
        if len(set(self.comm.all_gather(weights_sha256(agent)))) > 1:
            raise TrainingError(
                f"The ranks' weights differ at iteration {self.iteration}. Use the same CPU type "
                "and package versions on every host."
            )
        demonstrations = self.experiment.demonstrations
        own = {"agent": self.agent.rank_state(), "collector": self.collector.get_state()}
        return {
            "config": self.experiment.config(),
            "environment": factory.get_state() | {"settings": factory.settings()},
            "progress": {
                "iteration": self.iteration,
                "samples": self.collector.samples,
                "wall_seconds": wall_seconds,
                "running_score": self.collector.running_score,
                "best_score": self.best_score if math.isfinite(self.best_score) else None,
                "goal_met": self._goal_met,
            },
            "demonstrations": demonstrations and vars(demonstrations),
            "agent": agent,
            "ranks": {str(rank): state for rank, state in enumerate(self.comm.gather(own))},
        }

    def close(self) -> None:
        for env in filter(None, (self.collector.env, self.test_env)):
            env.close()

    def _hold_to(self, goal: Goal, policy: Policy, report: dict[str, float]) -> None:
        """Notes whether the goal is met. If only falls are in the way, the physics may change."""
        experiment, falls = self.experiment, goal.lacks_only_survival(report)
        trials = Trials(experiment.factory, policy, self.comm, experiment.seed + self.iteration)
        if trials.are_due(goal, report, self.samples):
            self._goal_met = goal.pose_error if trials.confirm(goal, self.samples) else None
            falls = trials.saw_falls and not self._goal_met
        # An evaluation at a stop must not change what a resumed run learns.
        scheduled = self.iteration % experiment.agent.for_ranks(self.comm.size).output_iters == 0
        scene = cast(CharacterScene, self.collector.env)
        if falls and scheduled and scene.config.finish_in_mujoco and scene.leave_vector_physics():
            log.info("The pose is learned but the character still falls, so it goes on in MuJoCo.")

    def _rank_stream(self) -> np.random.Generator:
        return np.random.default_rng(
            [self.experiment.seed, _RANK_STREAM, self.comm.rank, self.iteration, *self._stream]
        )

    def _checked_state(self) -> Tree:
        state = self.agent.shared_state()
        self._require_finite(dict(arrays_in({key: state[key] for key in ("networks", "solvers")})))
        return state

    def _require_finite_experience(self) -> None:
        """Blame the environment for its own NaN, before the NaN is taken for a divergence."""
        faults = self.collector.latest.non_finite() if self.collector.latest else []
        if self.comm.max(len(faults)):
            what, value = next(itertools.chain(*self.comm.all_gather(faults)))
            raise not_finite(environment_name(self.experiment.factory), what, value)

    def _require_finite(self, arrays: dict[str, np.ndarray]) -> None:
        for name, values in arrays.items():
            if not np.isfinite(values).all():
                raise TrainingError(
                    f"Training diverged: {name} is not finite at iteration {self.iteration}. Lower "
                    "the step sizes. The last good checkpoint is untouched."
                )

    def _adopt(self, networks: Tree) -> None:
        """Take each given network that fits; those of the policy are known to."""
        policy = self.agent.describe_policy()["networks"]
        # The policy's come last, so that its statistics win in a normalizer that a critic shares.
        for name in sorted(self.agent.networks, key=lambda name: name in policy):
            network = self.agent.networks[name]
            ours, theirs = network.get_state(), networks.get(name, {}).get("weights", {})
            if {k: v.shape for k, v in ours.items()} == {k: v.shape for k, v in theirs.items()}:
                network.set_state(theirs)
            else:
                log.info(f"--model_files has no {name} of this shape, so this run makes its own.")
