"""Runs a deployed policy through its motion, and measures how it did."""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from handspring.base.progress import progress
from handspring.deploy.sim2sim.controller import Controller, Readings
from handspring.deploy.sim2sim.folder import Deployment
from handspring.deploy.sim2sim.program import TILT_LIMIT, motion_frames, torso
from handspring.deploy.sim2sim.reference import find_reference
from handspring.deploy.sim2sim.wiring import wire
from handspring.deploy.sim2sim.world import World
from handspring.motion import rotations
from handspring.motion.characters.kinematics import body_rotation, forward_kinematics
from handspring.motion.clips.clip import Clip

FALL_DISTANCE = 0.25  # m of error in the root's height, or half of that height if it is less
_PUSH_WAITS = 1.0, 3.0  # s


@dataclass(frozen=True)
class Disturbances:
    delay: float = 0.0
    noise: bool = False
    friction: tuple[float, float] | None = None
    push: float = 0.0


class Run(NamedTuple):
    qpos: np.ndarray
    """[steps + 1, nq], up to any fall."""
    fall: str
    """What ended it early, or nothing."""
    measures: dict[str, float]


class Verdict(NamedTuple):
    figures: dict[str, Any]
    failure: str | None
    """A sentence, if any run fell."""
    worst: Clip
    """The run that ended soonest."""


