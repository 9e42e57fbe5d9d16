"""`handspring motion import` and `handspring motion check`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from handspring.base.files import find_file
from handspring.base.outcome import Outcome
from handspring.base.outputs import reserve, writing
from handspring.commands.options import CommandOptions, Output, UserPath
from handspring.config.options import Motion
from handspring.motion.formats import CLIP_SUFFIXES
from handspring.motion.retarget.options import ImportOptions

if TYPE_CHECKING:
    from handspring.motion.characters.character import Character
    from handspring.motion.clips.clip import Clip


class MotionImportOptions(CommandOptions):
    positional = "file"
    shares = frozenset({"character_files", "take", "fit", "motion_fps"})
    file: str
    """Motion capture (BVH, FBX, glTF, VRM, AMC, SMPL poses or a dog's keypoints), or a robot's
    clip."""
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
    bone_map: UserPath | None = None
    """A JSON file that says which bone starts at each joint, such as `{"left_knee": "Bone007"}`."""
    limb_map: UserPath | None = None
    """A JSON file that names the last body of each of a robot's limbs, such as `{"left_foot":
    "link6", "right_foot": "link12"}`."""
    units: Literal["m", "cm", "mm", "inch"] | None = None
    """The file's unit of length. Steps then keep their true length, and are not scaled to the
    character's legs."""
    up_axis: Literal["x", "y", "z", "-x", "-y", "-z"] | None = None
    """The file's axis that points up."""
    rest_pose: Literal["offsets", "first_frame", "motion"] | None = None
    """The part of the file that shows the skeleton standing upright."""
    first_frame: Literal["keep", "drop"] | None = None
    """Whether to drop the first frame, which in some files is a T-pose."""
    source_fps: float | None = None
    """The file's true frames per second, in place of those that it states."""


def import_motion(options: MotionImportOptions) -> Outcome:
    """Turn a motion capture file into a clip for the humanoid or for a robot.

    It prints what it detected about the file. Flags such as --up_axis override that.
    """
    from handspring.motion.formats import write_motion
    from handspring.motion.loading import import_clip, load_character
    from handspring.motion.retarget.fit import fit_humanoid

    run, source, output = options.shared.run, find_file(options.file, [Path()]), options.output
    edits = options.model_dump(exclude={"file", "output"})
    settings = ImportOptions(take=run.take, motion_fps=run.motion_fps, **edits)
    character_file = output and run.fit and reserve(output.with_suffix(".character.json"), "--fit")
    if run.fit:
        character, fitted = fit_humanoid(run.character_files, source, settings)
    else:
        character = load_character(run.character_files, [Path()])
    clip, report, warnings = import_clip(source, character, settings)
    if output:
        with writing(output, "-o") as draft:
            write_motion(clip, character, draft)
    if character_file:
        with writing(character_file, "--fit") as draft:
            draft.write_text(json.dumps(fitted, indent=2) + "\n", encoding="utf-8")
        report["fitted"] = f"use the clip with --character_files {character_file}"
    lines = [str(source), *(f"  {key + ':':13}{value}" for key, value in report.items())]
    lines.append(_findings(str(output or "The clip, which -o would write"), clip, character))
    warned = [f"{source}: {warning}" for warning in warnings]
    return Outcome(report, warnings=warned, text="\n".join(lines), result=clip)


class MotionCheckOptions(CommandOptions):
    positional = "clip"
    shares = frozenset({"character_files", "motion_fps"})
    clip: Motion
    """A motion file, a name such as `builtin:walk`, or a dataset file, folder or archive."""


def check_motion(options: MotionCheckOptions) -> Outcome:
    """Find faults in clips, such as feet that slide or sink into the floor."""
    from handspring.motion.loading import load_character, load_clips

    run = options.shared.run
    character = load_character(run.character_files, [Path()])
    clips = load_clips(options.clip, character, [Path()], fps=run.motion_fps)
    return Outcome(text="\n".join(_findings(clip.name, clip, character) for clip in clips))


def _findings(title: str, clip: "Clip", character: "Character") -> str:
    from handspring.motion.measures.check import check_clip

    lines = [
        f"{'warning' if finding.serious else 'note'} ({finding.kind}): {finding.message}"
        for finding in check_clip(clip, character)
    ]
    heading = f"{title}: {len(clip.times)} frames, {clip.duration:.2f} s{', looping' * clip.loop}"
    return "\n  ".join([heading, *(lines or ["No problems found."])])
