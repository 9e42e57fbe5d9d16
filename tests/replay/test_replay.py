"""Players, exported motion and videos."""

import logging
import subprocess
import sys
from dataclasses import replace

import imageio_ffmpeg
import mujoco
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from handspring.base import progress
from handspring.base.errors import InputError
from handspring.cli import main
from handspring.config.options import parse_options
from handspring.evaluation.trained import open_trained
from handspring.factories.choosing import load_factory
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import place
from handspring.motion.clips.library import MotionLibrary
from handspring.motion.formats.deepmimic import write_clip
from handspring.motion.loading import load_clips
from handspring.replay.display import video
from handspring.replay.display.drawing import Follower, caption
from handspring.replay.display.figure import links
from handspring.replay.exports import write_motion
from handspring.replay.frames import Ending, Frame, Timeline, first_episode, pose_errors
from handspring.replay.ghost import NearestPhase, carried
from handspring.replay.players import ClipPlayer, PolicyPlayer, record
from tests.support import refusal

NO_FALLS = ("--enable_char_contact_fall", "false")


def player_of(run, *keys):
    return PolicyPlayer(open_trained(str(run), parse_options(list(map(str, keys)))), seed=0)


def replay(*words):
    main(["replay", *map(str, words)])


def read_video(path):
    reader = imageio_ffmpeg.read_frames(path)
    facts = next(reader)
    images = [np.frombuffer(data, np.uint8).reshape(*facts["size"][::-1], 3) for data in reader]
    return np.array(images, dtype=int), facts["fps"]


def orange(image):
    red, green, blue = np.moveaxis(np.asarray(image, dtype=int), -1, 0)
    return (red > green + 50) & (green > blue + 20)


def green(image):
    red, green, blue = np.moveaxis(np.asarray(image, dtype=int), -1, 0)
    return (green > red + 25) & (green > blue + 8)


def standing(source):
    """Two frames of the rest pose, a little above the floor."""
    qpos = source.model.qpos0.copy()
    qpos[2] = 1
    return [Frame(qpos), Frame(qpos)]


def pieces(image):
    """How many separate parts the humanoid has, against a sky and a floor of pale bluish grey."""
    red, _, blue = np.moveaxis(np.asarray(image, dtype=int), -1, 0)
    labels, _ = ndimage.label((red > blue + 3) | (blue > 1.7 * red), np.ones((3, 3)))
    return (np.bincount(labels.ravel())[1:] > 20).sum()


@pytest.fixture
def clip_player():
    return ClipPlayer(load_factory(parse_options(["--scene", "kin_char"])))


@pytest.fixture
def opengl():
    try:
        video.open_gl().free()
    except InputError:
        pytest.skip("no OpenGL")


@pytest.fixture
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("suffix", [".txt", ".npz", ".NPZ"])
def test_an_export_reads_back_as_the_rollout(tiny_run, tmp_path, humanoid, suffix):
    run, path = tiny_run("args/ppo.txt"), tmp_path / "new" / f"out{suffix}"
    replay(run, "--export", path, "--seconds", 0.5, *NO_FALLS)
    rollout = np.array([frame.qpos for frame in record(player_of(run, *NO_FALLS), 0.5)])
    (clip,) = load_clips(str(path), humanoid, [tmp_path])
    np.testing.assert_allclose(clip.times, np.arange(16) / 30, atol=1e-4)
    assert np.abs(humanoid.difference(clip.qpos, rollout)).max() < 1e-4


def test_another_library_finds_the_rollouts_joints_in_a_bvh(tiny_run, tmp_path, humanoid):
    pybvh, run = pytest.importorskip("pybvh"), tiny_run("args/ppo.txt")
    replay(run, "--export", tmp_path / "out.bvh", "--seconds", 1, *NO_FALLS)
    rollout = np.array([frame.qpos for frame in record(player_of(run, *NO_FALLS), 1)])
    other = pybvh.read_bvh_file(tmp_path / "out.bvh", world_up="+y")
    order = [humanoid.bodies.index(name) for name in other.joint_names]
    expected = rotations.to_y_up(forward_kinematics(humanoid, rollout).joint_pos[:, order])
    np.testing.assert_allclose(other.joint_positions(), expected, atol=1e-3)


