"""From a motion capture file to a clip for a character."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from handspring.base.errors import InputError
from handspring.base.progress import progress
from handspring.motion import rotations
from handspring.motion.bodies.creature import Creature
from handspring.motion.bodies.importing import fit_warnings, own_clip
from handspring.motion.characters.character import Character
from handspring.motion.characters.deepmimic import builtin_humanoid
from handspring.motion.clips import editing
from handspring.motion.clips.clip import Clip, place
from handspring.motion.formats import read_motion
from handspring.motion.formats.animations import choose_skeleton
from handspring.motion.formats.deepmimic import STILL_SECONDS
from handspring.motion.formats.source_motion import SourceMotion
from handspring.motion.retarget.arms import clear_arms
from handspring.motion.retarget.cleanup import mend_glitches, smooth
from handspring.motion.retarget.feet import plant_feet
from handspring.motion.retarget.humanoid import Humanoid, misfit
from handspring.motion.retarget.options import ImportOptions
from handspring.motion.retarget.posing import retarget
from handspring.motion.retarget.rigs.rig import analyse_rig, four_legs, frame_time_of
from handspring.motion.retarget.robots import quadruped
from handspring.motion.retarget.robots.biped import onto_biped
from handspring.motion.retarget.robots.limbs import QUADRUPED_FEET, Limb, find_limbs
from handspring.motion.retarget.robots.speeds import within_speed_limits

_STEPS = 5
_DEFAULTS = ImportOptions()
_WORKING_FPS = 60.0
_LOOP_MARGIN_SECONDS = 1.5
_AHEAD = np.radians(30)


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
    check_options(options)
    motion = choose_skeleton(read_motion(path, options.take), options.skeleton)
    if not motion.is_animated:
        raise InputError(
            f"{path}: has no animation. Export it with a take. To put another clip on this "
            "character, name the file as handspring simulate's --rig."
        )
    return retarget_motion(motion, character, options)


def check_options(options: ImportOptions) -> None:
    if not 1 <= options.fps <= 120:
        raise InputError(f"--fps must be 1 to 120, not {options.fps:g}.")
    if options.facing is not None and not abs(options.facing) <= 360:
        raise InputError(f"--facing must be -360 to 360 degrees, not {options.facing:g}.")


def retarget_motion(
    motion: SourceMotion, character: Character, options: ImportOptions, is_cycle: bool | None = None
) -> Imported:
    """`is_cycle` says whether the motion is one cycle that repeats, if that is known."""
    source, name = motion.source, Path(motion.source).name
    limbs = {}
    if not character.is_from_rig and ((problem := misfit(character)) or options.limb_map):
        limbs = find_limbs(character, options.limb_map)
        if not limbs:
            raise InputError(
                f"{source}: no two or four legs were found on the character, and it is not like "
                f"the built-in humanoid, as {problem}. Name its feet and hands in a file, and "
                "give that to handspring motion import as --limb_map."
            )
    with progress(None, f"Retargeting {name}", _STEPS, "step", leave=False) as bar:
        if character.is_from_rig:
            creature = Creature.of(motion, options, character)
            clip, report = own_clip(creature, character, options)
            motion = replace(motion, warnings=motion.warnings + fit_warnings(creature, character))
            clip = editing.close_loop(clip, character) if is_cycle else clip
            clip = _finish(cut_loop(clip, character, options, report), character, options, report)
        elif set(limbs) == set(QUADRUPED_FEET):
            clip, report = _retarget_animal(motion, character, limbs, options, is_cycle)
            clip = _finish(clip, character, options, report)
        elif motion.points_only:
            raise four_legs(source)
        else:
            humanoid = Humanoid(builtin_humanoid() if limbs else character, source)
            clip, report = _retarget_clip(motion, humanoid, options, bool(is_cycle), bar.update)
            clip = _finish(clip, humanoid.character, options, report)
            clip = onto_robot(clip, character, limbs, options.fps) if limbs else clip
        bar.update()
    if limbs:
        report["limbs"] = ", ".join(character.model.body(limb.end).name for limb in limbs.values())
    source_fps = 1 / frame_time_of(motion, options)
    clip = replace(within_speed_limits(clip, character), source_fps=source_fps)
    return Imported(clip, report, motion.warnings)


def onto_robot(clip: Clip, robot: Character, limbs: dict[str, Limb], fps: float) -> Clip:
    """A clip of the built-in humanoid's, for a robot with two legs."""
    humanoid = Humanoid(builtin_humanoid(), clip.name)

    def convert(even: Clip) -> Clip:
        frame_time = float(even.times[1])
        return replace(even, qpos=onto_biped(even.qpos, humanoid, robot, limbs, frame_time))

    clip = editing.resample(clip, humanoid.character, _WORKING_FPS)
    clip = over_cycles(clip, humanoid.character, robot, convert) if clip.loop else convert(clip)
    return within_speed_limits(editing.resample(clip, robot, fps), robot)


