"""Value targets and advantages, as pure functions."""

from collections.abc import Callable

import numpy as np

from handspring.agents.common.rollout import Rollout
from handspring.envs.protocols import RewardBounds
from handspring.solvers.communicator import Communicator

_ROWS_AT_ONCE = 1024  # a network's layers then stay in the processor's cache


def value_range(bounds: RewardBounds | None, discount: float) -> tuple[float, float]:
    if bounds is None:
        return -np.inf, np.inf
    return min(bounds) / (1 - discount), max(bounds) / (1 - discount)


def terminal_values(
    success: np.ndarray, bounds: RewardBounds | None, discount: float
) -> np.ndarray:
    """What follows a termination: its reward for ever, or nothing where rewards are unbounded."""
    if bounds is None:
        return np.zeros(success.shape)
    return np.where(success, bounds.success, bounds.failure) / (1 - discount)


def lambda_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    ended: np.ndarray,
    valid: np.ndarray,
    discount: float,
    td_lambda: float,
) -> np.ndarray:
    """The TD(lambda) return minus the value, which is GAE (Schulman et al. 2016).

    Args:
        rewards, values: [T, N].
        next_values: [T, N] of the state that each step led to, or its terminal value.
        ended: [T, N] the episode was terminated or truncated here.
        valid: [T, N] an invalid step has no error, so the step before it bootstraps.
    """
    errors = np.where(valid, rewards + discount * next_values - values, 0)
    advantages, following = np.empty_like(errors), 0.0
    for step in reversed(range(len(errors))):
        advantages[step] = following = (
            errors[step] + discount * td_lambda * ~ended[step] * following
        )
    return advantages


def state_values(
    rollout: Rollout,
    value: Callable[[np.ndarray, np.ndarray], np.ndarray],
    bounds: RewardBounds | None,
    discount: float,
) -> tuple[np.ndarray, np.ndarray]:
    """[T, N] values of each state and of what followed it, within what `bounds` allow.

    Args:
        value: From inputs [B, size] and the steps before each in its episode, to values [B].
    """
    steps, cut = rollout.extras["steps"], rollout.cut_short
    parts = -(-steps.size // _ROWS_AT_ONCE)
    rows = (
        np.array_split(a, parts) for a in (rollout.inputs.reshape(steps.size, -1), steps.ravel())
    )
    values = np.concatenate(list(map(value, *rows))).reshape(steps.shape)
    following = np.roll(values, -1, axis=0)
    following[cut] = value(rollout.next_inputs[cut], steps[cut] + 1)
    return within_bounds(rollout, values, following, bounds, discount)


def within_bounds(
    rollout: Rollout,
    values: np.ndarray,
    following: np.ndarray,
    bounds: RewardBounds | None,
    discount: float,
) -> tuple[np.ndarray, np.ndarray]:
    """A critic's [T, N] predictions, clipped, and with the known value after each termination."""
    limits = value_range(bounds, discount)
    terminal = terminal_values(rollout.success, bounds, discount)
    return np.clip(values, *limits), np.where(rollout.terminated, terminal, following.clip(*limits))


def explained_variance(errors: np.ndarray, targets: np.ndarray, comm: Communicator) -> float:
    return 1 - (mean_and_std(errors, comm)[1] / max(mean_and_std(targets, comm)[1], 1e-8)) ** 2


def mean_and_std(values: np.ndarray, comm: Communicator) -> tuple[float, float]:
    """Of all ranks' `values` together."""
    values = values.astype(float)
    count, total, squares = comm.sum([values.size, values.sum(), np.square(values).sum()])
    mean = total / max(count, 1)
    return float(mean), float(np.sqrt(max(squares / max(count, 1) - mean**2, 0)))


def whiten(values: np.ndarray, mask: np.ndarray, comm: Communicator) -> np.ndarray:
    """Standardised by the statistics of all ranks' masked entries."""
    mean, std = mean_and_std(values[mask], comm)
    return (values - mean) / (std + 1e-6)
