"""From a robot's sensors to its motors' targets, step for step as Unitree's program does it."""

from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from handspring.base.errors import InputError, suggest
from handspring.deploy.sim2sim.folder import Deployment, Group, Observation
from handspring.deploy.sim2sim.program import RELEASED_STICK
from handspring.motion import rotations

NOISE = {
    "motion_anchor_ori_b": 0.05,
    "base_ang_vel": 0.2,
    "projected_gravity": 0.05,
    "joint_pos": 0.01,
    "joint_pos_rel": 0.01,
    "joint_vel_rel": 0.5,
}
"""The half-widths of uniform noise, as in BeyondMimic (Liao et al. 2025)."""


class Readings(NamedTuple):
    """Each has a row for each robot, but for the motion's. The joints are in the actions' order."""

    angles: np.ndarray
    speeds: np.ndarray
    root_quat: np.ndarray
    gyro: np.ndarray
    anchor_quat: np.ndarray
    wanted_angles: np.ndarray
    wanted_speeds: np.ndarray
    wanted_anchor_quat: np.ndarray
    stick: np.ndarray
    """What the joystick asks for: speed ahead, speed to the left, and rate of turning."""


class Controller:
    def __init__(
        self, deployment: Deployment, first: Readings, noise: np.random.Generator | None
    ) -> None:
        self._deployment, self._settings, self._noise = deployment, deployment.settings, noise
        self._action, self._phase = np.zeros(first.angles.shape), np.float32(0)
        self._histories = {
            (input_name, name): deque(
                [self._read(name, term, group, first)] * term.history_length, term.history_length
            )
            for input_name, group in deployment.groups.items()
            for name, term in group.terms.items()
        }

    def step(self, readings: Readings, running: Iterable[int] | None = None) -> np.ndarray:
        """[robots, actions] targets. A robot that is not `running` keeps its last ones."""
        inputs = {}
        for input_name, group in self._deployment.groups.items():
            histories = [self._histories[input_name, name] for name in group.terms]
            for history, (name, term) in zip(histories, group.terms.items(), strict=True):
                history.append(self._read(name, term, group, readings))
            runs = zip(*histories, strict=False) if group.use_gym_history else histories
            parts = [values for run in runs for values in run]
            inputs[input_name] = np.concatenate(parts, axis=1, dtype=np.float32)
        self._action, keys = self._action.copy(), self._settings.actions.positions
        for robot in range(len(self._action)) if running is None else running:
            action = self._deployment.act({name: own[robot, None] for name, own in inputs.items()})
            if len(action) != (joints := len(self._settings.joint_ids_map)):
                raise InputError(
                    f"{self._deployment.path}: joint_ids_map lists {joints} joints, but the policy "
                    f"gives {len(action)} actions. Export a new folder."
                )
            self._action[robot] = action
        wanted = self._action * (keys.scale or 1.0) + (keys.offset or 0.0)
        return np.clip(wanted, *np.transpose(keys.clip)) if keys.clip else wanted

    def _read(self, name: str, term: Observation, group: Group, readings: Readings) -> np.ndarray:
        try:
            values = self._raw(name, term.params or {}, readings)
            values = np.broadcast_to(values, (len(self._action), values.shape[-1]))
            if self._noise and name in NOISE:
                values = values + self._noise.uniform(-NOISE[name], NOISE[name], values.shape)
            scale, clip = np.array(term.scale or 1.0), term.clip or (-np.inf, np.inf)
            return (
                np.clip(values * scale, *clip)
                if group.scale_first
                else np.clip(values, *clip) * scale
            )
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, ZeroDivisionError) as error:
            raise InputError(
                f"{self._deployment.path}: observations.{name}: its params or its scale do not fit "
                f"it ({type(error).__name__}: {str(error)[:80]}). Export a new folder."
            ) from None

    def _raw(self, name: str, params: dict[str, Any], now: Readings) -> np.ndarray:
        chosen = (params.get("asset_cfg") or {}).get("joint_ids")
        chosen = chosen if isinstance(chosen, list) and chosen else slice(None)

        def command() -> np.ndarray:
            return np.clip(now.stick, *self._deployment.stick_ranges)

        def gait_phase() -> np.ndarray:
            self._phase = (self._phase + np.float32(self._settings.step_dt / params["period"])) % 1
            angle, held = 2 * np.pi * self._phase, rotations.length(command()) >= RELEASED_STICK
            return held[:, None] * np.array([np.sin(angle), np.cos(angle)])

        def anchor() -> np.ndarray:
            own, wanted = map(rotations.to_matrix, (now.anchor_quat, now.wanted_anchor_quat))
            return (own.swapaxes(1, 2) @ wanted)[:, :, :2].reshape(-1, 6)

        terms = {
            "motion_command": lambda: np.concatenate([now.wanted_angles, now.wanted_speeds]),
            "motion_anchor_ori_b": anchor,
            "base_ang_vel": lambda: now.gyro,
            "projected_gravity": lambda: -rotations.to_matrix(now.root_quat)[:, 2],
            "joint_pos": lambda: now.angles[:, chosen],
            "joint_pos_rel": lambda: (now.angles - self._settings.default_joint_pos)[:, chosen],
            "joint_vel_rel": lambda: now.speeds[:, chosen],
            "last_action": lambda: self._action,
            "velocity_commands": command,
            "gait_phase": gait_phase,
        }
        if name not in terms:
            raise InputError(
                f"{self._deployment.path}: observations: Unitree's program has none called "
                f"{name[:60]}. {suggest(name, terms)}"
            )
        return terms[name]()
