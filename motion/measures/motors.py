"""How hard each of a robot's motors has worked."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from handspring.motion.characters.actuators import torque_range

# A motor is at its limit when it is within this share of its full torque from the most it can give.
_MARGIN = 0.01


class MotorMeter:
    """Every sample counts alike, so each should be one physics step of one robot."""

    def __init__(
        self, joints: Sequence[str], torque_limits: np.ndarray, speed_limits: np.ndarray
    ) -> None:
        self._joints, self._limits, self._count = joints, (torque_limits, speed_limits), 0
        self._peaks, self._sums = np.zeros((3, len(joints))), np.zeros((4, len(joints)))

    def add(self, torques: np.ndarray, speeds: np.ndarray) -> None:
        """Both are [..., joints]."""
        torques, speeds = (values.reshape(-1, len(self._joints)) for values in (torques, speeds))
        (low, high), margin = torque_range(*self._limits, speeds), _MARGIN * self._limits[0]
        at_limit = (torques <= low + margin) | (torques >= high - margin)
        powers = np.abs(torques * speeds)
        peaks = [np.abs(values).max(axis=0, initial=0) for values in (torques, speeds, powers)]
        self._peaks = np.maximum(self._peaks, peaks)
        self._sums += [values.sum(axis=0) for values in (torques**2, at_limit, speeds**2, powers)]
        self._count += len(torques)

    def rows(self) -> list[dict[str, Any]]:
        """One for each joint. Power is mechanical, and counts whether it drives or brakes."""
        (torque, speed, power), means = self._peaks, self._sums / max(self._count, 1)
        columns = {
            "limit_nm": self._limits[0],
            "peak_nm": torque,
            "rms_nm": np.sqrt(means[0]),
            "share_at_limit": means[1],
            "peak_radps": speed,
            "rms_radps": np.sqrt(means[2]),
            "peak_w": power,
            "mean_w": means[3],
        }
        return [
            {"joint": name} | {key: float(values[index]) for key, values in columns.items()}
            for index, name in enumerate(self._joints)
        ]
