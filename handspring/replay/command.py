"""`replay`, and the arg files that play in place of training."""

from handspring.base.errors import InputError
from handspring.base.files import user_path
from handspring.base.outputs import reserve, writing
from handspring.config.effects import REPLAY, VIEW, report_idle
from handspring.config.options import Options, ReplayOptions
from handspring.evaluation.opening import open_for
from handspring.factories.choosing import load_factory
from handspring.factories.gym import GymFactory
from handspring.factories.scene import SceneFactory
from handspring.replay import exports
from handspring.replay.display import page, video
from handspring.replay.display.window import show
from handspring.replay.gym_replay import replay_gym
from handspring.replay.players import ClipPlayer, Player, PolicyPlayer, record
from handspring.replay.rigs import check_outputs, find_rig

DEFAULT_SECONDS = 10.0
OUTPUTS = {"html": page.SUFFIXES, "video": video.SUFFIXES, "export": exports.SUFFIXES}


def view_clips(options: Options) -> None:
    reserve_outputs(options.replay)
    factory = load_factory(options)
    assert isinstance(factory, SceneFactory)
    play(ClipPlayer(factory), options)


def run_replay(checkpoint: str | None, options: Options) -> None:
    replay = options.replay
    if options.scene.scene == "kin_char":
        idle = options.typed & REPLAY - VIEW - {"scene", "motion_file"}
        report_idle(idle, "on a clip that is played with no physics")
        view_clips(options)
        return
    reserve_outputs(replay)
    if not checkpoint:
        raise InputError("--train_agents false replays a policy. Name one with --model_files.")
    trained = open_for(REPLAY, checkpoint, options)
    if not isinstance(trained.factory, GymFactory):
        play(PolicyPlayer(trained, options.run.seed), options)
    elif others := sorted(replay.model_fields_set - {"video", "seconds"}):
        raise InputError(f"--{others[0]} needs a character scene. Use --video for this checkpoint.")
    else:
        path = user_path(replay.video) if replay.video else None
        seconds = replay.seconds or (DEFAULT_SECONDS if path else None)
        replay_gym(trained, trained.factory, options.run.seed, seconds, path)


def play(player: Player, options: Options) -> None:
    replay = options.replay
    rig = find_rig(options, player.character, in_step=isinstance(player, ClipPlayer))
    if rig and replay.export:
        reserve(replay.export, "--export")  # again, now that the rig counts as an input
        rig.prepare(user_path(replay.export))
    if not (replay.html or replay.export or replay.video):
        show(player, replay.seconds)
        return
    if replay.video:
        video.open_gl().free()  # for its message, before anything is written
    frames = record(player, replay.seconds or DEFAULT_SECONDS)
    if replay.html:
        with writing(replay.html, "--html") as draft:
            page.write_page(player, frames, draft)
    if replay.video:
        with writing(replay.video, "--video") as draft:
            video.write_video(video.render(player, frames), 1 / player.dt, draft)
    if replay.export:
        with writing(replay.export, "--export") as draft:
            exports.write_motion(player, frames, draft, rig)


def reserve_outputs(replay: ReplayOptions) -> None:
    check_outputs(replay.rig, [user_path(replay.export or "")])
    for key, suffixes in OUTPUTS.items():
        if (name := getattr(replay, key)) is not None:
            reserve(name, f"--{key}", suffixes)
