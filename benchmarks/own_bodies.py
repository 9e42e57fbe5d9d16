"""How near takes come back to the file's own joints, on the rig's own body and on the humanoid.

DATA is the folder of outside data that the tests use. The error is the mean distance in the world
of all the bones that the hips carry, fingers and face included, once the take is back on its rig.
Its share is of the body's length, which is the longest side of the mesh's box in the rest pose.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import handspring
from benchmarks.suite import Case, processor_seconds, suite
from handspring.motion import rotations
from handspring.motion.bodies.creature import Creature
from handspring.motion.formats import read_motion
from handspring.motion.retarget.options import ImportOptions
from handspring.replay.exports import followed
from handspring.takes.take import Take


def cases(data: Path) -> Iterator[Case]:
    for take in "Walk", "Run", "Jump", "Death":
        yield Case(f"fox_{take.lower()}", data / "suite/fox-animations.glb", {"take": take})
    yield from suite(data)


def body_length(creature: Creature) -> float:
    pos, quat = creature.placed(creature.motion.rest)
    points = [pos[0, b] + rotations.rotate(quat[0, b], f.points) for b, f in creature.flesh.items()]
    return float(np.ptp(np.vstack(points), axis=0).max())


def measure(case: Case, body: str, seconds: float | None, seed: int, keep: Path | None) -> None:
    flags = case.flags
    if seconds:
        flags = {"take": flags.get("take"), "seconds": seconds, "loop": False}
    started = processor_seconds()
    take = handspring.simulate(case.clip, body=body, seed=seed, **flags)
    spent = processor_seconds() - started
    assert isinstance(take, Take)
    assert take.rig
    posed, report = take.rig.posed(take.clip, followed(take.clip, take.frames)), take.report()
    if keep:
        posed.write(keep / f"{case.name}_{body}.glb")

    creature = Creature.of(read_motion(case.clip, flags.get("take")), ImportOptions())
    back = posed.motion.poses.pos[posed.lead :]
    first, count = (round(report[key] / creature.frame_time) for key in ("start", "seconds"))
    apart = (back - creature.poses.pos[: len(back)])[first : first + count + 1]
    error = creature.scale * rotations.length(apart[:, creature.body.below(creature.top)]).mean()
    print(
        f"{case.name:12} {body:8} {report['seconds']:4.1f} s: error {error:.4f} m "
        f"({error / body_length(creature):.2%}), assist {report['mean_assist']:.3f}, slide "
        f"{report['foot_slide_mps']:.3f} m/s, jitter {report['jitter_mps2']:.1f} "
        f"({report['reference_jitter_mps2']:.1f}), {spent / report['seconds']:.1f} CPU s/s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", help="the names of the clips to run")
    parser.add_argument("--bodies", nargs="+", default=["rig", "humanoid"])
    parser.add_argument("--seconds", type=float, help="simulate only so much, and close no loop")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for each take, as .glb")
    given = parser.parse_args()
    for case in cases(given.data):
        bodies = ["rig"] if case.name.startswith("fox") else given.bodies
        for body in bodies if case.name in (given.only or [case.name]) else []:
            measure(case, body, given.seconds, given.seed, given.keep)


if __name__ == "__main__":
    main()
