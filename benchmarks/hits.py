"""How hard a hit the humanoid recovers from, with no assist, and how a limp one comes to rest.

Each hit is to the chest, at a random moment and in a random level direction, in a walk, a jog and a
dance in turn. It counts as recovered from if nothing but the feet ever touches the floor, and if
the pose is close to the clip's again in the last third of a second, 2.2 s after the hit.
DATA is the folder of outside data that the tests use.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl

from handspring.config.direction import Direction
from handspring.envs.entities.physics import Entities
from handspring.motion import rotations
from handspring.motion.characters.deepmimic import builtin_humanoid
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.loading import load_clips
from handspring.motion.measures.quality import tracking_quality
from handspring.motion.measures.soles import TOUCHING
from handspring.optimiser.physics.model import take_physics
from handspring.optimiser.problem import Problem
from handspring.takes.account import CLOSE_ERROR
from handspring.takes.direction.cues import Cues
from handspring.takes.direction.script import Script
from handspring.takes.direction.staging import Staged, Staging

CLIPS = {"walk": "bvh/cmu_walk.bvh", "jog": "builtin:jog", "dance": "suite/samba.fbx"}
FPS, EARLIEST, LATEST, AFTER, JUDGED_FRAMES = 30, 0.5, 1.8, 2.2, 10
LYING, STILL = 3.5, 0.02  # s after going limp, and the m/s of the fastest joint of a body at rest


class Victim:
    """The take before a hit does not depend on it, so that is solved only once."""

    def __init__(self, name: str, data: Path) -> None:
        self.character = character = builtin_humanoid()
        (self.clip,) = load_clips(name, character, [data])
        model, _, _, substeps = take_physics(Entities.alone(character), FPS)
        self.times = model.opt.timestep * np.arange(round((LATEST + LYING) * FPS) * substeps + 1)
        self.poses = self.clip.poses(character, self.times)
        ends = character.body_ids[character.end_indices].tolist()
        problem = Problem.of(model, self.poses, substeps, ends)
        cues = self._cues(problem, {})
        self.calm = Staging(replace(problem, conditions=cues.known_at(0)))
        if self.calm.solve(cues, round((LATEST + 0.2) * FPS)):
            raise SystemExit(f"{name} is lost without the assist, even if nothing hits it.")

    def hit(self, second: float, angle: float, size: float) -> tuple[bool, str, np.ndarray]:
        """Whether it recovers, the figures that say so, and its poses from the hit on."""
        character, substeps = self.character, self.calm.problem.substeps
        hit = {"Time": second, "Body": "chest"}
        hit |= {"Impulse": [size * np.cos(angle), 0, size * np.sin(angle)]}
        states, drift, _ = self._play({"Hits": [hit]}, second + AFTER)

        frames = slice(round(second * FPS) * substeps, len(states), substeps)
        poses, wanted = states[frames, 1 : 1 + character.model.nq], self.poses[frames]
        others = [not name.endswith("ankle") for name in character.bodies]
        lowest = forward_kinematics(character, poses).clearance[:, others].min()
        last = poses[-JUDGED_FRAMES:], wanted[-JUDGED_FRAMES:]
        error = tracking_quality(character, *last, 1 / FPS).local_error_m
        told = f"error {error:.3f} m, lowest {lowest:.2f} m, moved {np.hypot(*drift[-1]):.2f} m"
        return bool(lowest > TOUCHING and error <= CLOSE_ERROR), told, poses

    def go_limp(self, second: float) -> tuple[str, np.ndarray]:
        """The figures of its fall, and its poses."""
        states = self._play({"Limp": [{"Time": second}]}, second + LYING).states
        poses = states[np.searchsorted(self.times, second) :, 1 : 1 + self.character.model.nq]
        placement, step = forward_kinematics(self.character, poses), self.times[1]
        speeds = rotations.length(np.diff(placement.joint_pos, axis=0)).max(axis=1) / step
        assert self.calm.problem.conditions
        beyond = np.array([self.calm.problem.conditions.ranges.beyond(pose) for pose in poses])
        beyond, under = np.degrees(np.abs(beyond)).max(axis=1), -placement.clearance.min(axis=1)
        return (
            f"at rest after {step * np.flatnonzero(speeds > STILL)[-1]:.2f} s, {beyond[-1]:.1f} "
            f"degrees out of range ({beyond.max():.0f} on the way), {1000 * under[-1]:.1f} mm "
            f"under the floor ({1000 * under.max():.0f} on the way)"
        ), poses[:: self.calm.problem.substeps]

    def _play(self, direction: dict[str, Any], seconds: float) -> Staged:
        staging = Staging(self.calm.problem.between(0, round(seconds * FPS)))
        for rows, calm in zip(staging.trajectory, self.calm.trajectory, strict=True):
            rows[:] = calm[: len(rows)]
        staging.known = self.calm.known
        return staging.play(self._cues(staging.problem, direction))

    def _cues(self, problem: Problem, direction: dict[str, Any]) -> Cues:
        script = Script.of(Direction.model_validate(direction), self.character, self.clip)
        return Cues(script, problem, None, self.times[: len(problem.poses)], helped=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--impulse", type=float, nargs="+", default=[45], help="in N s")
    parser.add_argument("--hits", type=int, default=40, help="how many of each impulse")
    parser.add_argument("--limps", type=int, default=0, help="how many times to go limp")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the poses after each hit")
    arguments = parser.parse_args()
    threadpoolctl.threadpool_limits(1)
    victims = [(name, Victim(clip, arguments.data)) for name, clip in CLIPS.items()]
    if keep := arguments.keep:
        keep.mkdir(parents=True, exist_ok=True)
    seconds = np.random.default_rng(arguments.seed).uniform(EARLIEST, LATEST, arguments.limps)
    for index, second in enumerate(seconds):
        name, victim = victims[index % len(victims)]
        told, poses = victim.go_limp(second)
        print(f"{name:5} limp at {second:.2f} s: {told}", flush=True)
        if keep:
            np.savez(keep / f"limp_{index}_{name}", qpos=poses)
    for size in arguments.impulse:
        rng, count = np.random.default_rng(arguments.seed), 0
        for index in range(arguments.hits):
            (name, victim), began = victims[index % len(victims)], time.process_time()
            second, angle = rng.uniform(EARLIEST, LATEST), rng.uniform(0, 2 * np.pi)
            recovered, told, poses = victim.hit(second, angle, size)
            count += recovered
            print(
                f"{name:5} at {second:.2f} s, {np.degrees(angle):3.0f} degrees right: "
                f"{'recovered' if recovered else 'FAILED'}, {told}, "
                f"{time.process_time() - began:.1f} CPU s",
                flush=True,
            )
            if keep:
                np.savez(keep / f"{size:g}_{index}_{name}", qpos=poses, angle=angle)
        print(f"{size:g} N s: recovered from {count} of {arguments.hits}.", flush=True)


if __name__ == "__main__":
    main()
