"""A robot policy's observations, in ONNX, from what Unitree's deployment program gives it.

Each term that can be exported has a *form*: a function that adds it to the graph.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from pydantic.alias_generators import to_snake

from handspring.base.errors import InputError
from handspring.deploy.export.balance import feet_from_com, without_heading
from handspring.deploy.export.graph import Graph
from handspring.deploy.sim2sim.folder import LEADS
from handspring.deploy.sim2sim.program import MOTION_FPS
from handspring.envs.entities.physics import MAIN
from handspring.envs.scene.scene import CharacterScene
from handspring.envs.scene.scene_file import ACTOR, Listing
from handspring.envs.terms.catalog import OBSERVATIONS
from handspring.envs.terms.clips.outline import find_feet, outlines
from handspring.envs.terms.entries import ObservationKeys
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.library import MotionLibrary
from handspring.motion.formats.robot_clips import beyondmimic_arrays

REFERENCE, PHASE, STICK = "motion_command", "gait_phase", "velocity_commands"
_PHASE_ROWS = 256
# That program advances its phase whenever it reads it, which it does once more at a reset.
_PHASE_LEAD_STEPS = 2
_NUDGE = 1e-6  # of a speed, or in rad/s if that is more

Inputs = list[tuple[str, int, int]]
"""Each of the program's observations, with its size and its number of steps."""


def motor_numbers(character: Character) -> np.ndarray:
    """[joints] A model that numbers no motors is taken in the order of its joints."""
    return np.array([(character.motors or character.joints).index(j) for j in character.joints])


def action_order(scene: CharacterScene) -> np.ndarray:
    """The joint of each of the program's actions and readings.

    One version of the program takes the gains in this order, and another in that of the motors. So
    it is the motors' order wherever the model's own would give a joint another's gains. No order
    serves both if the numbers have gaps, and then the later version's is used, as Unitree does.
    """
    numbers = motor_numbers(scene.character)
    gains = np.c_[scene.actuators.values("stiffness"), scene.actuators.values("damping")]
    either = numbers.max() >= len(numbers) or np.array_equal(gains[numbers], gains)
    return np.arange(len(numbers)) if either else np.argsort(numbers)


