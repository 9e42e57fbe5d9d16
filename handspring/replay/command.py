"""`replay`, and the arg files that play in place of training."""

from pathlib import Path

import numpy as np

from handspring.options import Options, ReplayOptions
from handspring.outputs import writing
from handspring.replay import video
from handspring.replay.gym_replay import replay_gym
from handspring.replay.players import ClipPlayer, Frame, Player, PolicyPlayer, first_episode, record
from handspring.replay.window import show
from handspring.stage import GymStage, SceneStage, load_stage
from handspring.trained import open_trained
from motion.clip import Clip
from motion.clip_file import write_clip
from motion.errors import InputError, log

DEFAULT_SECONDS = 10.0


def run_replay(checkpoint: str | None, options: Options) -> None:
    replay = options.replay
    if options.scene.scene == "kin_char":
        stage = load_stage(options)
        assert isinstance(stage, SceneStage)
        play(ClipPlayer(stage), replay)
        return
    if not checkpoint:
        raise InputError("--train_agents false replays a policy. Name one with --model_files.")
    trained = open_trained(checkpoint, options)
    if not isinstance(trained.stage, GymStage):
        play(PolicyPlayer(trained, options.run.seed), replay)
    elif others := sorted(replay.model_fields_set - {"video", "seconds"}):
        raise InputError(f"--{others[0]} needs a character scene. Use --video for this checkpoint.")
    else:
        path = Path(replay.video) if replay.video else None
        seconds = replay.seconds or (DEFAULT_SECONDS if path else None)
        replay_gym(trained, trained.stage, options.run.seed, seconds, path)


def play(player: Player, replay: ReplayOptions) -> None:
    if not replay.model_fields_set - {"seconds"}:
        show(player, replay.seconds)
        return
    frames = record(player, replay.seconds or DEFAULT_SECONDS)
    if replay.export:
        _export(player, frames, Path(replay.export))
    if replay.video:
        with writing(Path(replay.video), "--video", video.SUFFIXES) as draft:
            video.write_video(video.render(player.model, frames), 1 / player.dt, draft)


def _export(player: Player, frames: list[Frame], path: Path) -> None:
    kept = first_episode(frames)
    if len(kept) < len(frames):
        log.info(f"The episode ended after {len(kept) * player.dt:.1f} s, and so does the export.")
    qpos = np.array([frame.qpos[: player.character.model.nq] for frame in kept])
    clip = Clip(path.stem, player.dt * np.arange(len(kept)), qpos, loop=False)
    with writing(path, "--export", [".txt"]) as draft:
        write_clip(clip, player.character, draft)