def _retarget_animal(
    motion: SourceMotion,
    character: Character,
    limbs: dict[str, Limb],
    options: ImportOptions,
    is_cycle: bool | None,
) -> tuple[Clip, dict[str, str]]:
    animal, report = quadruped.find_animal(motion, options)
    frame_time = frame_time_of(motion, options)
    if len(animal.feet) < 3:
        raise InputError(f"{motion.source}: has under three frames. Use a longer motion.")
    report["scale"] = f"one unit becomes {quadruped.scale_for(animal, limbs):.4g} m"
    report["frame rate"] = f"{1 / frame_time:.4g} per second"
    if is_cycle is None:
        is_cycle = not (options.start or options.end) and quadruped.is_one_cycle(animal)
    steps = len(animal.feet) - 1
    laps = int(np.ceil(_LOOP_MARGIN_SECONDS / (steps * frame_time))) * is_cycle
    animal = animal.repeated(2 * laps + 1) if is_cycle else animal
    qpos = quadruped.onto_quadruped(animal, character, limbs, frame_time)[laps * steps :][
        : steps + 1
    ]
    clip = Clip(motion.source, np.arange(steps + 1) * frame_time, qpos, loop=False)
    if is_cycle:
        report["loop"] = "the whole file, as it ends as it begins"
        return editing.close_loop(clip, character), report
    clip = editing.trim(clip, character, options.start, options.end)
    return cut_loop(clip, character, options, report), report


def cut_loop(
    clip: Clip, character: Character, options: ImportOptions, report: dict[str, str]
) -> Clip:
    """The clip's best cycle, if `--loop` asks for it."""
    if not options.loop or clip.loop:
        return clip
    start, end = editing.find_loop(clip, character)
    report["loop"] = f"{options.start + start:.2f} to {options.start + end:.2f} s"
    return editing.close_loop(editing.trim(clip, character, start, end), character)


def edit_clip(clip: Clip, character: Character, options: ImportOptions) -> Imported:
    """Applies the options to a clip that is made for this character already."""
    check_options(options)
    report: dict[str, str] = {}
    clip = editing.trim(clip, character, options.start, options.end)
    return Imported(
        _finish(cut_loop(clip, character, options, report), character, options, report), report, ()
    )


def _retarget_clip(
    motion: SourceMotion,
    humanoid: Humanoid,
    options: ImportOptions,
    is_cycle: bool,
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
    clip = editing.close_loop(clip, character) if is_cycle else clip
    clip = cut_loop(clip, character, options, report)
    settle = partial(_settle, humanoid=humanoid, step_done=step_done)
    return over_cycles(clip, character, character, settle) if clip.loop else settle(clip), report


def _finish(
    clip: Clip, character: Character, options: ImportOptions, report: dict[str, str]
) -> Clip:
    if options.mirror:
        clip = editing.mirror(clip, character)
    clip = editing.resample(clip, character, options.fps)

    heading = rotations.heading(clip.qpos[0, 3:7])
    turn = -_course(clip) if options.facing is None else np.radians(options.facing) - heading
    facing = np.degrees(editing.wrap_angle(heading + turn))
    report["facing"] = f"{facing:.0f} degrees left of +X at the start"
    centred = clip.qpos.copy()
    centred[:, :2] -= clip.qpos[0, :2]
    return replace(clip, qpos=place(centred, np.zeros(3), np.full(len(centred), turn)))


def _settle(clip: Clip, humanoid: Humanoid, step_done: Callable[[], object]) -> Clip:
    frame_time = float(clip.times[1])
    qpos = plant_feet(clip.qpos, humanoid, frame_time)
    step_done()
    return replace(clip, qpos=clear_arms(qpos, humanoid, frame_time))


def over_cycles(
    cycle: Clip, before: Character, after: Character, convert: Callable[[Clip], Clip]
) -> Clip:
    """Converts several cycles and keeps the middle one, whose ends then match."""
    steps = len(cycle.times) - 1
    margin = steps * int(np.ceil(_LOOP_MARGIN_SECONDS / cycle.duration))
    times = np.arange(2 * margin + steps + 1) * cycle.times[1]
    converted = convert(Clip(cycle.name, times, cycle.poses(before, times), loop=False))
    qpos = converted.qpos[margin : margin + steps + 1].copy()
    qpos[:, :2] -= qpos[0, :2]
    back = np.full(len(qpos), -(margin // steps) * cycle.cycle()[1])
    middle = replace(cycle, qpos=place(qpos, np.zeros(3), back))
    return editing.close_loop(middle, after)


def _course(clip: Clip) -> float:
    """The direction of travel if the clip goes straight ahead, or else the way it first faces."""
    heading = float(rotations.heading(clip.qpos[0, 3:7]))
    travel = clip.qpos[-1, :2] - clip.qpos[0, :2]
    course, distance = float(np.arctan2(travel[1], travel[0])), rotations.length(travel)
    path_length = rotations.length(np.diff(clip.qpos[:, :2], axis=0)).sum()
    straight = distance > max(0.3, 0.9 * path_length) and not clip.carry_heading
    if not straight:
        return heading
    # The hips swing from side to side, so the first frame may be far from the way the body faces.
    usual = float(np.angle(np.exp(1j * rotations.heading(clip.qpos[:, 3:7])).sum()))
    if max(np.cos(course - heading), np.cos(course - usual)) > np.cos(_AHEAD):
        return course
    # A walk sideways or backwards goes along an axis too.
    square = course - np.pi / 2 * np.rint((course - usual) / (np.pi / 2))
    is_square = np.cos(square - usual) > np.cos(_AHEAD / 2)
    return square if is_square and np.cos(square - heading) > np.cos(2 * _AHEAD) else heading
