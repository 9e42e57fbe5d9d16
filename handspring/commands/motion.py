"""`handspring motion import` and `handspring motion check`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from handspring.base.errors import InputError
from handspring.base.files import find_file
from handspring.base.outcome import Outcome
from handspring.base.outputs import writing
from handspring.base.progress import progress
from handspring.commands.options import CommandOptions, Output, Reporting, UserPath
from handspring.config.effects import CLIP_KEYS, report_idle
from handspring.config.options import Motion
from handspring.motion.formats import CLIP_SUFFIXES, ROBOT_SUFFIXES, TRAINERS_FPS

if TYPE_CHECKING:
    from handspring.motion.characters.character import Character
    from handspring.motion.clips.clip import Clip


class MotionImportOptions(CommandOptions):
    positional = "file"
    shares = CLIP_KEYS | {"fit", "robot_file"}
    file: Motion
    """Motion capture (BVH, FBX, glTF, VRM, AMC, SMPL poses or a dog's keypoints), a robot's
    clip, or a name such as `builtin:jog`."""
    output: Annotated[UserPath | None, Output(*dict.fromkeys(CLIP_SUFFIXES + ROBOT_SUFFIXES))] = (
        None
    )
    """The clip to write: a DeepMimic clip (`.txt`), or the poses as MuJoCo has them (`.npz`). For
    a robot, also Unitree's and BeyondMimic's table (`.csv`), or GMR's pickle (`.pkl`)."""
    trainer: Literal["beyondmimic", "mjlab"] | None = None
    """Write a robot's `.npz` with the frame rate and the order of joints of this trainer."""
    source_character: str | None = None
    """The model that the clip was made for, if that is not `--character_files`. The clip is
    retargeted from it."""
    start: float = 0
    """The second of the file to start at."""
    end: float | None = None
    """The second of the file to stop at."""
    mirror: bool = False
    """Swap left and right."""
    loop: bool = False
    """Keep one cycle of the motion, and make it repeat."""
    fps: float = Field(60, ge=1, le=120)
    """The clip's frame rate."""
    facing: float | None = Field(None, ge=-360, le=360)
    """Start facing this many degrees left of +X."""
    slow: float = Field(1, ge=0.1, le=10)
    """Make the clip last this many times as long, as `motion check` may advise."""
    physical: bool = False
    """Keep the motion that the character really makes when it follows the clip in the simulator. A
    robot does so with the motors of its `--robot_file`, which is found as `motion check` finds
    it."""


def import_motion(options: MotionImportOptions) -> Outcome:
    """Turn a motion capture file into a clip for the humanoid or for a robot.

    It prints what it detected about the file. Flags such as --up_axis override that. With
    --physical, it exits with status 3 if the character needed help.
    """
    from handspring.commands.motion_robots import find_robot, made_physical
    from handspring.factories.entities import named_character, named_clips
    from handspring.motion.clips.editing import slowed
    from handspring.motion.datasets.named import is_named
    from handspring.motion.formats import is_capture
    from handspring.motion.loading import import_clip, load_character
    from handspring.motion.retarget.importer import edit_clip

    shared, output = options.shared.changed(motion_file=options.file), options.output
    edits = options.model_dump(include={"start", "end", "mirror", "loop", "fps", "facing"})
    if options.trainer and "fps" not in options.model_fields_set:
        edits["fps"] = TRAINERS_FPS
    character = named_character(shared, **edits) or load_character(shared.run.character_files, [])
    _check_output(options, character)
    if not options.physical:
        report_idle(shared.typed & {"robot_file"}, "without --physical")
    own = character
    if options.source_character:
        own = load_character(options.source_character, shared.folders)
    how, source = replace(shared.import_options, **edits), options.file
    if isinstance(source, str) and not is_named(source):
        source = find_file(source, shared.folders)
        if options.source_character and is_capture(source):
            report_idle(["source_character"], "on motion capture, which has its own skeleton")
        clip, report, warnings = import_clip(source, own, how)
    else:
        clip, report, warnings = edit_clip(named_clips(shared, own)[0], own, how)
        source = clip.name
    if own is not character:
        from handspring.motion.retarget.robots.transfer import transfer

        clip = transfer(clip, own, character, how.fps, how.limb_map)
    if options.slow != 1:
        clip = slowed(clip, character, options.slow, how.fps)
    failure = None
    if options.physical:
        robot = find_robot(shared, character)
        clip, outcome = made_physical(clip, character, robot and robot[1], how.fps)
        report |= outcome.figures
        failure, warnings = outcome.failure, (*warnings, *outcome.warnings)
    if output:
        report |= _write(clip, character, output, how.fps, options.trainer)
    lines = [str(source), *(f"  {key + ':':13}{value}" for key, value in report.items())]
    lines.append(
        _describe(_check(str(output or "The clip, which -o would write"), clip, character))
    )
    warned = [f"{source}: {warning}" for warning in warnings]
    return Outcome(report, failure, warned, text="\n".join(lines), result=clip)


def _is_robot(character: "Character") -> bool:
    return len(character.hinges) == len(character.joints)


def _check_output(options: MotionImportOptions, character: "Character") -> None:
    suffix = options.output.suffix.lower() if options.output else ""
    if options.trainer and suffix != ".npz":
        raise InputError("--trainer is for a .npz file. Name one with -o, or leave --trainer out.")
    if (options.trainer or suffix not in ("", *CLIP_SUFFIXES)) and not _is_robot(character):
        raise InputError(
            f"-o {options.output}: such a file is for a robot with hinge joints, and this "
            "character has ball joints. Name the robot's model with --character_files."
        )


def _write(
    clip: "Clip", character: "Character", output: Path, fps: float, trainer: str | None
) -> dict[str, str]:
    """Returns what another trainer must be told about the file."""
    from handspring.motion.formats import write_motion, write_reference

    suffix = output.suffix.lower()
    is_reference = _is_robot(character) and suffix in ROBOT_SUFFIXES
    with writing(output, "-o") as draft:
        if not is_reference:
            write_motion(clip, character, draft)
            return {}
        if trainer or suffix != ".npz":  # their readers take the rate to be exactly this
            clip = replace(clip, times=(clip.times / clip.times[1]).round() / fps)
        write_reference(clip, character, draft, trainer)
    order = "Isaac Lab's" if trainer == "beyondmimic" else "the model's"
    notes = {
        "written": f"{1 / clip.times[1]:.4g} frames a second, with the joints in {order} order"
    }
    if suffix == ".npz" and not trainer:
        notes["written"] += ". For BeyondMimic or mjlab, add --trainer"
    return notes


class MotionCheckOptions(Reporting):
    positional = "clip"
    shares = CLIP_KEYS | {"robot_file"}
    clip: Motion
    """A motion file, a name such as `builtin:walk`, or a dataset file, folder or archive."""


def check_motion(options: MotionCheckOptions) -> Outcome:
    """Find faults in clips, such as feet that slide or sink into the floor.

    For a robot it also says whether the robot can do each clip, where it cannot, and how much
    slower it would have to go. Without --robot_file, it uses the G1's or the Go2's if that fits the
    joints, and otherwise drafts one.

    It exits with status 3 if the robot cannot do a clip, or if any file of a folder or an archive
    cannot be read.
    """
    from handspring.commands.motion_robots import find_robot, verdict_on
    from handspring.factories.entities import named_character, named_clips
    from handspring.motion.loading import load_character

    shared = options.shared.changed(motion_file=options.clip)
    character = named_character(shared) or load_character(shared.run.character_files, [])
    unread: list[str] = []
    clips = progress(named_clips(shared, character, unread), "Checking", unit="clip", leave=False)
    robot, checked = find_robot(shared, character), []
    for clip in clips:
        verdict = {"robot": verdict_on(clip, character, *robot)} if robot else {}
        checked.append(_check(clip.name, clip, character) | verdict)
    failures = []
    if beyond := sum(not own["robot"]["can_do"] for own in checked if robot):
        which = "this clip" if len(checked) == 1 else f"{beyond} of the {len(checked)} clips"
        failures.append(f"The robot cannot do {which}.")
    if unread:
        failures.append(
            f"{len(unread)} of {len(unread) + len(checked)} files could not be read, and so were "
            "not checked. Mend or remove each one that is named as skipped."
        )
    text = "\n".join(map(_describe, checked))
    return Outcome({"clips": checked, "skipped": unread}, " ".join(failures) or None, text=text)


def _check(name: str, clip: "Clip", character: "Character") -> dict[str, Any]:
    from handspring.motion.measures.check import check_clip

    findings = [
        {"kind": finding.kind, "serious": bool(finding.serious), "message": finding.message}
        for finding in check_clip(clip, character)
    ]
    length = {"frames": len(clip.times), "seconds": clip.duration, "loop": bool(clip.loop)}
    return {"name": name, **length, "findings": findings}


def _describe(clip: dict[str, Any]) -> str:
    heading = "{name}: {frames} frames, {seconds:.2f} s".format(**clip) + ", looping" * clip["loop"]
    lines = [
        f"{'warning' if finding['serious'] else 'note'} ({finding['kind']}): {finding['message']}"
        for finding in clip["findings"]
    ]
    if "robot" in clip:
        from handspring.commands.motion_robots import told_verdict

        lines += told_verdict(clip["robot"])
    return "\n  ".join([heading, *(lines or ["No problems found."])])
