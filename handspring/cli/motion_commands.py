"""`handspring motion import` and `handspring motion check`."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from handspring.motion.bvh.options import (
    FIRST_FRAMES,
    METRES_PER_UNIT,
    REST_POSES,
    UP_AXES,
    ImportOptions,
)
from handspring.motion.errors import InputError

if TYPE_CHECKING:
    from handspring.motion.character import Character
    from handspring.motion.clip import Clip


def add_commands(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "retarget a BVH file onto the humanoid"
    importer = subparsers.add_parser("import", help=summary, description=summary)
    importer.set_defaults(run=run_import)
    add = importer.add_argument
    add("bvh", metavar="IN.bvh")
    add("-o", "--output", type=Path, required=True, metavar="OUT.txt", help="the clip to write")
    _add_character(importer)
    add("--start", type=float, default=0.0, metavar="S", help="seconds to skip")
    add("--end", type=float, metavar="S", help="the second to stop at")
    add("--mirror", action="store_true", help="swap left and right")
    add("--loop", action="store_true", help="keep the best cycle, and close it")
    add("--fps", type=float, default=ImportOptions.fps, help="the clip's frame rate (default: 60)")

    add = importer.add_argument_group("overrides of what is detected").add_argument
    add("--bone_map", type=Path, metavar="F.json", help='such as {"left_knee": "Bone007"}')
    add("--units", type=str.lower, choices=METRES_PER_UNIT, help="also keeps the true stride")
    add("--up_axis", type=str.lower, choices=UP_AXES, help="write a negative one as --up_axis=-y")
    add("--rest_pose", type=str.lower, choices=REST_POSES, help="what shows the rig upright")
    add("--first_frame", type=str.lower, choices=FIRST_FRAMES, help="drop it if it is a T-pose")
    add("--source_fps", type=float, metavar="N", help="in place of the file's Frame Time")
    add("--facing", type=float, metavar="DEG", help="start facing this far to the left of +X")

    summary = "report floor penetration, sliding, jumps, seams and joint limits"
    checker = subparsers.add_parser("check", help=summary, description=summary)
    checker.set_defaults(run=run_check)
    checker.add_argument("clip", metavar="CLIP", help="a clip, a dataset, or such as builtin:walk")
    _add_character(checker)


def _add_character(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--character_files", default="builtin:humanoid", metavar="F", help="default: %(default)s"
    )


def run_import(args: argparse.Namespace) -> None:
    from handspring.motion.bvh.importer import import_with_report
    from handspring.motion.clip_file import write_clip
    from handspring.motion.files import find_file
    from handspring.motion.sources import load_character

    source, output = find_file(args.bvh, [Path()]), args.output.expanduser()
    inputs = [source, args.bone_map, Path(args.character_files).expanduser()]
    if output.exists() and any(path and path.exists() and path.samefile(output) for path in inputs):
        raise InputError(f"{output}: is an input of this command. Choose another name after -o.")
    if output.suffix.lower() in (".bvh", ".npz"):
        raise InputError(f"{output}: the clip is written as JSON text. End its name with .txt.")
    character = load_character(args.character_files, [Path()])
    options = ImportOptions(**{key.name: getattr(args, key.name) for key in fields(ImportOptions)})
    clip, report = import_with_report(source, character, options)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        write_clip(clip, character, output)
    except OSError as error:
        raise InputError(f"{output}: cannot be written ({error.strerror}). Change -o.") from None
    print(source)
    for key, value in report.items():
        print(f"  {key + ':':13}{value}")
    _print_findings(f"Wrote {output}", clip, character)


def run_check(args: argparse.Namespace) -> None:
    from handspring.motion.sources import load_character, load_clips

    character = load_character(args.character_files, [Path()])
    for clip in load_clips(args.clip, character, [Path()]):
        _print_findings(clip.name, clip, character)


def _print_findings(title: str, clip: "Clip", character: "Character") -> None:
    from handspring.motion.check import check_clip

    findings = check_clip(clip, character)
    print(f"{title}: {len(clip.times)} frames, {clip.duration:.2f} s{', looping' * clip.loop}")
    for finding in findings:
        print(f"  {'warning' if finding.serious else 'note'} ({finding.kind}): {finding.message}")
    if not findings:
        print("  No problems found.")
