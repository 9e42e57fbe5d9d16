"""Deterministic evaluation, shared among ranks."""

from itertools import chain
from typing import cast

import numpy as np
from gymnasium.vector import VectorEnv

from handspring.agents.common.collector import MAX_EPISODE_STEPS
from handspring.agents.policy import Policy
from handspring.base.errors import InputError
from handspring.envs.protocols import Family, Varied
from handspring.envs.scene.meter import SURVIVAL_POSE_ERROR
from handspring.solvers.communicator import Communicator

_EVALUATION_STREAM = 2
_RETURNS = ("return_mean", "discounted_return", "task_return")

Episodes = list[dict[str, float]]


def evaluate_policy(
    policy: Policy,
    env: VectorEnv | None,
    comm: Communicator,
    seed: int,
    discount: float,
    family: Family | None = None,
) -> dict[str, float]:
    """Means over one episode in each environment of each rank; a rank may have none.

    A metric that no episode has, such as pose error where all fell, is NaN. In a family, every
    member gets that many episodes, and the usual keys cover only the training ones.
    """
    if not family:
        return _summary(play_round(policy, env, comm, seed, discount))
    rounds = [play_round(policy, env, comm, seed, discount, m) for m in range(family.total)]
    report = _summary(list(chain(*rounds[: family.training])))
    parts = {"held_out": list(chain(*rounds[family.training :]))}
    for name, episodes in (parts | {f"env{m}": part for m, part in enumerate(rounds)}).items():
        summary = _summary(episodes) if episodes else {}
        report |= {f"{name}_{key}": v for key, v in summary.items() if key.startswith("return_")}
    return report


def play_round(
    policy: Policy,
    env: VectorEnv | None,
    comm: Communicator,
    seed: int,
    discount: float,
    member: int | None = None,
) -> Episodes:
    """Every rank's episodes, in the given `member` of a family."""
    key = [seed, _EVALUATION_STREAM, comm.rank, *([] if member is None else [member])]
    if member is not None and env:
        cast(Varied, env).set_members(np.full(env.num_envs, member))
    env_seed = int(np.random.default_rng(key).integers(2**31))
    return list(
        chain(*comm.all_gather(_play_episodes(policy, env, env_seed, discount) if env else []))
    )


@np.errstate(invalid="ignore")  # an infinite return is reported by `require_finite_returns`
def _summary(episodes: Episodes) -> dict[str, float]:
    report: dict[str, float] = {"episodes": len(episodes)}
    for key in dict.fromkeys(key for episode in episodes for key in episode):
        values = [episode[key] for episode in episodes if key in episode]
        if key not in _RETURNS:  # where NaN is a fault, and not a metric that an episode lacks
            values = [value for value in values if not np.isnan(value)]
        report[key] = float(np.mean(values)) if values else np.nan
    report["return_std"] = float(np.std([episode["return_mean"] for episode in episodes]))
    return report


def require_finite_returns(report: dict[str, float], environment: str) -> None:
    for key, value in report.items():
        if key.endswith(_RETURNS) and not np.isfinite(value):
            raise not_finite(environment, "a reward", value)


def not_finite(environment: str, what: str, value: float) -> InputError:
    return InputError(f"{environment} gave {what} of {value}. Make it give only finite numbers.")


def score(report: dict[str, float]) -> float:
    """One number by which to choose the best checkpoint. A faulty report gets the lowest."""
    if "pose_error_m" in report:
        value = report["survival"] - float(np.fmin(report["pose_error_m"], SURVIVAL_POSE_ERROR))
    else:
        value = report.get("task_return", report["return_mean"])
    return value if np.isfinite([value, report["return_mean"]]).all() else -np.inf


def _play_episodes(policy: Policy, env: VectorEnv, seed: int, discount: float) -> Episodes:
    observation, _ = env.reset(seed=seed)
    policy.reset()
    returns, discounted = np.zeros((2, env.num_envs))
    running, episodes = np.ones(env.num_envs, dtype=bool), {}
    for step in range(1, MAX_EPISODE_STEPS + 1):
        observation, rewards, terminated, truncated, info = env.step(policy.act(observation))
        returns += rewards
        discounted += discount ** (step - 1) * rewards
        ended = running & (terminated | truncated | (step == MAX_EPISODE_STEPS))
        for index in np.flatnonzero(ended).tolist():
            metrics = {key: values[index] for key, values in info["metrics"].items()}
            totals = {"return_mean": returns[index], "discounted_return": discounted[index]}
            episodes[index] = totals | {"length_mean": step} | metrics
        running &= ~ended
        if not running.any():
            break
    return [episodes[index] for index in range(env.num_envs)]
