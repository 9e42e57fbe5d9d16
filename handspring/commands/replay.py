"""`handspring replay`, `steer` and `motion view`, which play in a window or into files."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import threadpoolctl

from handspring.base.errors import InputError
from handspring.base.files import find_file
from handspring.base.outcome import Outcome
from handspring.base.outputs import reserve
from handspring.commands.options import CommandOptions, OnCheckpoint, Reporting
from handspring.commands.policies import open_policy, require_follower
from handspring.config.effects import REPLAY, VIEW, report_idle
from handspring.config.options import MAX_REPLAY_SECONDS, Motion, Options
from handspring.replay.steering import DEFAULT_POLICY

if TYPE_CHECKING:
    from handspring.replay.players import Player

_DEFAULT_SECONDS, _SECONDS_AFTER_LAST_ORDER = 10.0, 3.0


class PolicyReplayOptions(OnCheckpoint):
    shares = REPLAY


def replay(options: PolicyReplayOptions, recorded: bool = False) -> Outcome:
    """Watch a policy in a window, or write its motion as a web page, a video or a clip.

    The scene comes from the checkpoint, and any scene flag that you give replaces
    the saved value.
    """
    return _replay(options.checkpoint, options.shared, recorded)


def replay_in_place_of_training(options: Options) -> Outcome:
    """What DeepMimic's `run_*` and `play_*` arg files ask of `train`."""
    used = {"train_agents"} | ({"model_files"} if options.scene.scene != "kin_char" else set())
    report_idle(options.typed - REPLAY - used, "on a replay")
    return replace(_replay(options.run.model_files, options, recorded=False), result=None)


def _replay(checkpoint: str | None, options: Options, recorded: bool) -> Outcome:
    from handspring.factories.gym import GymFactory
    from handspring.replay.gym_replay import replay_gym
    from handspring.replay.players import PolicyPlayer

    if options.scene.scene == "kin_char":
        idle = options.typed & REPLAY - VIEW - {"scene", "motion_file"}
        report_idle(idle, "on a clip that is played with no physics")
        return _view(options, recorded)
    files = _reserve_files(options)
    if not checkpoint:
        raise InputError("--train_agents false replays a policy. Name one with --model_files.")
    trained = open_policy(checkpoint, options)
    if not isinstance(trained.factory, GymFactory):
        return _play(PolicyPlayer(trained, options.run.seed), options, files, recorded)
    if recorded:
        raise InputError(f"{checkpoint}: has no character scene. Use handspring replay --video.")
    if others := sorted(options.replay.model_fields_set - {"video", "seconds"}):
        raise InputError(f"--{others[0]} needs a character scene. Use --video for this checkpoint.")
    seconds = options.replay.seconds or (_DEFAULT_SECONDS if files else None)
    replay_gym(trained, trained.factory, options.run.seed, seconds, files.get("--video"))
    return Outcome()


class ViewOptions(CommandOptions):
    positional = "clip"
    shares = VIEW
    clip: Motion
    """A clip file, a dataset file, or a name such as `builtin:walk`."""


def view(options: ViewOptions, recorded: bool = False) -> Outcome:
    """Play a clip or a dataset with no physics, in a window or into a file."""
    return _view(options.shared.changed(scene="kin_char", motion_file=options.clip), recorded)


def _view(options: Options, recorded: bool) -> Outcome:
    from handspring.factories.choosing import load_factory
    from handspring.factories.scene import SceneFactory
    from handspring.replay.players import ClipPlayer

    files, factory = _reserve_files(options), load_factory(options)
    assert isinstance(factory, SceneFactory)
    return _play(ClipPlayer(factory), options, files, recorded, in_step=True)


class SteerOptions(Reporting):
    positional = "clips"
    shares = REPLAY - {"scene", "motion_file", "env", "env_kwargs", "horizon"}
    clips: Motion = "args/datasets/steering.json"
    """Walks, runs and turns: a dataset file, a folder, a glob, an archive or one clip."""
    path: str | None = None
    """Steer by this script, whose rows are a time, a speed and a direction in degrees. Or write
    `random`, which is the default when files or `--json` take the place of the window."""
    policy: str = DEFAULT_POLICY
    """The controller that follows the clips: a shipped one, a run folder or a checkpoint file."""


def steer(options: SteerOptions) -> Outcome:
    """Drive a physical character with the arrow keys or a script. It needs no training.

    It moves as the clips do. Push it with the full stop, and it keeps its balance
    or falls.
    """
    from handspring.replay.steering.player import SteeredPlayer
    from handspring.replay.steering.script import random_script, read_script

    shared = options.shared.changed(motion_file=options.clips)
    files, seed, script = _reserve_files(shared), shared.run.seed, None
    if options.path and options.path.lower() != "random":
        script = read_script(find_file(options.path, shared.folders))
        whole = min(script.times[-1] + _SECONDS_AFTER_LAST_ORDER, MAX_REPLAY_SECONDS)
        shared = shared.changed(seconds=shared.replay.seconds or whole)
    elif options.path or files or options.as_json:
        script = random_script(MAX_REPLAY_SECONDS, seed)
    if not files:
        report_idle(shared.typed & {"rig", "root_motion"}, "unless a file is written")
    require_follower(options.policy, shared, takes_scene=False)
    player = SteeredPlayer(open_policy(options.policy, shared), seed, script)
    with threadpoolctl.threadpool_limits(1):
        outcome = _play(player, shared, files, recorded=options.as_json)
    return replace(outcome, figures=player.report())


def _reserve_files(options: Options) -> dict[str, Path]:
    """The files that the user asks for, by flag."""
    from handspring.replay.outputs import OUTPUTS

    return {
        f"--{key}": reserve(name, f"--{key}", kind.suffixes)
        for key, kind in OUTPUTS.items()
        if (name := getattr(options.replay, key)) is not None
    }


def _play(
    player: "Player",
    options: Options,
    files: dict[str, Path],
    recorded: bool,
    in_step: bool = False,
) -> Outcome:
    """Opens a window, unless there are files to write or the frames are to be `recorded`."""
    from handspring.replay.display.window import show
    from handspring.replay.frames import verdict_of
    from handspring.replay.outputs import Recording, check_outputs
    from handspring.replay.players import record
    from handspring.replay.rigs import find_rig

    check_outputs(files.values())
    rig = find_rig(options, player.character, files.values(), in_step, later=recorded)
    if not (files or recorded):
        show(player, options.replay.seconds)
        return Outcome()
    recording = Recording(player, record(player, options.replay.seconds or _DEFAULT_SECONDS), rig)
    recording.root_motion = options.replay.root_motion
    for flag, path in files.items():
        recording.write(path, flag)
    # To show a fall is not a failure of the command, so it is only a warning.
    verdict = verdict_of(player, recording.frames)
    warnings = (
        [" ".join([f"{verdict.summary}.", *verdict.reasons])] if verdict and verdict.failed else []
    )
    return Outcome(warnings=warnings, result=recording)
