"""`replay`, and the arg files that play in place of training."""

import os
from collections.abc import Collection
from pathlib import Path

from handspring.config.options import Options, ReplayOptions
from handspring.evaluation.trained import open_trained
from handspring.motion.errors import InputError
from handspring.outputs import writing
from handspring.replay import exports, page, video
from handspring.replay.gym_replay import replay_gym
from handspring.replay.players import ClipPlayer, Player, PolicyPlayer, record
from handspring.replay.window import show
from handspring.run.env_factory import SceneFactory, load_factory
from handspring.run.gym_factory import GymFactory

DEFAULT_SECONDS = 10.0
_OUTPUTS = {"html": page.SUFFIXES, "video": video.SUFFIXES, "export": exports.SUFFIXES}


def run_replay(checkpoint: str | None, options: Options) -> None:
    _check_outputs(options)
    replay = options.replay
    if options.scene.scene == "kin_char":
        factory = load_factory(options)
        assert isinstance(factory, SceneFactory)
        play(ClipPlayer(factory), replay)
        return
    if not checkpoint:
        raise InputError("--train_agents false replays a policy. Name one with --model_files.")
    trained = open_trained(checkpoint, options)
    if not isinstance(trained.factory, GymFactory):
        play(PolicyPlayer(trained, options.run.seed), replay)
    elif others := sorted(replay.model_fields_set - {"video", "seconds"}):
        raise InputError(f"--{others[0]} needs a character scene. Use --video for this checkpoint.")
    else:
        path = Path(replay.video) if replay.video else None
        seconds = replay.seconds or (DEFAULT_SECONDS if path else None)
        replay_gym(trained, trained.factory, options.run.seed, seconds, path)


def play(player: Player, replay: ReplayOptions) -> None:
    if not (replay.html or replay.export or replay.video):
        show(player, replay.seconds)
        return
    if replay.video:
        video.open_gl().free()  # for its message, before anything is written
    frames = record(player, replay.seconds or DEFAULT_SECONDS)
    if replay.html:
        with writing(Path(replay.html), "--html", page.SUFFIXES) as draft:
            page.write_page(player, frames, draft)
    if replay.video:
        with writing(Path(replay.video), "--video", video.SUFFIXES) as draft:
            video.write_video(video.render(player, frames), 1 / player.dt, draft)
    if replay.export:
        with writing(Path(replay.export), "--export", exports.SUFFIXES) as draft:
            exports.write_motion(player, frames, draft)


def _check_outputs(options: Options) -> None:
    """So that a slip in the last name does not waste the work on the first."""
    run = options.run
    names = [run.motion_file, run.character_files, run.char_ctrl_files, run.arg_file]
    inputs = [folder / name for name in names if name for folder in options.folders]
    for key, suffixes in _OUTPUTS.items():
        if (name := getattr(options.replay, key)) is not None:
            _check_output(Path(name), f"--{key}", suffixes, inputs)


def _check_output(path: Path, flag: str, suffixes: Collection[str], inputs: list[Path]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{flag} {path}: the name must end in {' or '.join(suffixes)}.")
    # Unlike pathlib's, these tests answer False for a name that is too long or out of reach.
    folder = next(filter(os.path.exists, path.absolute().parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{flag} {path}: {folder} is not a folder that can be written to.")
    if os.access(path, os.F_OK):
        if path.is_dir():
            raise InputError(f"{flag} {path}: is a folder. Name a file.")
        if any(map(path.samefile, filter(os.path.exists, inputs))):
            raise InputError(f"{flag} {path}: is an input of this command. Choose another name.")
