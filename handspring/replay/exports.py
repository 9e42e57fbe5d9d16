"""A replay's motion as a file for other programs."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from handspring.base.errors import InputError, log
from handspring.motion import formats
from handspring.motion.clips.clip import Clip
from handspring.replay.frames import Ending, Frame, Source, first_episode
from handspring.replay.rigs import RIG_SUFFIXES

if TYPE_CHECKING:
    from handspring.motion.retarget.rig_file import RigFile

SUFFIXES = formats.WRITTEN_SUFFIXES


def first_clip(source: Source, frames: list[Frame]) -> Clip:
    """The first episode alone, as a reset would be a jump."""
    kept = first_episode(frames)
    if len(kept) < 2:
        raise InputError("The motion ended at its first step. Try another --seed.")
    qpos = np.array([frame.qpos[: source.character.model.nq] for frame in kept])
    return Clip(source.title, source.dt * np.arange(len(kept)), qpos, loop=False)


def write_motion(
    source: Source, frames: list[Frame], path: Path, rig: "RigFile | None" = None
) -> None:
    """Write the first episode, and say how it ended if the source has no outcome to say so."""
    clip, kept = first_clip(source, frames), first_episode(frames)
    ending = next((frame.ending for frame in kept if frame.ending), None)
    if path.suffix == ".npz":
        _write_arrays(source, kept, clip.qpos, ending, path)
    elif path.suffix in RIG_SUFFIXES and rig:
        followed = [frame.qpos if frame.reference is None else frame.reference for frame in kept]
        rig.write(clip, replace(clip, qpos=np.array(followed)[:, : clip.qpos.shape[1]]), path)
    else:
        formats.write_motion(clip, source.character, path)
    if not hasattr(source, "outcome"):
        _report(ending, clip.duration)


def _report(ending: Ending | None, seconds: float) -> None:
    if ending is None:
        log.info(f"The export holds {seconds:.1f} s with no fall. The episode was still going.")
    else:
        say = log.warning if ending.failed else log.info
        say(f"The episode {ending.describe(seconds)}, and the export ends there.")


def _write_arrays(
    source: Source, frames: list[Frame], qpos: np.ndarray, ending: Ending | None, path: Path
) -> None:
    character, model = source.character, source.character.model
    arrays: dict[str, Any] = {
        "qpos": qpos,
        "fps": 1 / source.dt,
        "joint_names": np.array(character.joints, dtype=str),
        "joint_dofs": np.bincount(model.dof_jntid)[1:],
        "body_names": np.array(character.bodies, dtype=str),
        "ended_by": ending.reason if ending else "",
        "failed": bool(ending and ending.failed),
    }
    arrays |= {key: np.array([frame.physics[key] for frame in frames]) for key in frames[0].physics}
    np.savez_compressed(path, allow_pickle=False, **arrays)
