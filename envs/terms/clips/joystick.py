"""`joystick`: walk as a gamepad's sticks ask, and stand when they are released.

The robot tracks a gait that is a function of the sticks' last second and of a steady clock.
Unitree's deployment program keeps both, so an export can hold the gait with no memory of its own.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from handspring.envs.scene.config import Chance, NonNegative, Positive
from handspring.envs.scene.view import SceneView, once_per_state
from handspring.envs.terms.geometry import draw_between
from handspring.envs.terms.term import Command, Marker, unit_range
from handspring.motion import rotations
from handspring.motion.clips.library import State
from handspring.motion.gaits.strides import travelled

# Unitree's program may stop showing its clock below this size of command.
_RELEASED = 0.1
# Seconds. The speed follows the stick over the first. The feet start or stop stepping over the
# second, and stop only at the end of the third, by when the robot has come to rest.
_EASING, _FADING, _MEMORY = 0.4, 0.2, 0.9
_CENTRED, _OVERSHOOT = 0.2, 1.1  # people often leave an axis alone, or push it all the way

_Speed = Annotated[float, Field(ge=0, le=5)]


class Pace(NamedTuple):
    """What the stick's history comes to."""

    command: np.ndarray
    """[N, 3] eased."""
    share: np.ndarray
    """[N] from 0 for standing to 1 for stepping."""
    held: np.ndarray
    """[N] the share of the history for which the stick was held."""


class Joystick(Command):
    """A speed ahead, a speed to the left and a rate of turning, which change from time to time.

    They reach `Ahead`, `Back` and `Sideways` in m/s, and `Turning` in radians a second. Each is
    held for a time from `Hold`, in seconds, and `ReleasedShare` of them are zero.
    """

    saved = ("asked", "history", "phase", "change_in", "errors")

    def __init__(
        self,
        scene: SceneView,
        ahead: _Speed = 1.0,
        back: _Speed = 0.5,
        sideways: _Speed = 0.5,
        turning: _Speed = 1.0,
        hold: tuple[Positive, Positive] = (1, 4),
        released_share: Chance = 0.2,
    ) -> None:
        super().__init__(scene)
        self.ranges = np.array([[-back, ahead], [-sideways, sideways], [-turning, turning]], float)
        self._hold, self._released_share = hold, released_share
        self.depth, count = max(round(_MEMORY / scene.dt), 1), scene.num_envs
        self._easing, self._fading = (max(round(s / scene.dt), 1) for s in (_EASING, _FADING))
        self.asked = np.zeros((count, 3))
        """What was asked for during the last step."""
        self.history = np.zeros((count, self.depth, 3))
        """The latest commands, oldest first. The newest is for the coming step."""
        self.phase, self.change_in = np.zeros((2, count))
        """The gait turns this clock, from 0 to 1 in each cycle."""
        self.errors = np.zeros((count, 2))

    def reset(self, ids: np.ndarray) -> None:
        """Training starts in mid-stride, and an evaluation from a stand."""
        self._move(ids)
        self.asked[ids], self.errors[ids] = self.history[ids, -1], 0
        self.history[ids, :-1] = 0 if self.scene.testing else self.history[ids, -1:]
        self.phase[ids] = self.scene.np_random.random(len(ids))

    def update(self) -> None:
        self.asked = self.history[:, -1].copy()
        self.history[:, :-1] = self.history[:, 1:]
        self.errors += np.c_[self.speed_error(), self.turn_error()]
        self.change_in -= self.scene.dt
        self._move(np.flatnonzero(self.change_in <= 0))

    def _move(self, ids: np.ndarray) -> None:
        rng, (low, high) = self.scene.np_random, self.ranges.T
        commands = np.clip(_OVERSHOOT * rng.uniform(low, high, (len(ids), 3)), low, high)
        commands *= rng.random(commands.shape) > _CENTRED
        held = rng.random(len(ids)) >= self._released_share
        self.history[ids, -1] = (
            commands * (held & (rotations.length(commands) >= _RELEASED))[:, None]
        )
        self.change_in[ids] = draw_between(rng, *self._hold, len(ids))

    @property
    def state(self) -> State:
        return self.scene.state

    @once_per_state
    def speed_error(self) -> np.ndarray:
        """[N] between the root's velocity along the floor and the one that was asked for."""
        own = self.scene.to_heading_frame(self.state.qvel[:, :2])
        return rotations.length(own - self.asked[:, :2])

    @once_per_state
    def turn_error(self) -> np.ndarray:
        own = np.einsum("ni,ni->n", self.scene.root_axes[:, 2], self.state.qvel[:, 3:6])
        return np.abs(own - self.asked[:, 2])

    def pace(self) -> Pace:
        steps = np.count_nonzero(np.abs(self.history) @ np.ones(3), axis=1)
        eased = np.full(self._easing, 1 / self._easing) @ self.history[:, -self._easing :]
        return Pace(eased, np.minimum(steps / self._fading, 1), steps / self.depth)

    def pace_in_onnx(self, graph: Any, read: Any, period: float) -> str:
        """[1, 9] the newest command, the fields of `pace`, and the phase."""
        commands, clocks = read("velocity_commands", self.depth), read("gait_phase", self.depth + 1)
        clocks, earlier = (graph("Slice", clocks, [i], [self.depth + i], [0]) for i in (1, 0))

        def exceeds(values: str, size: float) -> str:
            return graph("GreaterOrEqual", graph("ReduceL2", values, axes=[1]), size)

        # The program starts with copies of its first reading, in which the clock does not move.
        running = graph("And", exceeds(clocks, 0.5), exceeds(graph("Sub", clocks, earlier), 1e-4))
        held = graph("Where", graph("And", running, exceeds(commands, _RELEASED)), 1.0, 0.0)
        commands, steps = graph("Mul", commands, held), graph("ReduceSum", held)
        ages = np.arange(self.depth)[::-1]
        newest = graph("MatMul", (ages == 0)[None] * 1.0, commands)
        eased = graph("MatMul", (ages < self._easing)[None] / self._easing, commands)
        share = graph("Min", graph("Mul", steps, 1 / self._fading), 1.0)

        # After a release, the clock is carried on from where it was last seen.
        last = graph("ArgMax", held, axis=0, keepdims=0, select_last_index=1)
        sine, cosine = (graph("Gather", graph("Gather", clocks, last), [i], axis=1) for i in (0, 1))
        angle = graph("Acos", graph("Clip", cosine, -1.0, 1.0))
        turns = graph("Mul", angle, graph("Where", graph("Less", sine, 0.0), -1.0, 1.0))
        since = graph("Gather", ages[:, None] * self.scene.dt / period, last)
        phase = graph("Add", graph("Mul", turns, 0.5 / np.pi), since)
        parts = newest, eased, share, graph("Mul", steps, 1 / self.depth), phase
        return graph("Concat", *parts, axis=1)

    def mirror(self, plain: np.ndarray, images: np.ndarray) -> None:
        rng = self.scene.np_random
        history = rng.normal(size=self.history[plain].shape)
        history *= rng.random((*history.shape[:2], 1)) < rng.random((len(plain), 1, 1))
        self.history[plain], self.history[images] = history, history * [1, -1, -1]
        self.phase[images] = (self.phase[plain] + 0.5) % 1

    def markers(self, index: int) -> list[Marker]:
        if not (command := self.history[index, -1:]).any():
            return []
        start = np.r_[self.scene.root_pos[index, :2], self.scene.root_level[index] + 0.03]
        (reach,) = rotations.turn(travelled(command, np.ones(1))[0], self.scene.heading[[index]])
        return [Marker(start, 0.02, tip=start + reach, label="Where the stick leads in a second")]

    def metrics(self) -> dict[str, np.ndarray]:
        speed, turn = self.errors.T / np.maximum(self.scene.steps, 1)
        return {"velocity_error_mps": speed, "turn_error_radps": turn}


