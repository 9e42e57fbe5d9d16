"""Runs a deployed policy from a stand, and measures how it did."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from handspring.base.progress import progress
from handspring.deploy.sim2sim.controller import Controller, Readings
from handspring.deploy.sim2sim.folder import Deployment
from handspring.deploy.sim2sim.following import Following
from handspring.deploy.sim2sim.program import TILT_LIMIT, torso
from handspring.deploy.sim2sim.reference import find_reference
from handspring.deploy.sim2sim.steering import SCRIPT_SECONDS, Steering
from handspring.deploy.sim2sim.task import Run, Task, ground_speed
from handspring.deploy.sim2sim.wiring import wire
from handspring.deploy.sim2sim.world import Robots, World
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import body_rotation, forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.measures.motors import MotorMeter
from handspring.motion.retarget.robots.limbs import find_limbs
from handspring.motion.stands.stance import Stance

FALL_DISTANCE = 0.25  # m of error in the root's height, or half of that height if it is less
_PUSH_WAITS = 1.0, 3.0  # s
# Runs are made side by side, as many as have this many steps in all. That bounds the memory.
_STEPS_AT_ONCE, _RUNS_AT_ONCE = 80_000, 64


@dataclass(frozen=True)
class Disturbances:
    delay: float = 0.0
    noise: bool = False
    friction: tuple[float, float] | None = None
    push: float = 0.0


class Verdict(NamedTuple):
    figures: dict[str, Any]
    failure: str | None
    """A sentence, if any run fell."""
    worst: Clip
    """The run that ended soonest."""
    motors: list[dict[str, Any]]
    """A row for each joint."""


class Judge:
    def __init__(
        self,
        deployment: Deployment,
        world: World,
        clip: Clip | None = None,
        seconds: float | None = None,
        stick_ranges: np.ndarray | None = None,
    ) -> None:
        """The folder's own motion is played. `clip` stands in if it has none, or must match it.

        With no motion, a joystick policy gets commands from `stick_ranges`, or from its own.
        """
        self._deployment, self._world, self._dt = deployment, world, deployment.dt
        character, self._wiring = world.character, wire(deployment, world.character)
        world.fit(self._wiring)
        joints = self._wiring.joints
        stand = standing(character, joints, deployment.settings.default_joint_pos)
        self._task: Task
        if deployment.is_steered and not (clip or deployment.plays_motion):
            ranges = deployment.stick_ranges if stick_ranges is None else stick_ranges
            self._task = Steering(ranges, stand, seconds or SCRIPT_SECONDS, self._dt)
        else:
            reference = find_reference(deployment, character, joints, clip, seconds)
            self._task = Following(deployment, character, joints, reference)
        # The program turns the motion so that its root faces as the robot's torso does. Turning
        # the robot instead comes to the same.
        anchor = torso(character) if deployment.plays_motion else character.bodies[0]
        facing = rotations.heading(body_rotation(character.model, anchor, stand[None])[0])
        turn = rotations.about(2, rotations.heading(self._task.origin[3:]) - facing)
        stand[3:7] = rotations.multiply(turn, stand[3:7])
        stand[:2] = self._task.origin[:2]
        self._start, self._anchor = stand, character.bodies.index(anchor)
        self._fall_distance = min(FALL_DISTANCE, self._task.heights.mean() / 2)

    def verdict(self, runs: int, seed: int, disturbances: Disturbances) -> Verdict:
        wiring, steps = self._wiring, len(self._task.heights) - 1
        meter = MotorMeter(self._world.character.joints, wiring.torque_limits, wiring.speed_limits)
        model, rngs = (
            self._world.compile(disturbances.delay),
            np.random.default_rng(seed).spawn(runs),
        )
        size = int(np.clip(_STEPS_AT_ONCE // steps, 1, _RUNS_AT_ONCE))
        measures, falls, worst = [], 0, None
        with progress(None, "Running", -(-runs // size) * steps, unit="step") as bar:
            for first in range(0, runs, size):
                for run in self._run(model, rngs[first : first + size], disturbances, meter, bar):
                    measures.append(self._measure(run))
                    falls += bool(run.fall)
                    worst = min(worst or run, run, key=lambda one: (not one.fall, len(one.qpos)))
        assert worst
        times, seconds = self._dt * np.arange(len(worst.qpos)), steps * self._dt
        figures = {
            "runs": runs,
            "seconds": seconds,
            "completion": (runs - falls) / runs,
            "fell_at": float(times[-1]) if falls else None,
            **{key: _mean([own[key] for own in measures]) for key in measures[0]},
            **self._task.figures,
        }
        share = f" in {falls} of {runs} runs, first" if runs > 1 else ""
        failure = f"The robot fell{share} at {times[-1]:.2f} s of {seconds:.2f}: {worst.fall}."
        poses = Clip("sim2sim", times, worst.qpos.copy(), loop=False)
        return Verdict(figures, failure if falls else None, poses, meter.rows())

    def _run(
        self,
        model: mujoco.MjModel,
        rngs: Sequence[np.random.Generator],
        disturbances: Disturbances,
        meter: MotorMeter,
        bar: progress,
    ) -> list[Run]:
        """One run for each of `rngs`. Any policy meets the same floors, pushes and commands."""
        count, joints, heights = len(rngs), self._wiring.joints, self._task.heights
        floors, shoves, scripts, noises = zip(*(rng.spawn(4) for rng in rngs), strict=True)
        robots = Robots(model, self._start, count, min(self._world.threads, count))
        if disturbances.friction:
            robots.set_frictions([rng.uniform(*disturbances.friction) for rng in floors])
        pushes = disturbances.push * np.stack([self._pushes(rng) for rng in shoves], axis=1)
        sticks = np.stack([self._task.sticks(rng) for rng in scripts], axis=1)

        def readings(step: int) -> Readings:
            return Readings(
                robots.qpos[:, 7 + joints], robots.qvel[:, 6 + joints], robots.qpos[:, 3:7],
                robots.qvel[:, 3:6].copy(), robots.rotation(self._anchor),
                *self._task.shown(step), sticks[step],
            )  # fmt: skip

        def state() -> tuple[np.ndarray, ...]:
            return robots.qpos.copy(), robots.qvel[:, :6].copy(), robots.places

        noise = noises[0] if disturbances.noise else None
        controller = Controller(self._deployment, readings(0), noise)
        states, sent, falls = [state()], [], [""] * count
        running, lengths = np.arange(count), np.zeros(count, dtype=int)
        targets = np.zeros((count, model.nu))  # as for any motor that no action drives
        for step in range(1, len(heights)):
            sent.append(controller.step(readings(step - 1), running))
            targets[:, joints] = sent[-1]
            robots.qvel[:, :2] += pushes[step - 1]
            meter.add(*robots.run_until(step * self._dt, targets, running))
            states.append(state())
            lengths[running] = step
            for index, fall in self._falls(robots, running, heights[step]).items():
                falls[index], running = fall, running[running != index]
            bar.update(1 if running.size else len(heights) - step)
            if not running.size:
                break
        records = [*map(np.array, zip(*states, strict=True)), sticks]
        all_sent = np.array(sent)
        return [
            Run._make([*(r[: n + 1, index] for r in records), all_sent[:n, index], falls[index]])
            for index, n in enumerate(lengths)
        ]

    def _pushes(self, rng: np.random.Generator) -> np.ndarray:
        """[steps, 2] a direction in each step that has a push."""
        pushes, step = np.zeros((len(self._task.heights) - 1, 2)), 0
        while (step := step + int(np.ceil(rng.uniform(*_PUSH_WAITS) / self._dt))) < len(pushes):
            angle = rng.uniform(-np.pi, np.pi)
            pushes[step] = np.cos(angle), np.sin(angle)
        return pushes

    def _falls(self, robots: Robots, running: np.ndarray, height: float) -> dict[int, str]:
        """By robot, for those that have just fallen."""
        qpos, unstable = robots.qpos[running], robots.unstable[running]
        off = np.abs(qpos[:, 2] - height)
        leaning = rotations.to_matrix(qpos[:, 3:7])[:, 2, 2] < np.cos(TILT_LIMIT)
        falls = {}
        for own in np.flatnonzero(unstable | leaning | ~(off <= self._fall_distance)):
            if unstable[own]:
                fall = "the simulation became unstable"
            elif not off[own] <= self._fall_distance:
                fall = f"its root was {off[own]:.2f} m from the height that was asked for"
            else:
                fall = (
                    f"it leaned more than {np.degrees(TILT_LIMIT):.0f} degrees, at which Unitree's "
                    "program lets it go limp, even if the motion leans as far"
                )
            falls[running[own]] = fall
        return falls

    def _measure(self, run: Run) -> dict[str, float]:
        changes = np.abs(np.diff(run.targets, axis=0))
        return self._task.measure(run) | {
            "target_change_rad": changes.mean() if changes.size else 0.0,
            "speed_mps": ground_speed(run.qpos, self._dt),
        }


def standing(character: Character, joints: np.ndarray, angles: Sequence[float]) -> np.ndarray:
    """The pose with `joints` at `angles` that just touches the floor, with any soles flat on it."""
    pose = np.zeros(character.model.nq)
    pose[3:7], pose[7 + joints] = rotations.IDENTITY, angles
    if limbs := find_limbs(character):
        pose[3:7] = Stance(character, limbs, pose[7:]).pose[3:7]
    pose[2] -= forward_kinematics(character, pose[None]).clearance.min()
    return pose


def _mean(values: list[float]) -> float | None:
    known = [value for value in values if not np.isnan(value)]
    return float(np.mean(known)) if known else None