@pytest.mark.slow
def test_an_export_stops_at_a_fall(tiny_run, tmp_path):
    run = tiny_run("args/amp.txt")
    replay(run, "--export", tmp_path / "out.npz", "--seconds", 5)
    starts = [i for i, frame in enumerate(record(player_of(run), 5)) if frame.begins_episode]
    assert len(np.load(tmp_path / "out.npz")["qpos"]) == starts[1]


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (Ending("fall", True), "fell after 0.2 s"),
        (Ending("too_loud", True), "failed (too_loud) after 0.2 s"),
        (Ending("clip_end", False), "finished the clip after 0.2 s"),
        (None, "0.2 s with no fall"),
    ],
)
def test_an_export_says_how_its_episode_ended(clip_player, tmp_path, caplog, ending, words):
    *frames, last = record(clip_player, 0.2)
    with caplog.at_level(logging.INFO, "handspring"):
        write_motion(clip_player, [*frames, replace(last, ending=ending)], tmp_path / "out.npz")
    arrays, expected = np.load(tmp_path / "out.npz"), ending or ("", False)
    assert (arrays["ended_by"], arrays["failed"]) == expected
    assert words in caplog.text and ("WARNING" in caplog.text) == expected[1]


def test_an_episodes_last_frame_shows_the_fall_and_names_it(tiny_run, humanoid):
    player = player_of(tiny_run("args/amp.txt"))
    frames = record(player, 3)
    *before, last = first_episode(frames)
    off_its_feet = ["ankle" not in name for name in humanoid.bodies]
    assert last.ending == ("fall", True) and last.physics["contacts"][off_its_feet].any()
    assert not any(f.ending or f.physics["contacts"][off_its_feet].any() for f in before)
    assert np.abs(last.physics["torques"]).max() > 1
    assert pose_errors(humanoid, [last])[0] > 0.1

    lines = caption(player, frames[len(before) + 1], Timeline(player.dt, frames[: len(before) + 2]))
    lines = lines.splitlines()
    assert lines[1] == "Pose error 0.000 m"
    assert lines[-2:] == ["Failures so far: 1", f"Episode 1 fell after {len(before) / 30:.1f} s"]


def test_a_simulation_that_blows_up_ends_on_its_last_real_pose(tiny_run):
    player = player_of(tiny_run("args/ppo.txt"))
    before = record(player, 0.1)[-1]
    player.scene.sim.batch.qvel[0, 0] = 1e12
    last = player.advance()
    assert last.ending.failed and (last.qpos == before.qpos).all()
    assert player.advance().begins_episode


@pytest.mark.parametrize(
    ("reasons", "words"),
    [("", "No falls"), ("fall " * 6, "6 falls"), ("strayed strayed", "2 failures")],
)
def test_failures_are_counted(reasons, words):
    endings = [Ending(reason, True) for reason in reasons.split()]
    frames = [Frame(np.zeros(1), begins_episode=True, ending=ending) for ending in endings]
    assert Timeline(1, frames).verdict().summary == words


def test_a_fall_at_once_leaves_nothing_to_export(tiny_run, tmp_path):
    player = player_of(tiny_run("args/amp.txt"))
    with pytest.raises(InputError, match="first step"):
        write_motion(player, [player.restart(), player.restart()], tmp_path / "out.bvh")


@pytest.mark.slow
def test_arrays_name_their_columns_and_leave_the_ball_out(tiny_run, tmp_path, humanoid):
    replay(tiny_run("args/dribble.txt"), "--export", tmp_path / "out.npz", "--seconds", 0.4)
    arrays = dict(np.load(tmp_path / "out.npz", allow_pickle=False))
    assert {key: array.shape for key, array in arrays.items()} == {
        "qpos": (13, 43), "fps": (), "qvel": (13, 34), "torques": (13, 28), "contacts": (13, 15),
        "joint_names": (12,), "joint_dofs": (12,), "body_names": (15,),
        "ended_by": (), "failed": (), "loop": (), "turns": (),
    }  # fmt: skip
    assert set(arrays["body_names"][arrays["contacts"].any(axis=0)]) in (
        {"left_ankle"}, {"right_ankle"}, {"left_ankle", "right_ankle"},
    )  # fmt: skip
    by_joint = np.split(arrays["torques"], np.cumsum(arrays["joint_dofs"])[:-1], axis=1)
    for name, torques in zip(arrays["joint_names"], by_joint, strict=True):
        assert 0 < np.linalg.norm(torques, axis=1).max() < 1.000001 * humanoid.torque_limits[name]


def test_torques_are_the_mean_of_the_servos_over_the_step(tiny_run):
    player = player_of(tiny_run("args/ppo.txt"), "--physics_rate", 240)
    batch = player.scene.sim.batch
    record(player, 0.1)
    before, pulls = batch.state.copy(), batch.bind("qfrc_actuator")
    torques, targets, total = player.advance().physics["torques"], batch.ctrl.copy(), 0
    batch.state[:], batch.ctrl = before, targets
    for _ in range(8):
        batch.step()
        total = total + pulls[0, 6:]
    assert np.abs(torques - total / 8).max() < 1e-9 * np.abs(torques).max()


