"""Runs a deployed policy through a clip, and measures how it did."""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from handspring.base.errors import InputError, log
from handspring.base.progress import progress
from handspring.deploy.sim2sim.controller import Controller, Readings
from handspring.deploy.sim2sim.folder import Deployment
from handspring.deploy.sim2sim.world import World
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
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
    fell: bool
    body_error: float
    target_change: float


class Judge:
    def __init__(
        self, deployment: Deployment, world: World, character: Character, clip: Clip, seconds: float
    ) -> None:
        self._deployment, self._world, self.dt = deployment, world, deployment.settings.step_dt
        self._kp, self._kd = map(
            np.array, (deployment.settings.stiffness, deployment.settings.damping)
        )
        self._check_sizes()
        self._anchor = _anchor(deployment, character)
        self._qpos = qpos = clip.poses(
            character, self.dt * np.arange(max(int(seconds / self.dt + 1e-6), 1) + 1)
        )
        self._bodies = forward_kinematics(character, qpos)
        self._speeds = np.gradient(qpos[:, 7:], self.dt, axis=0)
        self._start = qpos[0].copy(), character.difference(qpos[:1], qpos[1:2])[0] / self.dt
        self._start[0][2] -= min(self._bodies.clearance[0].min(), 0)
        headings = np.unwrap(rotations.heading(qpos[:, 3:7]))
        travel = rotations.turn(np.diff(qpos[:, :2], axis=0), -headings[:-1])
        self._travel = np.r_[travel.mean(axis=0), np.diff(headings).mean()] / self.dt
        self._fall_distance = min(FALL_DISTANCE, qpos[:, 2].mean() / 2)
        if bare := world.steady_bare_joints(self._kd):
            log.warning(
                f"The model gives {bare} joints no armature, so their damping is made implicit to "
                "keep them stable. A model that states it is closer to the real robot."
            )

    def report(
        self, runs: int, seed: int, disturbances: Disturbances
    ) -> tuple[dict[str, Any], Run]:
        """The figures, and the run that ended soonest."""
        streams = np.random.default_rng(seed).spawn(runs)
        done = [self.run(rng, disturbances) for rng in progress(streams, "Running", unit="run")]
        worst = min(done, key=lambda run: (not run.fell, len(run.qpos)))

        def speed(qpos: np.ndarray) -> float:
            # From places a second apart, so that swaying does not count as travel.
            marks = np.unique(np.r_[0 : len(qpos) : round(1 / self.dt), len(qpos) - 1])
            path = rotations.length(np.diff(qpos[marks, :2], axis=0)).sum()
            return float(path / ((len(qpos) - 1) * self.dt))

        drifts = [run.qpos[-1, :2] - self._qpos[len(run.qpos) - 1, :2] for run in done]
        return {
            "runs": runs,
            "seconds": (len(self._qpos) - 1) * self.dt,
            "completion": float(np.mean([not run.fell for run in done])),
            "fell_at": (len(worst.qpos) - 1) * self.dt if worst.fell else None,
            "body_error_m": float(np.mean([run.body_error for run in done])),
            "target_change_rad": float(np.mean([run.target_change for run in done])),
            "drift_m": float(rotations.length(np.array(drifts)).mean()),
            "speed_mps": float(np.mean([speed(run.qpos) for run in done])),
            "clip_speed_mps": speed(self._qpos),
        }, worst

    def run(self, rng: np.random.Generator, disturbances: Disturbances) -> Run:
        world, data, step = self._world, self._world.data, self._world.model.opt.timestep
        world.reset(*self._start, disturbances.friction and rng.uniform(*disturbances.friction))
        controller = Controller(
            self._deployment, self._readings(0), rng if disturbances.noise else None
        )
        on_the_way = deque([world.angles()] * round(disturbances.delay / step))
        poses, errors, sent, fell = [data.qpos.copy()], [], [], False
        next_push = rng.uniform(*_PUSH_WAITS)
        for frame in range(1, len(self._qpos)):
            sent.append(controller.step(self._readings(frame - 1)))
            if disturbances.push and data.time >= next_push:
                angle, next_push = rng.uniform(-np.pi, np.pi), data.time + rng.uniform(*_PUSH_WAITS)
                data.qvel[:2] += disturbances.push * np.array([np.cos(angle), np.sin(angle)])
            for _ in range(round(frame * self.dt / step) - round((frame - 1) * self.dt / step)):
                on_the_way.append(sent[-1])
                world.step(on_the_way.popleft(), self._kp, self._kd)
            mujoco.mj_kinematics(world.model, data)
            poses.append(data.qpos.copy())
            own, wanted = data.xpos[world.bodies], self._bodies.joint_pos[frame]
            errors.append(rotations.length(own - own[0] - wanted + wanted[0]).mean())
            # MuJoCo silently resets a simulation that has blown up.
            blown = data.warning.number.any()
            if fell := bool(
                blown or not abs(data.qpos[2] - self._qpos[frame, 2]) <= self._fall_distance
            ):
                break
        change = np.abs(np.diff(sent, axis=0)).mean() if len(sent) > 1 else 0.0
        return Run(np.array(poses), fell, float(np.mean(errors)), float(change))

    def _readings(self, frame: int) -> Readings:
        world, data, motors = self._world, self._world.data, self._world.joints
        return Readings(
            world.angles(), world.speeds(), data.qpos[3:7], data.qvel[3:6].copy(),
            data.xquat[world.bodies][self._anchor], self._qpos[frame, 7:][motors],
            self._speeds[frame, motors], self._bodies.body_quat[frame, self._anchor], self._travel,
        )  # fmt: skip

    def _check_sizes(self) -> None:
        settings, motors, path = (
            self._deployment.settings,
            len(self._world.joints),
            self._deployment.path,
        )
        driven, action = settings.joint_ids_map, settings.actions.positions
        lists = {"default_joint_pos": settings.default_joint_pos} | action.model_dump(
            exclude_none=True
        )
        if {len(self._kp), len(self._kd)} != {motors} or not set(driven) <= set(range(motors)):
            raise InputError(
                f"{path}: its gains and joint_ids_map are not for the {motors} motors of this "
                "model. Name the policy's own robot with --character_files."
            )
        for key, values in lists.items():
            if len(values) != len(driven):
                raise InputError(f"{path}: {key} needs {len(driven)} values, as joint_ids_map has.")


def _anchor(deployment: Deployment, character: Character) -> int:
    """Unitree's own files do not name it. There it is the torso, which carries the arms."""
    for group in deployment.groups.values():
        if term := group.terms.get("motion_anchor_ori_b"):
            if name := (term.params or {}).get("anchor_body_name"):
                return int(character.find_bodies([str(name)], "character_files")[0])
            from handspring.motion.retarget.robots.limbs import (
                find_limbs,  # brings SciPy, which is slow
            )

            if arm := find_limbs(character).get("left_hand"):
                return character.body_ids.tolist().index(arm.base)
    return 0
