"""What the window's keys do. This needs no window, so it can be tested without one."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial

import numpy as np

from handspring.envs.terms.geometry import bearing, unit_vectors
from handspring.envs.terms.goals.heading import Heading
from handspring.envs.terms.goals.target import Destination
from handspring.replay.frames import Frame, Timeline
from handspring.replay.players import Player, PolicyPlayer

PUSH_SPEED = 0.4
TURN_STEP, SPEED_STEP, TARGET_STEP = np.radians(30), 0.25, 0.5


class Key(IntEnum):
    """GLFW's codes. MuJoCo's viewer takes every letter, 0 to 5 and Backspace for itself."""

    SPACE, PERIOD, ENTER = 32, 46, 257
    RIGHT, LEFT, DOWN, UP = range(262, 266)
    HOME = 268


class Controls:
    def __init__(self, player: Player) -> None:
        self.paused = False
        self.view_angle = 0.0
        """The direction in which the camera looks, so that Up moves a target away from the user."""
        self.help: dict[str, str] = {}
        self._player, self._frame = player, player.restart()
        self.timeline = Timeline(player.dt)
        self.timeline.add(self._frame)
        self._actions: dict[int, Callable[[], None]] = {}
        self._rng = np.random.default_rng(0)
        self.bind("pause", {Key.SPACE: self._toggle_pause})
        self.bind("reset", {Key.ENTER: self._reset})
        if isinstance(player, PolicyPlayer):
            self._bind_scene(player)

    def press(self, key: int) -> None:
        if key in self._actions:
            self._actions[key]()
            self._frame = self._player.frame()

    def tick(self) -> None:
        if not self.paused:
            self._frame = self._player.advance()
            self.timeline.add(self._frame)

    def frame(self) -> Frame:
        return self._frame

    def bind(self, effect: str, actions: dict[Key, Callable[[], None]]) -> None:
        """Give keys their actions, and list them in the help beside their `effect`."""
        self.help[", ".join(key.name.title() for key in actions)] = effect
        self._actions |= {key.value: action for key, action in actions.items()}

    def _bind_scene(self, player: PolicyPlayer) -> None:
        commands = player.scene.commands.values()
        task = next((one for one in commands if isinstance(one, Heading | Destination)), None)
        self.bind("push", {Key.PERIOD: partial(self._shove, player)})
        if isinstance(task, Heading):
            turn, pace = partial(_turn, task), partial(_change_speed, task)
            self.bind("turn", {Key.LEFT: partial(turn, 1), Key.RIGHT: partial(turn, -1)})
            if np.ptp(_trained_speeds(task)):
                self.bind("speed", {Key.UP: partial(pace, 1), Key.DOWN: partial(pace, -1)})
        elif isinstance(task, Destination):
            keys = enumerate((Key.UP, Key.LEFT, Key.DOWN, Key.RIGHT))
            move = partial(self._move_target, task)
            self.bind("move the target", {key: partial(move, quarters) for quarters, key in keys})

    def _toggle_pause(self) -> None:
        self.paused = not self.paused

    def _reset(self) -> None:
        self.timeline.add(self._player.restart())

    def _shove(self, player: PolicyPlayer) -> None:
        along = np.r_[unit_vectors(np.array(self._rng.uniform(-np.pi, np.pi))), 0]
        player.scene.push(np.array([0]), PUSH_SPEED * along[None])

    def _move_target(self, task: Destination, quarter_turns: int) -> None:
        angle = np.array(self.view_angle + quarter_turns * np.pi / 2)
        task.target[0, :2] += TARGET_STEP * unit_vectors(angle)
        # The policy has never seen a target farther than this.
        direction, distance = bearing(task.mover(), task.target)
        task.target[:, :2] -= direction * max(distance[0] - task.config.max_target_dist, 0)
        _hold_goal(task)


def _turn(task: Heading, steps: int) -> None:
    task.direction += steps * TURN_STEP
    _hold_goal(task)


def _change_speed(task: Heading, steps: int) -> None:
    low, high = _trained_speeds(task)
    task.speed[:] = np.clip(task.speed + steps * SPEED_STEP, low, high)
    _hold_goal(task)


def _trained_speeds(task: Heading) -> list[float]:
    config = task.config
    bounds = config.tar_speed_min, config.tar_speed_max
    return sorted(config.tar_speed if bound is None else bound for bound in bounds)


def _hold_goal(task: Heading | Destination) -> None:
    """Stop the timer that picks new goals. The next episode starts it again."""
    task.change_in[:] = np.inf
