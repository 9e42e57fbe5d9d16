"""The task of obeying the joystick, which a seeded script moves."""

import numpy as np

from handspring.deploy.sim2sim.task import Run, step_times
from handspring.motion import rotations

SCRIPT_SECONDS = 20.0
COMMAND_SECONDS = 4.0
"""How long each command is held. The stick is released for as long at the end."""
_STILL_DISTANCE = 0.03  # m, which is less than a foot is lifted in a step


class Steering:
    def __init__(self, ranges: np.ndarray, stand: np.ndarray, seconds: float, dt: float) -> None:
        """Commands are drawn evenly from `ranges` [2, 3]. `stand` is the robot's first pose."""
        times = step_times(seconds, dt) + 1e-6
        release = seconds - min(COMMAND_SECONDS, seconds / 2)
        self._ranges, self._held = ranges, times < release
        self._commands = (times // COMMAND_SECONDS).astype(int)
        # The robot has the first half of the time after the release in which to stop.
        self._settled = min(int(np.searchsorted(times, (release + seconds) / 2)), len(times) - 1)
        self.heights, self.origin = np.full(len(times), stand[2]), stand[:7]
        self.figures: dict[str, float] = {}

    def sticks(self, rng: np.random.Generator) -> np.ndarray:
        (low, high), shares = self._ranges, rng.random((self._commands[-1] + 1, 3))
        return (low + (high - low) * shares)[self._commands] * self._held[:, None]

    def shown(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.zeros(0), np.zeros(0), rotations.IDENTITY

    def measure(self, run: Run) -> dict[str, float]:
        """The errors are from what the script asked for, even if the folder's ranges cut it."""
        quats, velocities, asked = run.qpos[1:, 3:7], run.root_velocities[1:], run.sticks[:-1]
        travel = rotations.turn(velocities[:, :2], -rotations.heading(quats))
        turning = rotations.rotate(quats, velocities[:, 3:])[:, 2]
        settled = run.places[self._settled :]
        return {
            "velocity_error_mps": rotations.length(travel - asked[:, :2]).mean(),
            "yaw_rate_error_radps": np.abs(turning - asked[:, 2]).mean(),
            "stands_still": not run.fall
            and rotations.length(settled - settled[0]).max() < _STILL_DISTANCE,
            "end_speed_mps": np.nan if run.fall else rotations.length(velocities[-1, :3]),
        }
