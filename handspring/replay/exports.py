"""A replay's motion as a file for other programs."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from handspring.base.errors import InputError, log
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.deepmimic import write_clip
from handspring.replay.frames import Ending, Frame, Source, first_episode
from handspring.replay.rigs import RIG_SUFFIXES

if TYPE_CHECKING:
    from handspring.motion.retarget.rig_file import RigFile

SUFFIXES = (".txt", *RIG_SUFFIXES, ".npz")


def write_motion(
    source: Source, frames: list[Frame], path: Path, rig: "RigFile | None" = None
) -> None:
    """Write the first episode alone, as a reset would be a jump, and say how it ended."""
    character, kept = source.character, first_episode(frames)
    if len(kept) < 2:
        raise InputError("--export: the episode ended at its first step. Try another --seed.")
    qpos = np.array([frame.qpos[: character.model.nq] for frame in kept])
    clip = Clip(source.title, source.dt * np.arange(len(kept)), qpos, loop=False)

    if path.suffix == ".npz":
        _write_arrays(source, kept, qpos, path)
    elif path.suffix in RIG_SUFFIXES and rig:
        followed = [frame.qpos if frame.reference is None else frame.reference for frame in kept]
        rig.write(clip, replace(clip, qpos=np.array(followed)[:, : qpos.shape[1]]), path)
    elif path.suffix in RIG_SUFFIXES:
        from handspring.motion.retarget.rig_file import (
            write_skeleton,  # brings SciPy, which is slow
        )

        write_skeleton(clip, character, path)
    else:
        write_clip(clip, character, path)
    _report(kept[-1].ending, clip.duration)


def _report(ending: Ending | None, seconds: float) -> None:
    if ending is None:
        log.info(f"The export holds {seconds:.1f} s with no fall. The episode was still going.")
    else:
        say = log.warning if ending.failed else log.info
        say(f"The episode {ending.describe(seconds)}, and the export ends there.")


def _write_arrays(source: Source, frames: list[Frame], qpos: np.ndarray, path: Path) -> None:
    character, model, ending = source.character, source.character.model, frames[-1].ending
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
