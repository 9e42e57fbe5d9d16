"""The window's keys, alone and in a real window under Xvfb."""

import contextlib
import os
import shutil
import subprocess
import sys
import time

import mujoco
import numpy as np
import pytest
from PIL import ImageGrab

from handspring.config.options import parse_options
from handspring.factories.choosing import load_factory
from handspring.replay.display.controls import PUSH_SPEED, Controls, Key
from handspring.replay.players import ClipPlayer
from tests.replay.test_replay import NO_FALLS, orange, player_of

VIEW_CLIP = [sys.executable, "-m", "handspring", "train", "--scene", "kin_char", "--seconds", "0.1"]
QUICK_GOALS = ("--rand_target_time_min", 0.05, "--rand_target_time_max", 0.1)


def controls_of(run, *keys):
    player = player_of(run, *NO_FALLS, *keys)
    return Controls(player), player.scene


def play(controls, *keys, ticks=0):
    for key in keys:
        controls.press(int(key))
    for _ in range(ticks):
        controls.tick()
    return controls.frame()


def test_pause_holds_the_frame_and_reset_starts_again():
    controls = Controls(ClipPlayer(load_factory(parse_options(["--scene", "kin_char"]))))
    first, third = play(controls).qpos, play(controls, ticks=3).qpos
    assert (play(controls, Key.SPACE, Key.PERIOD, Key.UP, ord("Q"), ticks=3).qpos == third).all()
    assert play(controls, Key.SPACE, ticks=1).qpos[0] > third[0]
    assert (play(controls, Key.ENTER).qpos == first).all()
    assert list(controls.help) == ["Space", "Enter"]


def test_a_push_adds_speed_along_the_arrow_that_shows_it(tiny_run):
    controls, scene = controls_of(tiny_run("args/ppo.txt"))
    before = scene.entity.state.com_vel[0]
    (arrow,) = play(controls, Key.PERIOD).markers
    along = (arrow.tip - arrow.position) / np.linalg.norm(arrow.tip - arrow.position)
    np.testing.assert_allclose(
        scene.entity.state.com_vel[0] - before, PUSH_SPEED * along, atol=1e-9
    )
    assert not play(controls, ticks=20).markers


def test_a_steered_heading_holds_until_a_reset(tiny_run):
    controls, scene = controls_of(tiny_run("args/heading.txt"), *QUICK_GOALS)
    task = scene.commands["heading"]
    play(controls, *[Key.LEFT] * 4, Key.RIGHT, *[Key.UP] * 20, Key.DOWN, ticks=10)
    assert task.direction[0] == pytest.approx(np.pi / 2)
    assert task.speed[0] == pytest.approx(scene.config.tar_speed_max - 0.25)
    play(controls, Key.ENTER, ticks=10)
    assert task.direction[0] not in (0, pytest.approx(np.pi / 2))


@pytest.mark.slow
def test_a_steered_target_moves_as_seen_and_holds_within_reach(tiny_run):
    controls, scene = controls_of(tiny_run("args/target.txt"), *QUICK_GOALS)
    scene.commands["target"].target[:], controls.view_angle = 0, np.pi / 2
    (marker,) = play(controls, Key.UP, Key.UP, Key.RIGHT, ticks=10).markers
    np.testing.assert_allclose(marker.position, [0.5, 1, 0], atol=1e-9)
    play(controls, *[Key.LEFT] * 50)
    assert scene.commands["target"].distance()[0] == pytest.approx(scene.config.max_target_dist)


def test_no_key_is_one_of_the_viewers_switches():
    taken = {row[2] for row in (*mujoco.mjVISSTRING, *mujoco.mjRNDSTRING)} | set("012345[]-=")
    assert not taken & {chr(key) for key in Key}


@contextlib.contextmanager
def running(command, **settings):
    with subprocess.Popen(command, text=True, **settings) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def xvfb(*flags):
    """The environment of a program that is to use a new virtual screen."""
    if not shutil.which("Xvfb"):
        pytest.skip("no Xvfb")
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", "900x720x24", *flags]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        environment = {key: value for key, value in os.environ.items() if key != "WAYLAND_DISPLAY"}
        yield environment | {"DISPLAY": f":{server.stdout.readline().strip()}"}


@pytest.mark.slow
def test_a_display_that_has_no_opengl_or_is_gone_gets_one_message():
    with xvfb("-extension", "GLX") as environment:
        bare = subprocess.run(VIEW_CLIP, env=environment, capture_output=True, text=True)
    # Tests that run beside this one may reuse the number, but no server has this screen.
    environment["DISPLAY"] += ".99"
    gone = subprocess.run(VIEW_CLIP, env=environment, capture_output=True, text=True)
    for done, message in ((bare, "no OpenGL"), (gone, "no display")):
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
        assert message in done.stderr and "--html" in done.stderr


def red(image):
    return (image[..., 0] > 2 * image[..., 1] + 10) & (np.ptp(image[..., 1:], axis=-1) < 15)


def yellow(image):
    return (image[..., 1] > image[..., 2] + 90) & (image[..., 1] > 0.7 * image[..., 0])


def says_paused(image):
    return image[8, 300].max() < 150


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("xdotool"), reason="no xdotool")
def test_keys_reach_the_real_window(tiny_run):
    command = [sys.executable, "-m", "handspring", "replay", tiny_run("args/heading.txt")]
    with xvfb() as environment, running(command, env=environment, stderr=subprocess.PIPE) as window:

        def after(*words, until):
            subprocess.run(["xdotool", *words], env=environment, check=True)
            for _ in range(1200):
                if window.poll() is not None:
                    message = window.stderr.read()
                    (pytest.skip if "no OpenGL" in message else pytest.fail)(message)
                screen = ImageGrab.grab((0, 0, 600, 480), xdisplay=environment["DISPLAY"])
                if until(image := np.asarray(screen, dtype=int)):
                    return image
                time.sleep(0.1)
            pytest.fail(f"the window did not answer {words}")

        after("mousemove", "300", "200", until=lambda image: orange(image).any())
        paused = after("key", "space", until=says_paused)
        assert paused[-40:-10, 8].max() < 150, "the list of keys is missing"
        turned = after("key", "Right", until=lambda image: (red(image) != red(paused)).sum() > 100)
        assert (turned[:240] == paused[:240]).all(), "the character moved, or the view changed"
        after("key", "period", until=lambda image: yellow(image).sum() > 20)
        after("key", "Return", until=lambda image: not yellow(image).any())
        after("key", "space", until=lambda image: not says_paused(image))
        subprocess.run(["xdotool", "key", "ctrl+q"], env=environment, check=True)
        assert (window.wait(120), window.stderr.read()) == (0, "")
