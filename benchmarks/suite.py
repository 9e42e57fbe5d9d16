"""How well `simulate` follows clips, with its default settings.

DATA is the folder of outside data that the tests use. A take is *followed* if it is never lost,
*close* if its local error is also at most 0.06 m, and *unaided* if it is close with no assist.
The figures are at the take's own frame rate. Take the times with nothing else running.
"""

import argparse
import csv
import math
import pickle
import resource
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from handspring.envs.entities.physics import Entities
from handspring.motion.characters.character import Character
from handspring.motion.characters.deepmimic import builtin_humanoid
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.editing import trim
from handspring.motion.loading import import_clip, load_character, load_clips
from handspring.motion.retarget.options import ImportOptions
from handspring.solvers.communicator import usable_cores
from handspring.takes.optimised import perform
from handspring.takes.take import Take

CLOSE, PIECE_SECONDS = 0.06, 10.0
_ACROBATICS = "backflip", "cartwheel", "spinkick", "roll", "getup_facedown", "getup_faceup"
_CYCLES = "jog", "walk", "crouch", "charleston", "cesium", "crawl", "pushup"


class Case(NamedTuple):
    name: str
    clip: Clip
    character: Character
    needs_prop: bool = False


def suite(data: Path, loop: bool = False) -> Iterator[Case]:
    humanoid = builtin_humanoid()
    with (data / "suite/index.csv").open() as index:
        rows = [row for row in csv.DictReader(index) if not loop or row["name"] in _CYCLES]
    for row in rows:
        start, end = float(row["start"] or 0), float(row["end"]) if row["end"] else None
        options = ImportOptions(take=row["take"] or None, start=start, end=end, loop=loop)
        clip = import_clip(data / "suite" / row["file"], humanoid, options).clip
        yield Case(row["name"], clip, humanoid, row["kind"] == "props")


def pieces(name: str, clip: Clip, character: Character) -> Iterator[Case]:
    """The clip in as few equal pieces as will do, so that none is a trivial scrap."""
    edges = np.linspace(0, clip.duration, math.ceil(clip.duration / PIECE_SECONDS) + 1)
    for start, end in pairwise(edges):
        yield Case(f"{name}_{start:.0f}", trim(clip, character, start, end), character)


def cmu(data: Path) -> Iterator[Case]:
    humanoid = builtin_humanoid()
    for clip in load_clips("cmu/test.tar.xz", humanoid, [data]):
        yield from pieces(Path(clip.name).stem, clip, humanoid)


def acrobatics(data: Path) -> Iterator[Case]:
    humanoid, folder = builtin_humanoid(), data / "deepmimic/data/motions"
    for name in _ACROBATICS:
        yield Case(name, load_clips(f"humanoid3d_{name}.txt", humanoid, [folder])[0], humanoid)


def bodies(data: Path) -> Iterator[Case]:
    dog = load_character("deepmimic/data/characters/dog3d.txt", [data])
    for path in sorted(data.glob("deepmimic/data/motions/dog3d_*.txt")):
        yield Case(path.stem, load_clips(path.name, dog, [path.parent])[0], dog)
    robot = load_character("robots/g1/g1_29dof_rev_1_0.xml", [data])
    dance = load_clips("robots/motions/g1/J_ShortDance16_JazzWalk.csv", robot, [data], fps=60)
    yield Case("g1_jazz_walk", dance[0], robot)


SETS: dict[str, Callable[[Path], Iterator[Case]]] = {
    "suite": suite,
    "loops": lambda data: suite(data, loop=True),
    "cmu": cmu,
    "acrobatics": acrobatics,
    "bodies": bodies,
}


def load_cases(name: str, data: Path, cache: Path | None) -> list[Case]:
    if cache and (path := cache / f"{name}.pickle").exists():
        return pickle.loads(path.read_bytes())
    cases = list(SETS[name](data))
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(cases))
    return cases


def processor_seconds() -> float:
    own = resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(usage.ru_utime + usage.ru_stime for usage in own)


def measure(case: Case, cores: int, keep: Path | None) -> dict[str, Any]:
    wall, processor = time.perf_counter(), processor_seconds()
    take = Take(perform(Entities.alone(case.character), case.clip, cores=cores))
    row = {"wall": time.perf_counter() - wall, "processor": processor_seconds() - processor}
    row |= take.report()
    row["close"] = row["fell_at"] is None and row["local_error_m"] <= CLOSE
    row["unaided"] = row["close"] and not row["peak_assist"]
    row["jitter"] = row["jitter_mps2"] / max(row["reference_jitter_mps2"], 1e-9)
    if keep:
        take.write(keep / f"{case.name}.npz")
    gap = f", loop gap {row['loop_gap_m']:.4f}" if take.looped else ""
    lost = "" if row["fell_at"] is None else ", LOST"
    print(
        f"{case.name:15} {row['seconds']:4.1f} s: local {row['local_error_m']:.4f}, world "
        f"{row['world_error_m']:.3f}, slide {row['foot_slide_mps']:.3f} "
        f"({row['reference_foot_slide_mps']:.3f}), jitter x{row['jitter']:.2f}, assist "
        f"{row['mean_assist']:.3f} for {row['assisted_seconds']:.1f} s, "
        f"{row['processor'] / row['seconds']:.1f} CPU s/s{gap}{lost}",
        flush=True,
    )
    return row | {"needs_prop": case.needs_prop}


def summary(rows: list[dict[str, Any]]) -> str:
    def total(key: str) -> float:
        return sum(row[key] for row in rows)

    def median(key: str) -> float:
        return float(np.median([row[key] for row in rows]))

    plain = [row["unaided"] for row in rows if not row["needs_prop"]]
    return (
        f"Of {len(rows)}: {sum(row['fell_at'] is None for row in rows)} followed, "
        f"{total('close')} close; {sum(plain)} unaided of the {len(plain)} that need no prop.\n"
        f"Local error: median {median('local_error_m'):.4f} m, mean "
        f"{total('local_error_m') / len(rows):.4f} m. Median foot slide "
        f"{median('foot_slide_mps'):.3f} m/s (the clips' {median('reference_foot_slide_mps'):.3f})."
        f" Median jitter {median('jitter'):.2f} times the clip's.\n"
        f"For each second of motion: {total('wall') / total('seconds'):.2f} s, and "
        f"{total('processor') / total('seconds'):.2f} s of processor time."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["suite"])
    parser.add_argument("--only", nargs="+", help="the names of the clips to run")
    parser.add_argument("--cores", type=int, default=len(usable_cores()))
    parser.add_argument("--cache", type=Path, help="a folder of your own for the imported clips")
    parser.add_argument("--keep", type=Path, help="a folder for each take, as .npz")
    arguments = parser.parse_args()
    for name in arguments.sets:
        cases = load_cases(name, arguments.data, arguments.cache)
        cases = [case for case in cases if case.name in (arguments.only or [case.name])]
        keep = arguments.keep and arguments.keep / name
        if rows := [measure(case, arguments.cores, keep) for case in cases]:
            print(summary(rows), flush=True)


if __name__ == "__main__":
    main()
