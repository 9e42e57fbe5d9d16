"""`handspring motion import` and `handspring motion check`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from handspring.base.files import find_file
from handspring.base.outcome import Outcome
from handspring.base.outputs import writing
from handspring.base.progress import progress
from handspring.commands.options import CommandOptions, Output, Reporting, UserPath
from handspring.config.effects import CLIP_KEYS
from handspring.config.options import Motion
from handspring.motion.formats import CLIP_SUFFIXES

if TYPE_CHECKING:
    from handspring.motion.characters.character import Character
    from handspring.motion.clips.clip import Clip


class MotionImportOptions(CommandOptions):
    positional = "file"
    shares = CLIP_KEYS | {"fit"}
    file: Motion
    """Motion capture (BVH, FBX, glTF, VRM, AMC, SMPL poses or a dog's keypoints), a robot's
    clip, or a name such as `builtin:jog`."""
    output: Annotated[UserPath | None, Output(*CLIP_SUFFIXES)] = None
    """The clip to write: a DeepMimic clip (`.txt`), or the poses as MuJoCo has them (`.npz`)."""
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


def import_motion(options: MotionImportOptions) -> Outcome:
    """Turn a motion capture file into a clip for the humanoid or for a robot.

    It prints what it detected about the file. Flags such as --up_axis override that.
    """
    from handspring.factories.entities import named_character, named_clips
    from handspring.motion.datasets.named import is_named
    from handspring.motion.formats import write_motion
    from handspring.motion.loading import import_clip, load_character
    from handspring.motion.retarget.importer import edit_clip

    shared, output = options.shared.changed(motion_file=options.file), options.output
    edits = options.model_dump(exclude={"file", "output"})
    character = named_character(shared, **edits) or load_character(shared.run.character_files, [])
    how, source = replace(shared.import_options, **edits), options.file
    if isinstance(source, str) and not is_named(source):
        source = find_file(source, shared.folders)
        clip, report, warnings = import_clip(source, character, how)
    else:
        clip, report, warnings = edit_clip(named_clips(shared, character)[0], character, how)
        source = clip.name
    if output:
        with writing(output, "-o") as draft:
            write_motion(clip, character, draft)
    lines = [str(source), *(f"  {key + ':':13}{value}" for key, value in report.items())]
    lines.append(
        _describe(_check(str(output or "The clip, which -o would write"), clip, character))
    )
    warned = [f"{source}: {warning}" for warning in warnings]
    return Outcome(report, warnings=warned, text="\n".join(lines), result=clip)


class MotionCheckOptions(Reporting):
    positional = "clip"
    shares = CLIP_KEYS
    clip: Motion
    """A motion file, a name such as `builtin:walk`, or a dataset file, folder or archive."""


def check_motion(options: MotionCheckOptions) -> Outcome:
    """Find faults in clips, such as feet that slide or sink into the floor.

    It exits with status 3 if any file of a folder or an archive cannot be read.
    """
    from handspring.factories.entities import named_character, named_clips
    from handspring.motion.loading import load_character

    shared = options.shared.changed(motion_file=options.clip)
    character = named_character(shared) or load_character(shared.run.character_files, [])
    unread: list[str] = []
    clips = progress(named_clips(shared, character, unread), "Checking", unit="clip", leave=False)
    checked = [_check(clip.name, clip, character) for clip in clips]
    failure = (
        f"{len(unread)} of {len(unread) + len(checked)} files could not be read, and so were not "
        "checked. Mend or remove each one that is named as skipped."
    )
    text = "\n".join(map(_describe, checked))
    return Outcome({"clips": checked, "skipped": unread}, failure if unread else None, text=text)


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
    return "\n  ".join([heading, *(lines or ["No problems found."])])
