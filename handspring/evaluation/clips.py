"""Runs a policy through each clip of its scene once, from the clip's first frame."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from handspring.base.progress import progress
from handspring.envs.scene.scene import CharacterScene, EvalSettings
from handspring.motion.clips.library import MotionLibrary

if TYPE_CHECKING:
    from handspring.evaluation.trained import Trained

_MOST_AT_ONCE = 128

Row = dict[str, Any]


def report_on_clips(
    trained: "Trained", library: MotionLibrary, seed: int, settings: EvalSettings, episodes: int
) -> Row:
    """`completion`, and for several clips a row for each, worst first.

    Episodes that start at random times can all survive a clip whose hardest part few of them meet.
    One clip with disturbances is followed as many times as there are `episodes`.
    """
    if len(library.clips) == 1 and library.loops[0]:
        return {}
    order = np.argsort(library.durations, kind="stable")  # so that few wait long for the others
    if len(order) == 1 and settings.disturbances:
        order = np.repeat(order, episodes)
    batches = np.array_split(order, -(-len(order) // _MOST_AT_ONCE))
    rows: list[Row] = []
    for clips in progress(batches, "Following each clip", unit="batch"):
        scene = trained.make_env(len(clips), replace(settings, seconds=np.inf, measured=False))
        scene.reset(seed=seed + len(rows))
        rows += _follow(trained, scene, clips)
    report = {"completion": float(np.mean([row["fell_at"] is None for row in rows]))}
    return report | ({"clips": sorted(rows, key=_rank)} if len(library.clips) > 1 else {})


def _follow(trained: "Trained", scene: CharacterScene, clips: np.ndarray) -> list[Row]:
    policy, durations = trained.policy_for(scene), scene.library.durations[clips]
    scene.start_from_beginning(clips)
    observation, lengths = (
        scene.observer.observe(),
        np.maximum((durations / scene.dt + 1e-6) // 1, 1),
    )
    running, failed = np.ones(len(clips), dtype=bool), np.zeros(len(clips), dtype=bool)
    steps, errors = np.zeros(len(clips)), np.zeros((2, len(clips)))
    while running.any():
        observation, _, terminated, _, info = scene.advance(policy.act(observation))
        if scene.clip:
            errors += running * np.array([scene.clip.pose_error(), scene.clip.world_error()])
        steps += running
        failed |= running & (terminated & ~info["success"] | info["invalid"])
        running &= ~failed & (steps < lengths)

    names = scene.library.names
    rows = [
        {"name": Path(names[clip]).name, "seconds": float(seconds)}
        | {"fell_at": float(taken * scene.dt) if fell else None}
        for clip, seconds, taken, fell in zip(clips, durations, steps, failed, strict=True)
    ]
    for row, (local, world) in zip(rows, (errors / steps).T.tolist(), strict=True):
        row |= {"local_error_m": local, "world_error_m": world} if scene.clip else {}
    return rows


def _rank(row: Row) -> tuple[float, float]:
    followed = np.inf if row["fell_at"] is None else row["fell_at"] / row["seconds"]
    return followed, -row.get("world_error_m", 0)
