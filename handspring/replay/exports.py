"""A replay's motion as a file for other programs."""

from pathlib import Path
from typing import Any

import numpy as np

from handspring.motion.clip import Clip
from handspring.motion.clip_file import write_clip
from handspring.motion.errors import InputError, log
from handspring.replay.players import Frame, Player, first_episode

SUFFIXES = (".txt", ".bvh", ".npz")


def write_motion(player: Player, frames: list[Frame], path: Path) -> None:
    """The first episode alone, as a reset would be a jump in the motion."""
    character, kept = player.character, first_episode(frames)
    if len(kept) < 2:
        raise InputError("--export: the episode ended at its first step. Try another --seed.")
    qpos = np.array([frame.qpos[: character.model.nq] for frame in kept])
    clip = Clip(player.title, player.dt * np.arange(len(kept)), qpos, loop=False)
    if len(kept) < len(frames):
        log.info(f"The episode ended after {clip.duration:.1f} s, and so does the export.")

    if path.suffix == ".npz":
        _write_arrays(player, kept, qpos, path)
    elif path.suffix == ".bvh":
        from handspring.motion.bvh.writer import write_bvh  # brings SciPy, which is slow to import

        write_bvh(clip, character, path)
    else:
        write_clip(clip, character, path)


def _write_arrays(player: Player, frames: list[Frame], qpos: np.ndarray, path: Path) -> None:
    character, model = player.character, player.character.model
    arrays: dict[str, Any] = {
        "qpos": qpos,
        "fps": 1 / player.dt,
        "joint_names": np.array(character.joints, dtype=str),
        "joint_dofs": np.bincount(model.dof_jntid)[1:],
        "body_names": np.array(character.bodies, dtype=str),
    }
    arrays |= {key: np.array([frame.physics[key] for frame in frames]) for key in frames[0].physics}
    np.savez_compressed(path, allow_pickle=False, **arrays)
