"""Choosing goals in hindsight, and weighing episodes under them. Pure functions."""

import numpy as np

from handspring.solvers.communicator import Communicator

GOAL_DECIMALS = 2


def distinct_goals(achieved: np.ndarray) -> np.ndarray:
    return np.unique(np.round(achieved, GOAL_DECIMALS), axis=0)


def filter_goals(
    candidates: np.ndarray, desired: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` candidates: inside the desired goals' bounding box, and far from one another."""
    low, high = desired.min(axis=0), desired.max(axis=0)
    inside = ((low <= candidates) & (candidates <= high))[:, low < high].all(axis=1)
    outsiders = candidates[~inside]
    nearest = np.argsort(np.linalg.norm(outsiders - desired.mean(axis=0), axis=1), kind="stable")
    pool = np.concatenate([candidates[inside], outsiders[nearest[: max(count - inside.sum(), 0)]]])
    picked, gaps = [int(rng.integers(len(pool)))], np.full(len(pool), np.inf)
    while len(picked) < count:
        gaps = np.minimum(gaps, np.linalg.norm(pool - pool[picked[-1]], axis=1))
        picked.append(int(gaps.argmax()))
    return pool[picked]


def until_first_success(success: np.ndarray, present: np.ndarray) -> np.ndarray:
    """[..., T] the steps of each pair up to its first success; none if that is its first step."""
    success = success & present
    earlier = np.cumsum(success, axis=-1) - success
    return present & (earlier == 0) & ~success[..., :1]


def log_weights(log_ratios: np.ndarray, active: np.ndarray, per_decision: bool) -> np.ndarray:
    """[episodes, goals, T] from each step's log-ratio. Inactive steps get minus infinity."""
    running = np.cumsum(np.where(active, log_ratios, 0), axis=-1)
    return np.where(active, running if per_decision else running[..., -1:], -np.inf)


def normalized_weights(logs: np.ndarray, comm: Communicator) -> np.ndarray:
    """Weights that sum to 1 over all ranks' episodes, at each goal and step that has any."""
    largest = comm.max(logs.max(axis=0, initial=-np.inf))
    weights = np.exp(logs - np.where(np.isfinite(largest), largest, 0))
    return weights / np.maximum(comm.sum(weights.sum(axis=0)), 1e-300)