def test_a_style_policys_ghost_plays_its_clip_where_the_character_is(tiny_run, humanoid):
    player = player_of(tiny_run("args/amp.txt"), *NO_FALLS, "--enable_rand_rot_reset", "true")
    first, *_, last = record(player, 0.5)
    assert np.abs(humanoid.difference(first.qpos[None], first.reference[None])).max() < 1e-6
    clip = player.scene.library.clips[0]
    clip_poses = clip.poses(humanoid, np.linspace(0, clip.duration, 500))
    apart = humanoid.difference(clip_poses, np.tile(last.reference, (500, 1)))[:, 6:]
    assert np.abs(apart).max(axis=1).min() < 0.02
    np.testing.assert_allclose(last.reference[:2], last.qpos[:2])
    assert player_of(tiny_run("args/heading.txt")).restart().reference is None


def test_a_ghost_takes_the_phase_of_a_character_that_is_out_of_step(humanoid, walk):
    library, rng = MotionLibrary(humanoid, [walk]), np.random.default_rng(0)
    ghost = NearestPhase(library, 0)
    for time in rng.uniform(0, walk.duration, 20):
        state = library.states(np.array([0]), np.array([time]))
        state = state.placed(rng.normal(size=(1, 3)) * [5, 5, 0], rng.uniform(-3, 3, 1))
        assert pose_errors(humanoid, [Frame(state.qpos[0], ghost.reference(state))])[0] < 0.005


@pytest.mark.slow
def test_the_shipped_walks_ghost_stays_in_step(humanoid):
    assert pose_errors(humanoid, record(player_of("walk"), 10)).max() < 0.03


