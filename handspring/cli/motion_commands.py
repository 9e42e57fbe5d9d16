"""`handspring motion import` and `handspring motion check`."""

import argparse
import json
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from handspring.base.errors import InputError, log, printable
from handspring.base.files import find_file, user_path
from handspring.base.outputs import reserve, writing
from handspring.cli.flags import Output, number
from handspring.motion.formats import CAPTURE_FORMATS, READERS
from handspring.motion.retarget.options import (
    FIRST_FRAMES,
    METRES_PER_UNIT,
    REST_POSES,
    UP_AXES,
    ImportOptions,
)

if TYPE_CHECKING:
    from handspring.motion.characters.character import Character
    from handspring.motion.clips.clip import Clip


def add_commands(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "turn a motion capture file into a clip for the humanoid or for a robot"
    importer = subparsers.add_parser("import", help=summary, description=summary)
    importer.set_defaults(run=run_import)
    add = importer.add_argument
    add(
        "capture",
        metavar="FILE",
        help=f"the file to import; {CAPTURE_FORMATS} are read, and so are robots' clips",
    )
    add(
        "-o",
        "--output",
        action=Output,
        required=True,
        metavar="OUT",
        help="the clip to write: a DeepMimic clip (.txt), or the poses as MuJoCo has them (.npz)",
    )
    _add_character(importer)
    add_performance_flags(add)
    add_rate_flag(add)
    add("--start", type=float, default=0.0, metavar="S", help="the second of the file to start at")
    add("--end", type=float, metavar="S", help="the second of the file to stop at")
    add("--mirror", action="store_true", help="swap left and right")
    add("--loop", action="store_true", help="keep one cycle of the motion, and make it repeat")
    add("--fps", type=float, default=ImportOptions.fps, help="the clip's frame rate (default: 60)")

    add = importer.add_argument_group("flags that override what is detected").add_argument
    add(
        "--bone_map",
        type=user_path,
        metavar="F.json",
        help='a file that says which bone starts at each joint, such as {"left_knee": "Bone007"}',
    )
    add(
        "--limb_map",
        type=user_path,
        metavar="F.json",
        help='a file that names the last body of each of a robot\'s limbs, such as {"left_foot": '
        '"link6", "right_foot": "link12"}',
    )
    add(
        "--units",
        type=str.lower,
        choices=METRES_PER_UNIT,
        help="the file's unit of length; steps then keep their true length and are not scaled to "
        "the character's legs",
    )
    add(
        "--up_axis",
        type=str.lower,
        choices=UP_AXES,
        help="the file's axis that points up; write a negative one as --up_axis=-y",
    )
    add(
        "--rest_pose",
        type=str.lower,
        choices=REST_POSES,
        help="the part of the file that shows the skeleton standing upright",
    )
    add(
        "--first_frame",
        type=str.lower,
        choices=FIRST_FRAMES,
        help="whether to drop the first frame, which in some files is a T-pose",
    )
    add("--source_fps", type=float, metavar="N", help="the file's true frames per second")
    add("--facing", type=float, metavar="DEG", help="start facing this many degrees left of +X")

    summary = "find faults in clips, such as feet that slide or sink into the floor"
    checker = subparsers.add_parser("check", help=summary, description=summary)
    checker.set_defaults(run=run_check)
    checker.add_argument(
        "clip",
        metavar="CLIP",
        help="a motion file, a name such as builtin:walk, or a dataset file, folder or archive",
    )
    _add_character(checker)
    add_rate_flag(checker.add_argument)


def add_rate_flag(add: Callable[..., object]) -> None:
    add(
        "--motion_fps", type=number(1, 2000), metavar="N",
        help="the frames per second of a file that does not state them, such as a .csv",
    )  # fmt: skip


def add_performance_flags(add: Callable[..., object]) -> None:
    add(
        "--take",
        metavar="NAME",
        help="which of the file's animations to use, by name or number (default: the longest)",
    )
    add("--fit", action="store_true", help="give the humanoid the performer's proportions")


def _add_character(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--character_files",
        default="builtin:humanoid",
        metavar="F",
        help="the character that the clip is for (default: %(default)s)",
    )


def run_import(args: argparse.Namespace) -> None:
    from handspring.motion.datasets.members import single_member
    from handspring.motion.datasets.one_clip import is_robot_clip, read_clip
    from handspring.motion.formats.deepmimic import write_clip
    from handspring.motion.formats.npz_clip import write_npz_clip
    from handspring.motion.loading import load_character
    from handspring.motion.retarget.fit import fit_humanoid
    from handspring.motion.retarget.importer import edit_clip, import_capture

    source, output = find_file(args.capture, [Path()]), args.output
    if output.suffix.lower() in (*READERS, ".asf", ".csv"):
        raise InputError(
            f"{output}: a clip is not written in that format. End its name with .txt or .npz."
        )
    options = ImportOptions(**{key.name: getattr(args, key.name) for key in fields(ImportOptions)})
    if args.fit:
        character_file = reserve(output.with_suffix(".character.json"), "--fit")
        character, fitted = fit_humanoid(args.character_files, source, options)
    else:
        character = load_character(args.character_files, [Path()])
    if is_robot_clip(source):
        fps = args.source_fps or args.motion_fps
        made = read_clip(single_member(source), character, take=args.take, fps=fps)
        clip, report, warnings = edit_clip(made, character, options)
    else:
        clip, report, warnings = import_capture(source, character, options)
    for warning in warnings:
        log.warning("%s: %s", source, warning)
    with writing(output, "-o") as draft:
        (write_npz_clip if draft.suffix == ".npz" else write_clip)(clip, character, draft)
    if args.fit:
        with writing(character_file, "--fit") as draft:
            draft.write_text(json.dumps(fitted, indent=2) + "\n", encoding="utf-8")
        report["fitted"] = f"use the clip with --character_files {character_file}"
    print(printable(str(source)))
    for key, value in report.items():
        print(printable(f"  {key + ':':13}{value}"))
    _print_findings(str(output), clip, character)


def run_check(args: argparse.Namespace) -> None:
    from handspring.motion.loading import load_character, load_clips

    character = load_character(args.character_files, [Path()])
    for clip in load_clips(args.clip, character, [Path()], fps=args.motion_fps):
        _print_findings(clip.name, clip, character)


def _print_findings(title: str, clip: "Clip", character: "Character") -> None:
    from handspring.motion.measures.check import check_clip

    findings = check_clip(clip, character)
    length = f"{len(clip.times)} frames, {clip.duration:.2f} s{', looping' * clip.loop}"
    print(printable(f"{title}: {length}"))
    for finding in findings:
        level = "warning" if finding.serious else "note"
        print(printable(f"  {level} ({finding.kind}): {finding.message}"))
    if not findings:
        print("  No problems found.")
