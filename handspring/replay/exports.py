"""A replay's motion as a file for other programs."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from handspring.base.errors import InputError, log
from handspring.motion import formats
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.own_body import body_entry
from handspring.replay.frames import Ending, Frame, Source, first_episode, verdict_of
from handspring.replay.rigs import RIG_SUFFIXES

if TYPE_CHECKING:
    from handspring.motion.retarget.posed import Rigged

SUFFIXES = tuple(dict.fromkeys([*formats.WRITTEN_SUFFIXES, *RIG_SUFFIXES]))


def first_clip(source: Source, frames: list[Frame]) -> Clip:
    """The first episode alone, as a reset would be a jump."""
    kept = first_episode(frames)
    if len(kept) < 2:
        raise InputError("The motion ended at its first step. Try another --seed.")
    qpos = np.array([frame.qpos[: source.character.model.nq] for frame in kept])
    clip = Clip(source.title, source.dt * np.arange(len(kept)), qpos, loop=False)
    looped = getattr(source, "looped", None)  # the clip whose way of looping the source shares
    return replace(looped, name=clip.name, times=clip.times, qpos=qpos) if looped else clip


def followed(clip: Clip, frames: list[Frame]) -> Clip:
    """What `clip`, which is of these frames, was meant to be."""
    poses = [frame.qpos if frame.reference is None else frame.reference for frame in frames]
    return replace(clip, qpos=np.array(poses)[:, : clip.qpos.shape[1]])


def write_motion(
    source: Source,
    frames: list[Frame],
    path: Path,
    rig: "Rigged | None" = None,
    root_motion: bool = False,
) -> None:
    """Write the first episode, and say how it ended if the source has no outcome to say so."""
    clip, kept = first_clip(source, frames), first_episode(frames)
    ending = next((frame.ending for frame in kept if frame.ending), None)
    verdict = verdict_of(source, kept)
    failed = bool(verdict and verdict.failed)
    if path.suffix == ".npz":
        _write_arrays(source, kept, clip, ending, failed, path)
    elif path.suffix in RIG_SUFFIXES:
        from handspring.motion.retarget.rig_file import on_own_skeleton  # brings SciPy

        posed = (
            rig.posed(clip, followed(clip, kept))
            if rig
            else on_own_skeleton(clip, source.character)
        )
        posed.write(path, root_motion)
    else:
        formats.write_motion(clip, source.character, path)
    if not hasattr(source, "outcome"):
        _report(ending, failed, clip.duration)


def _report(ending: Ending | None, failed: bool, seconds: float) -> None:
    say = log.warning if failed else log.info
    if ending:
        say(f"The episode {ending.describe(seconds)}, and the export ends there.")
    elif failed:  # a character that may get up again falls without ending its episode
        say(f"The export holds {seconds:.1f} s, in which the character falls.")
    else:
        say(f"The export holds {seconds:.1f} s with no fall. The episode was still going.")


def _write_arrays(
    source: Source, frames: list[Frame], clip: Clip, ending: Ending | None, failed: bool, path: Path
) -> None:
    character, model = source.character, source.character.model
    arrays: dict[str, Any] = {
        "qpos": clip.qpos,
        "loop": clip.loop,
        "turns": clip.carry_heading,
        "fps": 1 / source.dt,
        "joint_names": np.array(character.joints, dtype=str),
        "joint_dofs": np.bincount(model.dof_jntid)[1:],
        "body_names": np.array(character.bodies, dtype=str),
        "ended_by": ending.reason if ending else "",
        "failed": failed,
        **body_entry(character),
    }
    arrays |= {key: np.array([frame.physics[key] for frame in frames]) for key in frames[0].physics}
    np.savez_compressed(path, allow_pickle=False, **arrays)