class Reader:
    """`read(name, steps)` is the value [steps, size] of a term or of one of the program's inputs.

    Its rows are the latest steps, oldest first. A term has the joints in the character's order.

    A command that makes its own reference has a method `onnx_forms()`. That gives functions of the
    graph, a `Reader` and a term's keys, by the term's name, which replace the forms here.
    """

    def __init__(self, graph: Graph, scene: CharacterScene, clip: Clip) -> None:
        self._graph, self._scene, self._clip = graph, scene, clip
        self._library = MotionLibrary(scene.character, [clip])
        self._order, joints = action_order(scene), len(scene.character.joints)
        self._sizes = {PHASE: 2, STICK: 3, REFERENCE: 2 * joints, "motion_anchor_ori_b": 6}
        self._sizes |= {"base_ang_vel": 3, "projected_gravity": 3}
        self._sizes |= dict.fromkeys(["joint_pos_rel", "joint_vel_rel", "last_action"], joints)
        self._depths: dict[str, int] = {}
        self._made: dict[str, tuple[int, str]] = {}
        self._forms = self._built_in_forms()
        for command in scene.commands.values():
            for name, form in getattr(command, "onnx_forms", dict)().items():
                self._forms[name] = partial(self._supplied, name, form)
        self.on_phase = bool(scene.actuators.clock == PHASE and clip.loop)
        self.has_gait = False
        """Whether a looping clip has been put in the graph, to be played by the phase."""

    def __call__(self, name: str, steps: int = 1, **keys: Any) -> str:
        depth, value = self._made.get(key := f"{name}{keys}", (0, ""))
        if depth > steps:
            return self._graph("Slice", value, [-steps], [depth], [0])
        if depth < steps:
            if name not in self._forms:
                raise InputError(
                    f"--deploy: an action reads {name}, which a robot's program lacks."
                )
            self._made[key] = steps, self._forms[name](steps, **keys)
        return self._made[key][1]

    def observation(self, entries: Listing) -> str:
        """[1, size] all that the actor is given."""
        scene, values = self._scene, {}
        if scene.config.frame_stack > 1 or scene.config.frame_skip > 1:
            raise InputError(
                "--deploy: the policy was trained with --frame_stack or --frame_skip. Train it "
                "with History in the scene file and ControlRate in the robot file."
            )
        known = [name for name in self._forms if name in OBSERVATIONS and name != "last_action"]
        # The longest histories come first, so that the others can be cut from them.
        for name, entry in sorted(entries.items(), key=lambda pair: -pair[1]["History"]):
            keys = {to_snake(key): value for key, value in entry.items()}
            is_own = keys.pop("frame", "root") == "root" and keys.get("entity") == MAIN
            if keys["term"] not in known or not is_own:
                raise InputError(
                    f"--deploy: {ACTOR}.{name}: a robot cannot measure this. Train with --scene "
                    f"robot, and let the actor see only {', '.join(known)}."
                )
            own = {k: value for k, value in keys.items() if k not in ObservationKeys.model_fields}
            values[name] = self._graph(
                "Reshape", self(keys["term"], keys["history"], **own), [1, -1]
            )
        order = sorted(entries, key=lambda name: entries[name].get("Goal", False))
        return self._graph("Concat", *(values[name] for name in order), axis=1)

    @property
    def inputs(self) -> Inputs:
        """Those that have been read so far."""
        return [(n, size, self._depths[n]) for n, size in self._sizes.items() if n in self._depths]

    @cached_property
    def motion(self) -> dict[str, np.ndarray]:
        """The arrays for the program to play, in which no two frames show the policy the same."""
        clip = self._clip
        arrays = beyondmimic_arrays(clip, self._scene.character, MOTION_FPS)
        times = np.arange(len(arrays["joint_pos"])) / MOTION_FPS
        trained = self._library.states(np.zeros(len(times), int), times)
        angles, speeds = (
            np.ascontiguousarray(values[:, self._order], np.float32)
            for values in (trained.qpos[:, 7:], trained.qvel[:, 6:])
        )
        while (repeats := _repeats(np.c_[angles, speeds])).any():
            speeds[:, 0] += _NUDGE * np.maximum(np.abs(speeds[:, 0]), 1) * repeats
        leads = np.array([clip.lead_in, clip.lead_out], np.float32)
        return arrays | {"joint_pos": angles, "joint_vel": speeds, LEADS: leads}

    def _built_in_forms(self) -> dict[str, Callable[..., str]]:
        """Each takes a number of steps, and then its term's keys."""
        graph, read, robot = self._graph, self, self._scene.real_robot()
        default, scale = map(robot.values, ("default", "action_scale"))
        columns = np.argsort(self._order)

        def ordered(name: str, steps: int, first: int = 0) -> str:
            return graph("Gather", read(name, steps), first + columns, axis=1)

        def difference(wanted: str, own: str) -> Callable[[int], str]:
            return lambda steps: graph("Sub", read(wanted, steps), read(own, steps))

        def foot_form(part: int) -> Callable[[int], str]:
            return lambda steps: without_heading(
                graph,
                graph("Gather", read("feet", steps), part, axis=1),
                read("up_direction", steps),
            )

        return {name: partial(self._input, name) for name in self._sizes} | {
            "frame": self._frame,
            "reference": self._reference,
            "feet": self._feet,
            "reference_angles": lambda steps: ordered("reference", steps),
            "reference_speeds": lambda steps: ordered("reference", steps, len(columns)),
            "reference_outline": self._outline,
            "anchor_error": partial(read, "motion_anchor_ori_b"),
            "root_angular_velocity": partial(read, "base_ang_vel"),
            "up_direction": lambda steps: graph("Neg", read("projected_gravity", steps)),
            "hinge_angles": partial(read, "joint_angles"),
            "joint_angles": lambda steps: graph("Add", ordered("joint_pos_rel", steps), default),
            "joint_velocities": partial(ordered, "joint_vel_rel"),
            "previous_target": lambda steps: graph(
                "Add", graph("Mul", ordered("last_action", steps), scale), default
            ),
            "joint_errors": difference("reference_angles", "joint_angles"),
            "joint_speed_errors": difference("reference_speeds", "joint_velocities"),
            "last_target": difference("previous_target", "reference_angles"),
            "foot_offsets": foot_form(0),
            "foot_velocities": foot_form(1),
        }

    def _input(self, name: str, steps: int) -> str:
        """The graph gets a value of this name, with every step that is read, once it is whole."""
        self._depths[name], size = max(self._depths.get(name, 0), steps), self._sizes[name]
        latest = self._graph("Slice", name, [-steps * size], [np.iinfo(np.int32).max], [1])
        return self._graph("Reshape", latest, [steps, size])

    def _supplied(self, name: str, form: Callable[..., str], steps: int, **keys: Any) -> str:
        if steps > 1:
            raise InputError(
                f"--deploy: the actor sees earlier steps of {name}, but an export can make only "
                "the present one. Train with no History on the terms that depend on it."
            )
        return form(self._graph, self, **keys)

    @cached_property
    def _times(self) -> np.ndarray:
        """In the clip, of each row of a table that `frame` indexes."""
        if not self.on_phase:
            return np.arange(len(self.motion["joint_pos"])) / MOTION_FPS
        cycle = np.linspace(0, self._clip.duration, _PHASE_ROWS, False)
        return cycle - _PHASE_LEAD_STEPS * self._scene.dt

    def _frame(self, steps: int) -> str:
        """[steps] The program does not say where it is in the clip, so the nearest row is found."""
        graph, self.has_gait = self._graph, self.on_phase
        if self.on_phase:
            angles = np.linspace(0, 2 * np.pi, _PHASE_ROWS, False)
            shown, table = self(PHASE, steps), np.c_[np.sin(angles), np.cos(angles)]
        else:
            shown = self(REFERENCE, steps)
            table = np.c_[self.motion["joint_pos"], self.motion["joint_vel"]]
        apart = graph("Sub", graph("Unsqueeze", shown, [1]), table)
        distances = graph("ReduceSumSquare", apart, axes=[2], keepdims=0)
        return graph("ArgMin", distances, axis=1, keepdims=0)

    def _reference(self, steps: int) -> str:
        if not self.on_phase:
            return self(REFERENCE, steps)
        states = self._library.states(np.zeros(_PHASE_ROWS, int), self._times)
        table = np.c_[states.qpos[:, 7 + self._order], states.qvel[:, 6 + self._order]]
        return self._graph("Gather", table, self("frame", steps))

    def _outline(self, steps: int, seconds: list[float]) -> str:
        table = outlines(self._library, np.array(0), self._times[:, None] + seconds)
        return self._graph("Gather", table.reshape(len(table), -1), self("frame", steps))

    def _feet(self, steps: int) -> str:
        """[steps, 2, feet, 3] offsets and velocities."""
        graph, character = self._graph, self._scene.character
        sensed = (
            self(name, steps) for name in ("joint_angles", "joint_velocities", "base_ang_vel")
        )
        parts = feet_from_com(graph, character, find_feet(character), *sensed)
        return graph("Concat", *(graph("Unsqueeze", part, [1]) for part in parts), axis=1)


def _repeats(rows: np.ndarray) -> np.ndarray:
    """[rows] how many earlier rows are the same as each, or too near for a float's square."""
    kinds = np.unique(rows.astype(float).round(9) + 0.0, axis=0, return_inverse=True)[1].ravel()
    order, counts = np.argsort(kinds, kind="stable"), np.empty(len(rows), dtype=int)
    counts[order] = np.arange(len(rows)) - np.searchsorted(kinds[order], kinds[order])
    return counts
