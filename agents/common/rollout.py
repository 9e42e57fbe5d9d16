"""A batch of experience."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rollout:
    """Arrays of [steps, environments, ...]."""

    inputs: np.ndarray
    next_inputs: np.ndarray
    """What each step led to, before any reset."""
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    success: np.ndarray
    valid: np.ndarray
    """False for a step that is not to be learned from: it blew up, or followed the last episode."""
    extras: dict[str, np.ndarray]
    """What the behaviour recorded; the `applied` actions; the `steps` before each in its episode;
    each array of the policy's state before the step, as `policy.NAME`; and, where the environment
    has them, `features`, `achieved` and `next_achieved` goals, `critic_inputs` and
    `next_critic_inputs`."""

    @classmethod
    def stack(cls, steps: list[tuple[Any, ...]]) -> "Rollout":
        """From each step's fields, in order."""
        *columns, extras = zip(*steps, strict=True)
        arrays: list[Any] = [np.array(column) for column in columns]
        arrays.append({key: np.array([extra[key] for extra in extras]) for key in extras[0]})
        return cls(*arrays)

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    @property
    def cut_short(self) -> np.ndarray:
        """Where the episode would have gone on, but its next step is not the next row."""
        cut = self.truncated.copy()
        cut[-1] = True
        return cut

    def non_finite(self) -> list[tuple[str, float]]:
        """Each kind of value that the environment gave as NaN or infinite, with an example."""
        acted = np.isfinite(self.extras["applied"]).reshape(*self.valid.shape, -1).all(axis=2)
        if not acted.all() and np.isfinite(self.inputs[~acted][0]).all():
            return []  # the policy went wrong first, on a sound observation
        given = {"a reward": self.rewards[self.valid], "an observation": self.inputs}
        given = {what: values for what, values in given.items() if values.dtype.kind == "f"}
        if "critic_inputs" in self.extras:
            given["a critic's observation"] = self.extras["critic_inputs"]
        faults = {what: values[~np.isfinite(values)] for what, values in given.items()}
        return [(what, float(values[0])) for what, values in faults.items() if len(values)]

    def for_critic(self) -> "Rollout":
        """The same steps, with the critic's own inputs if the environment gives it any."""
        return replace(
            self,
            inputs=self.extras.get("critic_inputs", self.inputs),
            next_inputs=self.extras.get("next_critic_inputs", self.next_inputs),
        )

    def with_successes_truncated(self) -> "Rollout":
        """The same steps, where an episode that ended in success counts as cut short."""
        succeeded = self.terminated & self.success
        return replace(
            self, terminated=self.terminated & ~succeeded, truncated=self.truncated | succeeded
        )

    def by_episode(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The valid steps of `columns`, episode by episode, with `last` at each one's end."""
        last = self.ended | ~np.roll(self.valid, -1, axis=0)
        last[-1] = True
        return {
            key: values.swapaxes(0, 1)[self.valid.T]
            for key, values in (columns | {"last": last}).items()
        }


def as_rows(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """[steps, environments, ...] arrays as [rows, ...]."""
    return {key: values.reshape(-1, *values.shape[2:]) for key, values in columns.items()}
