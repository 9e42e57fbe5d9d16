"""Gymnasium's swimmer and ant, in a wind whose direction differs (Raileanu et al. 2020)."""

from typing import Any

import gymnasium
import numpy as np

from handspring.envs.protocols import Family

FAMILY = Family(training=15, total=20)


class Wind(gymnasium.Wrapper):
    """In version i of the task, the wind blows at i twentieths of a turn from the X axis."""

    family = FAMILY

    def __init__(self, env: gymnasium.Env, speed: float, **medium: float) -> None:
        super().__init__(env)
        self._speed, self._member = speed, -1
        self._options = env.get_wrapper_attr("model").opt
        for name, value in medium.items():
            setattr(self._options, name, value)

    def set_member(self, member: int) -> None:
        self._member = member

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        start = self.env.reset(seed=seed, options=options)
        drawn = self.np_random.integers(FAMILY.training)
        angle = 2 * np.pi * (drawn if self._member < 0 else self._member) / FAMILY.total
        self._options.wind[:] = self._speed * np.array([np.cos(angle), np.sin(angle), 0])
        return start


def make_swimmer(**settings: Any) -> gymnasium.Env:
    settings.setdefault("frame_skip", 5)
    env = gymnasium.make("Swimmer-v5", **settings).unwrapped
    return Wind(env, 0.1, viscosity=0.1, density=4000)


def make_ant(**settings: Any) -> gymnasium.Env:
    settings.setdefault("include_cfrc_ext_in_observation", False)
    env = gymnasium.make("Ant-v5", **settings)
    return Wind(env.unwrapped, 4, viscosity=0.05)
