"""How well `simulate --with` follows the suite's two duets, as a user runs it.

The hands are also measured on the two BVH files that are written, against the two that were read.
DATA is the folder of outside data that the tests use.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import handspring
from benchmarks.suite import processor_seconds
from handspring.motion import rotations
from handspring.motion.formats import read_motion
from handspring.optimiser.meeting import MEETING
from handspring.takes.duet import Duet, partner_files

DUETS = {"salsa_10": "salsa_25", "salsa_12": "salsa_27"}
METRES = 0.01


def hand_gaps(files: list[Path]) -> np.ndarray:
    """[frames, 4] the distances between the two performers' wrists."""
    motions = [read_motion(path, None) for path in files]
    one, other = (m.poses.pos[:, [m.names.index("lHand"), m.names.index("rHand")]] for m in motions)
    return METRES * rotations.length(one[:, :, None] - other[:, None]).reshape(-1, 4)


def measure(files: list[Path], start: float, end: float | None, folder: Path) -> None:
    began, output = processor_seconds(), folder / files[0].name
    take = handspring.simulate(files[0], partner=files[1], start=start, end=end, output=output)
    assert isinstance(take, Duet)
    np.savez(output.with_suffix(""), qpos=take.performance.scene_poses, dt=take.dt)
    report = take.report()
    print(f"{files[0].stem}, {report['seconds']:.1f} s from {report['start']:.1f} s:")
    for own in report, report["partner"]:
        print(
            f"  world {own['world_error_m']:.3f} m, local {own['local_error_m']:.3f} m, assist "
            f"{own['mean_assist']:.3f} for {own['assisted_seconds']:.1f} s"
        )
    print(f"  inside each other {report['inside_partner_m']:.3f} m, hands {report['hand_error_m']}")
    taken, captured = hand_gaps([output, *partner_files([output])]), hand_gaps(files)
    frames = slice(round(start / take.dt), round((start + report["seconds"]) / take.dt))
    if len(errors := np.abs(taken[frames] - captured[frames])[captured[frames] < MEETING]):
        print(f"  hands on the rigs: mean {errors.mean():.3f} m, worst {errors.max():.3f} m")
    print(f"  {(processor_seconds() - began) / report['seconds']:.1f} CPU s/s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=DUETS, default=list(DUETS))
    parser.add_argument("--start", type=float, default=0)
    parser.add_argument("--end", type=float)
    parser.add_argument("--keep", type=Path, help="a folder for the takes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only:
            files = [arguments.data / f"suite/{each}.bvh" for each in (name, DUETS[name])]
            measure(files, arguments.start, arguments.end, arguments.keep or Path(folder))


if __name__ == "__main__":
    main()
