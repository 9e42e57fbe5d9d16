"""Deterministic evaluation, shared among ranks."""

import numpy as np
from gymnasium.vector import VectorEnv

from agents.policy import Policy
from envs.meter import SURVIVAL_POSE_ERROR
from solvers.communicator import Communicator

MAX_EPISODE_STEPS = 100_000
_EVALUATION_STREAM = 2


def evaluate_policy(
    policy: Policy, env: VectorEnv | None, comm: Communicator, seed: int
) -> dict[str, float]:
    """Means over one episode in each environment of each rank; a rank may have none.

    A metric that no episode has, such as pose error where all fell, is NaN.
    """
    stream = np.random.default_rng([seed, _EVALUATION_STREAM, comm.rank])
    own = _play_episodes(policy, env, int(stream.integers(2**31))) if env else []
    episodes = [episode for part in comm.all_gather(own) for episode in part]
    report: dict[str, float] = {"episodes": len(episodes)}
    for key in dict.fromkeys(key for episode in episodes for key in episode):
        values = [value for e in episodes if not np.isnan(value := e.get(key, np.nan))]
        report[key] = float(np.mean(values)) if values else np.nan
    report["return_std"] = float(np.std([episode["return_mean"] for episode in episodes]))
    return report


def score(report: dict[str, float]) -> float:
    """One number by which to choose the best checkpoint."""
    if "pose_error_m" in report:
        return report["survival"] - float(np.fmin(report["pose_error_m"], SURVIVAL_POSE_ERROR))
    return report.get("task_return", report["return_mean"])


def _play_episodes(policy: Policy, env: VectorEnv, seed: int) -> list[dict[str, float]]:
    observation, _ = env.reset(seed=seed)
    returns, running, episodes = np.zeros(env.num_envs), np.ones(env.num_envs, dtype=bool), []
    for step in range(1, MAX_EPISODE_STEPS + 1):
        observation, rewards, terminated, truncated, info = env.step(policy.act(observation))
        returns += rewards
        ended = running & (terminated | truncated | (step == MAX_EPISODE_STEPS))
        for index in np.flatnonzero(ended):
            metrics = {key: values[index] for key, values in info["metrics"].items()}
            episodes.append({"return_mean": returns[index], "length_mean": step} | metrics)
        running &= ~ended
        if not running.any():
            break
    return episodes