def stick(scene: SceneView) -> np.ndarray:
    """The joystick's command as it is and eased, how long it has been held, and the gait's clock.

    The clock is a sine and a cosine, which fade to 0 as the robot stops stepping.
    """
    joystick = scene.command(Joystick)
    pace, angle = joystick.pace(), 2 * np.pi * joystick.phase
    clock = pace.share[:, None] * np.c_[np.sin(angle), np.cos(angle)]
    return np.c_[joystick.history[:, -1], pace.command, pace.share, pace.held, clock]


def stick_in_onnx(graph: Any, read: Any) -> str:
    given = graph("Slice", read("pace"), [0], [8], [1])
    _, phase, share = gait_inputs_in_onnx(graph, read)
    clock = graph("Sin", graph("Gemm", phase, np.full((1, 2), 2 * np.pi), [0, np.pi / 2]))
    return graph("Concat", given, graph("Mul", clock, share), axis=1)


def gait_inputs_in_onnx(graph: Any, read: Any) -> list[str]:
    """The eased command, the phase and the share."""
    return [graph("Gather", read("pace"), columns, axis=1) for columns in ([3, 4, 5], [8], [6])]


@unit_range
def stick_speed(scene: SceneView, scale: NonNegative = 3) -> np.ndarray:
    """Pays for moving the root along the floor at the velocity that the joystick asks for."""
    return np.exp(-scale * scene.command(Joystick).speed_error())


@unit_range
def stick_turn(scene: SceneView, scale: NonNegative = 1.5) -> np.ndarray:
    """Pays for turning the root at the rate that the joystick asks for."""
    return np.exp(-scale * scene.command(Joystick).turn_error())
