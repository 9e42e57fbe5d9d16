"""From a policy's actions to servo targets."""

from typing import Literal

import numpy as np
from gymnasium import spaces

from handspring.envs.protocols import FIXED, Scaling
from handspring.motion.characters.character import Character
from handspring.motion.characters.robot import Robot

ActionMode = Literal["absolute", "residual"]


class ActionMap:
    """An action turns each joint from a base pose: a rotation vector per ball, an angle per hinge.

    The base is the rest pose for `absolute` actions, and a reference pose for `residual` ones.
    A robot's rest pose is its `Default`, and its actions are normalised by their `ActionScale`.
    """

    def __init__(self, character: Character, mode: ActionMode, robot: Robot | None = None) -> None:
        self._character = character
        model = character.model
        offset, scale, reach = np.zeros(model.nv), np.ones(model.nv), np.full(model.nv, np.pi)
        if robot:
            scale[6:] = robot.values("action_scale", character) * robot.values(
                "exploration", character
            )
            reach /= scale
        elif mode == "absolute":
            # DeepMimic's units: pi for a ball joint, and twice its range for a hinge.
            scale *= np.pi
            limited = character.limited_hinges
            low, high = model.jnt_range[limited].T
            rest = model.qpos0[model.jnt_qposadr[limited]]
            offset[model.jnt_dofadr[limited]] = (low + high) / 2 - rest
            scale[model.jnt_dofadr[limited]] = 2 * (high - low)
            reach[:] = 2
            reach[model.jnt_dofadr[limited]] = 1
        self.scaling = Scaling(offset[6:], scale[6:], np.full(model.nv - 6, FIXED))
        low, high = ((offset + sign * reach * scale)[6:].astype(np.float32) for sign in (-1, 1))
        self.space = spaces.Box(low, high)

    def targets(self, base: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """[N, nq - 7] from base poses [N, nq]."""
        delta = np.zeros((len(base), self._character.model.nv))
        delta[:, 6:] = np.clip(actions, self.space.low, self.space.high)
        return self._character.displace(base, delta)[:, 7:]

    def normalized(self, actions: np.ndarray) -> np.ndarray:
        applied = np.clip(actions, self.space.low, self.space.high)
        return (applied - self.scaling.offset) / self.scaling.scale

    def actions(self, base: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """The actions whose targets are `poses` [N, nq]."""
        return self._character.difference(base, poses)[:, 6:]
