"""The reference that a robot tracks under a joystick."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from handspring.base.errors import InputError
from handspring.envs.scene.view import SceneView, once_per_state
from handspring.envs.terms.clips.joystick import Joystick, gait_inputs_in_onnx, stick_in_onnx
from handspring.envs.terms.clips.outline import outline_of
from handspring.envs.terms.clips.tracking import ReferenceClip
from handspring.motion import rotations
from handspring.motion.characters.kinematics import body_rotation
from handspring.motion.clips.library import State
from handspring.motion.gaits.steered import Series, SteeredGait
from handspring.motion.gaits.strides import travelled
from handspring.motion.retarget.robots.limbs import Skeleton


class Gait(ReferenceClip):
    """A reference that walks as the `joystick` asks, in the style of the clip.

    The clip gives the timing of the feet, their lift and roll, and the motion of the trunk and the
    arms. `Period` replaces the seconds in its cycle, `Width` the metres between its left and right
    feet, `Lift` the height of its steps, and `SwingShare` the share of the cycle that a foot is in
    the air. The reference stays where the robot is, and faces as it does.
    """

    saved = ()
    endless = True

    def __init__(
        self,
        scene: SceneView,
        period: Annotated[float, Field(ge=0.2, le=3)] | None = None,
        width: Annotated[float, Field(gt=0, le=2)] | None = None,
        lift: Annotated[float, Field(gt=0, le=0.5)] | None = None,
        swing_share: Annotated[float, Field(ge=0.2, le=0.5)] | None = None,
    ) -> None:
        super().__init__(scene)
        scene.real_robot()
        self.stick, clips = scene.command(Joystick), scene.library.clips
        if len(clips) > 1:
            raise InputError(
                f"--motion_file: a gait takes its style from one clip, and not from {len(clips)}. "
                "Name one walk or trot."
            )
        stand = scene.own.rest_pose()
        changes = {"period": period, "width": width, "lift": lift, "swing_share": swing_share}
        self._gait = SteeredGait(scene.character, clips[0], stand, self.stick.ranges, **changes)
        self.period = self._gait.period

    def reset(self, ids: np.ndarray) -> None:
        scene, (command, share, _) = self.scene, self.stick.pace()
        state = self._gait.states(command[ids], self.stick.phase[ids], share[ids])
        state = state.placed(self._floor()[ids], scene.start_turn[ids])
        scene.entity.place(ids, state.qpos, state.qvel)
        scene.previous_com[ids] = scene.entity.com[ids] - scene.state.com_vel[ids] * scene.dt

    def update(self) -> None:
        self.stick.phase = (self.stick.phase + self.scene.dt / self.period) % 1

    def _floor(self) -> np.ndarray:
        return np.c_[self.scene.root_pos[:, :2], self.scene.root_level]

    @once_per_state
    def reference(self) -> State:
        command, share, _ = self.stick.pace()
        state = self._gait.states(command, self.stick.phase, share)
        return state.placed(self._floor(), self.scene.heading)

    def ahead(self, seconds: np.ndarray) -> State:
        command, share, _, phase, floor, heading = (
            np.repeat(values, len(seconds), axis=0)
            for values in (*self.stick.pace(), self.stick.phase, self._floor(), self.scene.heading)
        )
        later = np.tile(seconds, self.scene.num_envs)
        move, turn = travelled(command * share[:, None], later)
        state = self._gait.states(command, phase + later / self.period, share)
        return state.placed(floor + rotations.turn(move, heading), heading + turn)

    @cached_property
    def _outlines(self) -> Series:
        character = self.scene.character
        return self._gait.series(lambda s: outline_of(character, s.qpos, s.qvel, s.com_vel))

    def outline(self, seconds: np.ndarray) -> np.ndarray:
        command, share, _ = (np.repeat(v, len(seconds), axis=0) for v in self.stick.pace())
        phases = self.stick.phase[:, None] + seconds / self.period
        return self._outlines(command, phases.ravel(), share).reshape(*phases.shape, -1)

    def onnx_forms(self) -> dict[str, Callable[..., str]]:
        """What a robot's export works out for itself, as its program plays no motion."""
        angles = self._gait.series(lambda state: state.qpos[:, 7:])
        speeds = self._gait.series(lambda state: state.qvel[:, 6:])
        return {
            "pace": partial(self.stick.pace_in_onnx, period=self.period),
            "stick": stick_in_onnx,
            "reference_angles": partial(self._in_onnx, angles),
            "reference_speeds": partial(self._in_onnx, speeds),
            "reference_outline": partial(self._in_onnx, self._outlines),
            "anchor_error": self._anchor_error_in_onnx,
        }

    def _in_onnx(self, series: Series, graph: Any, read: Any, seconds: Any = (0,)) -> str:
        command, phase, share = gait_inputs_in_onnx(graph, read)
        phases = graph("Add", phase, np.array(seconds)[:, None] / self.period)
        return graph("Reshape", series.in_onnx(graph, command, phases, share), [1, -1])

    def _anchor_error_in_onnx(self, graph: Any, read: Any) -> str:
        """Two axes of the reference's anchor are taken into the root's, and then joint by joint."""
        character, anchor = self.scene.character, str(self.scene.actuators.anchor)
        model, rest = character.model, Skeleton(character)
        wanted = self._gait.series(lambda s: rotations.to_6d(body_rotation(model, anchor, s.qpos)))
        axes = graph("Reshape", self._in_onnx(wanted, graph, read), [2, 3])

        def unit(vector: str) -> str:
            return graph("Div", vector, graph("Max", graph("ReduceL2", vector), 1e-6))

        up = unit(read("up_direction"))
        left = unit(graph("MatMul", up, np.cross(np.eye(3), [1, 0, 0])))
        # The root's own X axis, less the part of it that points up.
        tilt = graph("Mul", up, graph("Gather", up, [0], axis=1))
        ahead = unit(graph("Sub", np.eye(3)[:1], tilt))
        axes = graph("MatMul", axes, graph("Concat", ahead, left, up, axis=0))
        carriers = rest.lineage(model.body(anchor).id)
        for joint in character.hinges[np.isin(model.jnt_bodyid[1:], carriers)]:
            cross = np.cross(np.eye(3), rest.data.xaxis[joint])
            angle = graph("Gather", read("joint_angles"), [joint - 1], axis=1)
            angle = graph("Sub", angle, model.qpos0[model.jnt_qposadr[joint]])
            sine = graph("Mul", graph("Sin", angle), cross)
            cosine = graph("Mul", graph("Cos", angle), -cross @ cross)
            axes = graph("MatMul", axes, graph("Sum", np.eye(3) + cross @ cross, sine, cosine))
        axes = graph("MatMul", axes, rest.data.body(anchor).xmat.reshape(3, 3))
        return graph("Reshape", graph("Transpose", axes), [1, 6])