class Judge:
    def __init__(
        self,
        deployment: Deployment,
        world: World,
        clip: Clip | None = None,
        seconds: float | None = None,
    ) -> None:
        """The folder's own motion is played. `clip` stands in if it has none, or must match it."""
        self._deployment, self._world, self._dt = deployment, world, deployment.dt
        character = world.character
        self._joints, kp, kd = wire(deployment, character)
        world.set_gains(kp, kd)
        self._reference = find_reference(deployment, character, self._joints, clip, seconds)
        steps = np.arange(max(int(self._reference.seconds / self._dt + 1e-6), 1) + 1)
        shown = self._reference.frames
        self._frames = np.minimum(motion_frames(steps, deployment.settings.step_dt), len(shown) - 1)
        anchor = torso(character) if deployment.plays_motion else character.bodies[0]
        self._anchor = world.bodies[character.bodies.index(anchor)]
        self._shown_anchor = body_rotation(character.model, anchor, shown)

        self._qpos = qpos = self._reference.clip.poses(character, self._dt * steps)
        self._bodies = forward_kinematics(character, qpos)
        self._start = qpos[0].copy(), character.difference(qpos[:1], qpos[1:2])[0] / self._dt
        self._start[0][2] -= min(self._bodies.clearance[0].min(), 0)
        headings = np.unwrap(rotations.heading(qpos[:, 3:7]))
        travel = rotations.turn(np.diff(qpos[:, :2], axis=0), -headings[:-1])
        # Nobody holds the stick for a policy that it does not steer.
        steered = "velocity_commands" in deployment.observed
        self._stick = steered * np.r_[travel.mean(axis=0), np.diff(headings).mean()] / self._dt
        self._fall_distance = min(FALL_DISTANCE, qpos[:, 2].mean() / 2)

    def verdict(self, runs: int, seed: int, disturbances: Disturbances) -> Verdict:
        measures, falls, worst = [], 0, None
        for rng in progress(np.random.default_rng(seed).spawn(runs), "Running", unit="run"):
            run = self._run(rng, disturbances)
            measures.append(run.measures)
            falls += bool(run.fall)
            worst = min(worst or run, run, key=lambda one: (not one.fall, len(one.qpos)))
        assert worst
        times, seconds = self._dt * np.arange(len(worst.qpos)), (len(self._qpos) - 1) * self._dt
        figures = {
            "runs": runs,
            "seconds": seconds,
            "completion": (runs - falls) / runs,
            "fell_at": float(times[-1]) if falls else None,
            **{key: float(np.mean([own[key] for own in measures])) for key in worst.measures},
            "clip_speed_mps": self._speed(self._qpos),
        }
        share = f" in {falls} of {runs} runs, first" if runs > 1 else ""
        failure = f"The robot fell{share} at {times[-1]:.2f} s of {seconds:.2f}: {worst.fall}."
        poses = Clip("sim2sim", times, worst.qpos, loop=False)
        return Verdict(figures, failure if falls else None, poses)

    def _run(self, rng: np.random.Generator, disturbances: Disturbances) -> Run:
        world, data, step = self._world, self._world.data, self._world.model.opt.timestep
        world.reset(*self._start, disturbances.friction and rng.uniform(*disturbances.friction))
        controller = Controller(
            self._deployment, self._readings(0), rng if disturbances.noise else None
        )
        on_the_way = deque([data.qpos[7:].copy()] * round(disturbances.delay / step))
        poses, errors, sent, fall = [data.qpos.copy()], [], [], ""
        next_push = rng.uniform(*_PUSH_WAITS)
        for count in range(1, len(self._qpos)):
            targets = np.zeros(world.model.nq - 7)  # as for any motor that no action drives
            targets[self._joints] = controller.step(self._readings(count - 1))
            sent.append(targets)
            if disturbances.push and data.time >= next_push:
                angle, next_push = rng.uniform(-np.pi, np.pi), data.time + rng.uniform(*_PUSH_WAITS)
                data.qvel[:2] += disturbances.push * np.array([np.cos(angle), np.sin(angle)])
            for _ in range(round(count * self._dt / step) - round((count - 1) * self._dt / step)):
                on_the_way.append(targets)
                world.step(on_the_way.popleft())
            mujoco.mj_kinematics(world.model, data)
            poses.append(data.qpos.copy())
            own, wanted = data.xpos[world.bodies], self._bodies.joint_pos[count]
            errors.append(rotations.length(own - own[0] - wanted + wanted[0]).mean())
            if fall := self._fall(self._qpos[count, 2]):
                break
        change = np.abs(np.diff(sent, axis=0)).mean() if len(sent) > 1 else 0.0
        qpos = np.array(poses)
        measures = {
            "body_error_m": float(np.mean(errors)),
            "target_change_rad": float(change),
            "drift_m": float(rotations.length(qpos[-1, :2] - self._qpos[len(qpos) - 1, :2])),
            "speed_mps": self._speed(qpos),
        }
        return Run(qpos, fall, measures)

    def _fall(self, wanted_height: float) -> str:
        data = self._world.data
        if data.warning.number.any():  # MuJoCo silently resets a simulation that has blown up
            return "the simulation became unstable"
        if not (off := abs(data.qpos[2] - wanted_height)) <= self._fall_distance:
            return f"its root was {off:.2f} m from the motion's height"
        if rotations.to_matrix(data.qpos[3:7])[2, 2] < np.cos(TILT_LIMIT):
            return (
                f"it leaned more than {np.degrees(TILT_LIMIT):.0f} degrees, at which Unitree's "
                "program lets it go limp, even if the motion leans as far"
            )
        return ""

    def _speed(self, qpos: np.ndarray) -> float:
        # From places a second apart, so that swaying does not count as travel.
        marks = np.unique(np.r_[0 : len(qpos) : round(1 / self._dt), len(qpos) - 1])
        path = rotations.length(np.diff(qpos[marks, :2], axis=0)).sum()
        return float(path / ((len(qpos) - 1) * self._dt))

    def _readings(self, step: int) -> Readings:
        data, joints, frame = self._world.data, self._joints, self._frames[step]
        return Readings(
            data.qpos[7 + joints], data.qvel[6 + joints], data.qpos[3:7], data.qvel[3:6].copy(),
            data.xquat[self._anchor], self._reference.frames[frame, 7 + joints],
            self._reference.speeds[frame, joints], self._shown_anchor[frame], self._stick,
        )  # fmt: skip
