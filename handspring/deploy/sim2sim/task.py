"""What a policy is asked to do in a run, and the record by which it is measured."""

from typing import NamedTuple, Protocol

import numpy as np

from handspring.motion import rotations


class Run(NamedTuple):
    """Each array has a row for the start and for each step, up to any fall."""

    qpos: np.ndarray
    root_velocities: np.ndarray
    """The root's part of `qvel`."""
    places: np.ndarray
    """[steps + 1, bodies, 3]"""
    sticks: np.ndarray
    """What the joystick asked for in the step that follows."""
    targets: np.ndarray
    """[steps, actions]"""
    fall: str
    """What ended it early, or nothing."""


class Task(Protocol):
    heights: np.ndarray
    """[steps + 1] where the root should be. This also sets the length of a run."""
    origin: np.ndarray
    """The root's `qpos`, of which only the place on the floor and the heading count."""
    figures: dict[str, float]
    """Those that are the same for every run."""

    def sticks(self, rng: np.random.Generator) -> np.ndarray:
        """[steps + 1, 3] for one run."""

    def shown(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The motion's angles, speeds and rotation of the torso, as the program gives them."""

    def measure(self, run: Run) -> dict[str, float]:
        """NaN stands for a figure that this run does not have."""


def ground_speed(qpos: np.ndarray, dt: float) -> float:
    """From places a second apart, so that swaying does not count as travel."""
    marks = np.unique(np.r_[0 : len(qpos) : round(1 / dt), len(qpos) - 1])
    path = rotations.length(np.diff(qpos[marks, :2], axis=0)).sum()
    return float(path / ((len(qpos) - 1) * dt))


def step_times(seconds: float, dt: float) -> np.ndarray:
    return dt * np.arange(max(int(seconds / dt + 1e-6), 1) + 1)