def test_links_cross_bodies_with_no_shape_and_leave_closed_joints_alone():
    model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody><body><geom size=".2"/>
      <body pos=".1 0 0"><geom type="box" size=".3 .1 .1" pos=".2 0 0"/></body>
      <body pos="0 0 -.5"><body pos="0 .4 0"><geom size=".1"/><body pos="1 1 1"/></body></body>
    </body></worldbody></mujoco>""")
    found = [(link.body, *link.start, *link.end) for link in links(model)]
    assert found == [(3, 0, 0, 0, 0, 0.4, 0), (1, 0, 0, -0.5, 0, 0, 0)]


@pytest.mark.slow
def test_a_video_draws_one_figure_and_adds_nothing_to_the_model(clip_player, opengl):
    image, _ = video.render(clip_player, standing(clip_player))
    assert pieces(image) == 1 and clip_player.model.ngeom == len(clip_player.character.bodies) + 1


def test_the_windows_camera_follows_a_leap_and_keeps_a_pan_until_it_is_reset(clip_player):
    camera, data = mujoco.MjvCamera(), mujoco.MjData(clip_player.model)
    follower, (frame, _) = Follower(camera, clip_player), standing(clip_player)
    follower.show(data, frame, 0)
    camera.distance = 1
    camera.lookat[1] += 0.5
    for height in (2.5, 0.1):
        follower.show(data, Frame(np.r_[3, 0, height, frame.qpos[3:]]), clip_player.dt)
        assert camera.lookat - data.subtree_com[1] == pytest.approx([0, 0.5, 0], abs=0.1)
    follower.reset_view()
    assert camera.distance > 3 and camera.lookat == pytest.approx(data.subtree_com[1], abs=0.1)


def test_a_video_keeps_a_distant_ghost_in_the_picture(clip_player, opengl):
    qpos = standing(clip_player)[0].qpos
    (image,) = video.render(clip_player, [Frame(qpos, np.r_[6, qpos[1:]])], captioned=False)
    for figure in (orange(image), green(image)):
        assert figure.sum() > 50 and not figure[:, [0, -1]].any()


@pytest.mark.slow
def test_long_work_shows_a_progress_bar(clip_player, monkeypatch, capsys, caplog, opengl):
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_SHOWING", 0)
    with caplog.at_level(logging.INFO, "handspring"):
        list(video.render(clip_player, record(clip_player, 0.03)))
    bars = capsys.readouterr().err
    assert "Playing: 100%" in bars and "Drawing the video: 100%" in bars


def test_a_carried_ghost_does_not_spin_as_a_flip_passes_the_vertical(walk):
    ghost, body = walk.qpos[:1].copy(), walk.qpos[:1].copy()
    ghost[:, 3:7], body[:, 3:7] = rotations.about(1, 1.5), rotations.about(1, 1.7)
    move = np.array([[2.0, 1, 0]]), np.array([0.7])
    np.testing.assert_allclose(carried(ghost, place(body, *move)), place(ghost, *move), atol=1e-9)


@pytest.mark.parametrize("recipe", ["args/ppo.txt", "args/amp.txt"])
def test_a_clip_that_does_not_loop_is_replayed_whole(tiny_run, tmp_path, humanoid, walk, recipe):
    write_clip(replace(walk, loop=False), humanoid, tmp_path / "once.txt")
    player = player_of(tiny_run(recipe), "--motion_file", tmp_path / "once.txt", *NO_FALLS)
    *before, last = first_episode(record(player, 2))
    assert len(before) == pytest.approx(walk.duration * 30, abs=1)
    assert last.ending == ("clip_end", False)


@pytest.mark.parametrize(
    ("flag", "name", "message"),
    [
        ("--export", "out.usd", ".npz or .bvh or .glb"),
        ("--video", "out.avi", ".mp4 or .gif"),
        ("--export", "folder.npz", "is a folder"),
        ("--export", "clip.txt/out.npz", "not a folder"),
        ("--export", "clip.txt", "is an input"),
    ],
)
def test_every_name_is_checked_before_any_work(tmp_path, capsys, monkeypatch, flag, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder.npz").mkdir()
    (tmp_path / "clip.txt").write_text("mine")
    words = ["missing", "--motion_file", "clip.txt", "--html", "out.html", flag, name]
    assert message in refusal(capsys, "replay", *words)
    assert {path.name for path in tmp_path.iterdir()} == {"folder.npz", "clip.txt"}


@pytest.mark.slow
def test_an_mp4_shows_the_character_and_its_ghost_on_a_clean_floor(tiny_run, tmp_path, opengl):
    replay(tiny_run("args/amp.txt"), "--video", tmp_path / "out.mp4", "--seconds", 0.2)
    images, fps = read_video(tmp_path / "out.mp4")
    assert (images.shape, fps) == ((7, 480, 640, 3), 30)
    assert orange(images[0]).sum() > 1000
    assert green(images[0]).sum() < 100 < green(images[-1]).sum()
    assert images[:, -60:].min() > 130, "shadow specks on the floor near the camera"


@pytest.mark.slow
def test_a_clip_plays_to_a_gif(tmp_path, opengl):
    main(["train", "--scene", "kin_char", "--video", str(tmp_path / "a.gif"), "--seconds", "0.1"])
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames > 1 and orange(gif.convert("RGB")).sum() > 500


@pytest.mark.slow
def test_a_gymnasium_environment_films_itself(tiny_run, tmp_path, opengl):
    # In a process of its own, as Gymnasium keeps its OpenGL display open.
    words = ["replay", tiny_run("args/pg.txt"), "--video", tmp_path / "out.mp4", "--seconds", "0.2"]
    subprocess.run([sys.executable, "-m", "handspring", *words], check=True)
    images, fps = read_video(tmp_path / "out.mp4")
    assert len(images) == round(0.2 * fps) and images[0].std() > 5


@pytest.mark.parametrize(
    ("maker", "message"), [("lambda: Blind()", "take render_mode"), ("lambda **_: Blind()", "rgb")]
)
def test_an_environment_that_cannot_draw(tiny_run, tmp_path, capsys, monkeypatch, maker, message):
    monkeypatch.setenv("MUJOCO_GL", "egl")  # or the replay sets it, for later tests too
    (tmp_path / "blind.py").write_text(
        "from gymnasium.envs.mujoco.inverted_pendulum_v5 import InvertedPendulumEnv\n"
        f"class Blind(InvertedPendulumEnv): pass\nmake = {maker}"
    )
    words = ["--env", f"{tmp_path}/blind.py:make", "--video", tmp_path / "out.mp4"]
    assert message in refusal(capsys, "replay", tiny_run("args/pg.txt"), *words)


def test_a_gymnasium_checkpoint_has_no_page(tiny_run, tmp_path, capsys):
    words = ["replay", tiny_run("args/pg.txt"), "--html", tmp_path / "out.html"]
    assert "--html needs a character scene" in refusal(capsys, *words)


def test_no_opengl_is_reported_before_the_rollout(tiny_run, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "egl")
    monkeypatch.setitem(sys.modules, "mujoco.egl", None)
    monkeypatch.setattr("handspring.replay.players.record", None)
    for recipe in ("args/ppo.txt", "args/pg.txt"):
        message = refusal(capsys, "replay", tiny_run(recipe), "--video", tmp_path / "out.mp4")
        assert "apt install libegl1" in message and not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize("recipe", ["args/ppo.txt", "args/pg.txt"])
def test_no_display_points_to_the_files(tiny_run, capsys, no_display, recipe):
    assert "--video F.mp4" in refusal(capsys, "replay", tiny_run(recipe))
