"""From a clip's name and a policy's to a take."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from handspring.base.errors import InputError
from handspring.config.options import parse_options
from handspring.evaluation.trained import open_trained
from handspring.factories.scene import SceneFactory
from handspring.replay.rigs import RIG_SUFFIXES, find_rig
from handspring.solvers.communicator import usable_cores
from handspring.takes.search import POLICY_ALONE, SearchSettings
from handspring.takes.take import Take, make_take

MAX_SECONDS, MAX_REFINE_MINUTES = 3600, 24 * 60
_MOST_THREADS = 8


def simulate_clip(
    clip: str,
    policy: str,
    search: bool,
    refine_minutes: float,
    seconds: float | None,
    flags: dict[str, Any],
    outputs: Sequence[Path] = (),
) -> Take:
    """`flags` are those that `train` has too. `outputs` are what the take will be written to."""
    if not 0 <= refine_minutes <= MAX_REFINE_MINUTES:
        raise InputError(f"--refine_minutes must be from 0 to {MAX_REFINE_MINUTES}.")
    if seconds is not None and not 0 < seconds <= MAX_SECONDS:
        raise InputError(f"--seconds must be above 0, and at most {MAX_SECONDS}.")
    keys = {"motion_file": clip} | flags
    options = parse_options(
        [f"--{key}={value}" for key, value in keys.items() if value is not None]
    )
    trained, seed = open_trained(policy, options), options.run.seed
    factory = trained.factory
    if not (isinstance(factory, SceneFactory) and factory.tracks_clip()):
        raise InputError(
            f"--policy {policy}: this policy does not follow a clip in time. Name one that was "
            "trained in the tracker scene or the imitate scene."
        )
    if len(factory.clips) != 1:
        raise InputError(
            f"{clip}: holds {len(factory.clips)} clips, but simulate takes one. To try a policy on "
            f"them all, run handspring eval {policy} --motion_file {clip}"
        )
    rig = find_rig(options, factory.character, in_step=True, or_own=True)
    for path in outputs:
        # The clip's own file has just been read, all but the pictures that a .glb takes in.
        if rig and path.suffix.lower() in ([".glb"] if rig.is_reference else RIG_SUFFIXES):
            rig.prepare(path)
    # In `imitate`, the reference would otherwise jump to the character each time that it loops.
    fixed = {"sync_char_root_pos": False, "sync_char_root_rot": False}
    trained = replace(
        trained, factory=replace(factory, config=factory.config.model_copy(update=fixed))
    )
    if refine_minutes:
        from handspring.takes.refine import refined  # only this needs TensorFlow

        trained = refined(trained, refine_minutes, seed)
    threads = min(len(usable_cores()), _MOST_THREADS) if search else 1
    take = make_take(trained, SearchSettings() if search else POLICY_ALONE, seed, seconds, threads)
    take.rig = rig
    return take
