"""From a motion capture file to a clip for the humanoid."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from handspring.motion import editing, rotations
from handspring.motion.character import Character
from handspring.motion.clip import Clip, place
from handspring.motion.clip_file import STILL_SECONDS
from handspring.motion.errors import InputError
from handspring.motion.progress import progress
from handspring.motion.readers import read_motion
from handspring.motion.retarget.arms import clear_arms
from handspring.motion.retarget.cleanup import mend_glitches, smooth
from handspring.motion.retarget.feet import plant_feet
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.options import ImportOptions
from handspring.motion.retarget.posing import retarget
from handspring.motion.retarget.rig import analyse_rig
from handspring.motion.source_motion import SourceMotion

_STEPS = 5
_DEFAULTS = ImportOptions()
_WORKING_FPS = 60.0
_LOOP_MARGIN_SECONDS = 1.5


class Imported(NamedTuple):
    clip: Clip
    """It starts at the origin, heading along +X."""
    report: dict[str, str]
    """What was detected about the file."""
    warnings: tuple[str, ...]


def import_capture(
    path: Path, character: Character, options: ImportOptions = _DEFAULTS
) -> Imported:
    """Reads a motion capture file of any format, and retargets it onto the character."""
    if not 1 <= options.fps <= 120:
        raise InputError(f"--fps must be 1 to 120, not {options.fps:g}.")
    if options.facing is not None and not abs(options.facing) <= 360:
        raise InputError(f"--facing must be -360 to 360 degrees, not {options.facing:g}.")
    humanoid = Humanoid(character, str(path))
    motion = read_motion(path, options.take)
    if not motion.is_animated:
        raise InputError(
            f"{path}: has no animation. Export it with a take. To put another clip on this "
            "character, name the file with --rig."
        )
    with progress(None, f"Retargeting {path.name}", _STEPS, "step", leave=False) as bar:
        return Imported(*_retarget_clip(motion, humanoid, options, bar.update), motion.warnings)


def _retarget_clip(
    motion: SourceMotion,
    humanoid: Humanoid,
    options: ImportOptions,
    step_done: Callable[[], object],
) -> tuple[Clip, dict[str, str]]:
    character = humanoid.character
    rig = analyse_rig(motion, humanoid.leg_length, options)
    report = dict(rig.report)
    step_done()

    qpos = retarget(rig, humanoid)
    step_done()
    times = np.arange(len(qpos)) * rig.frame_time
    if len(qpos) == 1:
        qpos, times = np.repeat(qpos, 2, axis=0), np.array([0, STILL_SECONDS])
    clip, mended = mend_glitches(Clip(motion.source, times, qpos, loop=False), character)
    if mended:
        report["glitches"] = f"bridged in {mended} of the file's frames"
    clip = editing.trim(clip, character, options.start, options.end)
    clip = editing.resample(clip, character, 2 * _WORKING_FPS)
    clip = editing.resample(smooth(clip, character), character, _WORKING_FPS)
    step_done()
    if options.loop:
        start, end = editing.find_loop(clip, character)
        report["loop"] = f"{options.start + start:.2f} to {options.start + end:.2f} s"
        clip = _settle_loop(editing.trim(clip, character, start, end), humanoid, step_done)
    else:
        clip = _settle(clip, humanoid, step_done)
    if options.mirror:
        clip = editing.mirror(clip, character)
    clip = editing.resample(clip, character, options.fps)

    heading = rotations.heading(clip.qpos[0, 3:7])
    turn = -_course(clip) if options.facing is None else np.radians(options.facing) - heading
    facing = np.degrees(editing.wrap_angle(heading + turn))
    report["facing"] = f"{facing:.0f} degrees left of +X at the start"
    centred = clip.qpos.copy()
    centred[:, :2] -= clip.qpos[0, :2]
    clip = replace(clip, qpos=place(centred, np.zeros(3), np.full(len(centred), turn)))
    step_done()
    return clip, report


def _settle(clip: Clip, humanoid: Humanoid, step_done: Callable[[], object]) -> Clip:
    frame_time = float(clip.times[1])
    qpos = plant_feet(clip.qpos, humanoid, frame_time)
    step_done()
    return replace(clip, qpos=clear_arms(qpos, humanoid, frame_time))


def _settle_loop(cycle: Clip, humanoid: Humanoid, step_done: Callable[[], object]) -> Clip:
    """Plants the feet over several cycles and keeps the middle one, whose ends then match."""
    character, steps = humanoid.character, len(cycle.times) - 1
    cycle = editing.close_loop(cycle, character)
    margin = steps * int(np.ceil(_LOOP_MARGIN_SECONDS / cycle.duration))
    times = np.arange(2 * margin + steps + 1) * cycle.times[1]
    cycles = Clip(cycle.name, times, cycle.poses(character, times), loop=False)
    settled = _settle(cycles, humanoid, step_done)
    middle = replace(cycle, qpos=settled.qpos[margin : margin + steps + 1])
    return editing.close_loop(middle, character)


def _course(clip: Clip) -> float:
    """The direction of travel if the clip goes straight ahead, or else the way it first faces."""
    heading = float(rotations.heading(clip.qpos[0, 3:7]))
    travel = clip.qpos[-1, :2] - clip.qpos[0, :2]
    course, distance = float(np.arctan2(travel[1], travel[0])), rotations.length(travel)
    path_length = rotations.length(np.diff(clip.qpos[:, :2], axis=0)).sum()
    straight = distance > max(0.3, 0.9 * path_length) and not clip.carry_heading
    return course if straight and np.cos(course - heading) > np.cos(np.radians(30)) else heading
