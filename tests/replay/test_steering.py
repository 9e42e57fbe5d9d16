"""Motion matching, and `handspring steer`."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from handspring.base.errors import InputError
from handspring.cli import main
from handspring.config.options import parse_options
from handspring.envs.scene.scene import EvalSettings
from handspring.envs.terms.geometry import unit_vectors
from handspring.envs.terms.goals.heading import Heading
from handspring.evaluation.trained import open_trained
from handspring.motion import rotations
from handspring.motion.clips.matching import Wish, best_turn, wrapped
from handspring.replay.display.controls import Controls, Key
from handspring.replay.steering import DEFAULT_POLICY
from handspring.replay.steering.player import SteeredPlayer, stand_at
from handspring.replay.steering.script import read_script
from tests.support import make_scene, refusal

STEERING = "--arg_file args/steer.txt"


def steer(capsys, *words):
    capsys.readouterr()
    main(["steer", *map(str, words), "--json"])
    return json.loads(capsys.readouterr().out)


@given(st.integers(0, 2**32), st.floats(-10, 10))
def test_the_best_turn_undoes_a_turn(seed, angle):
    joints = np.random.default_rng(seed).normal(size=(1, 6, 3))
    found = best_turn(joints, rotations.turn(joints, np.array([angle])))
    assert abs(wrapped(found - angle)) < 1e-9


@pytest.mark.slow
def test_the_search_finds_the_gait_for_a_speed_in_step_with_the_feet():
    scene = make_scene(STEERING)
    moments, names = scene.clip.moments, np.array(scene.library.names)
    walk = np.flatnonzero(names[moments.clips] == "builtin:walk")
    speeds = np.array([0, 1.1, 2, 3.1])
    best = moments.costs(walk[[8] * 4], Wish(speeds, speeds, np.zeros(4))).argmin(axis=1)
    assert [name[8:] for name in names[moments.clips[best]]] == ["stand", "walk", "jog", "run"]
    assert best[1] == walk[8]
    other_foot = moments.costs(walk[[24]], Wish(*np.array([[2], [2], [0]]))).argmin()
    assert (moments.times[other_foot] - moments.times[best[2]]) % 0.76 == pytest.approx(
        0.38, abs=0.1
    )


@pytest.mark.slow
def test_the_reference_reaches_the_sticks_velocity_with_no_jumps():
    scene = make_scene(STEERING, 3, evaluation=EvalSettings())
    stand_at(scene, np.zeros((3, 2)), np.zeros(3))
    stick, clip, poses = scene.command(Heading), scene.clip, []
    stick.speed[:], stick.direction[:] = [0.6, 1.5, 2.7], [3, -1, 0.5]
    for _ in range(150):  # the character is put on its reference, so that only that is tested
        wanted = clip.ahead(np.array([scene.dt]))
        scene.entity.place(np.arange(3), wanted.qpos, wanted.qvel)
        clip.update()
        poses.append(clip.reference().offsets + clip.reference().qpos[:, None, :3])
    velocity = (poses[-1] - poses[-61])[:, 0, :2] / 2
    assert_allclose(velocity, stick.speed[:, None] * unit_vectors(stick.direction), atol=0.06)
    assert np.abs(np.diff(poses, 2, axis=0)).max() < 0.15


@pytest.mark.slow
def test_a_script_steers_and_an_export_follows_it(tmp_path, capsys):
    (tmp_path / "path.csv").write_text("seconds;speed;direction\n0;1,0;0\n2;1,0;90\n5;0;90\n")
    report = steer(capsys, "--path", tmp_path / "path.csv", "--export", tmp_path / "a.npz")
    assert report["seconds"] == pytest.approx(8) and report["falls"] == 0
    assert report["velocity_error_mps"] < 0.35
    path = np.load(tmp_path / "a.npz")["qpos"][:, :2]
    assert_allclose(path[-1] - path[0], [2.1, 2.9], atol=0.6)
    assert np.linalg.norm(path[-1] - path[-30]) < 0.1


@pytest.mark.slow
def test_steering_goes_on_past_the_end_of_the_clip_that_it_started_in(tmp_path, capsys):
    walk = tmp_path / "walk.npz"
    main(["replay", "walk", "--seconds", "2", "--export", str(walk)])
    assert steer(capsys, walk, "--seconds", 3)["seconds"] == pytest.approx(3)


@pytest.mark.slow
def test_a_hard_push_is_a_fall_after_which_it_goes_on(tmp_path, capsys):
    (tmp_path / "path.csv").write_text("0 0 0 0 0\n0.5 0 0 4 90\n")
    report = steer(capsys, "--path", tmp_path / "path.csv", "--seconds", 4)
    assert (report["falls"], report["got_up"]) == (1, 0) and report["seconds"] > 3.9


@pytest.mark.slow
def test_the_arrow_keys_drive():
    options = parse_options(["--motion_file", "args/datasets/steering.json"])
    controls = Controls(SteeredPlayer(open_trained(DEFAULT_POLICY, options), 0, None))
    for key in [Key.UP] * 4 + [Key.LEFT] * 3:
        controls.press(key)
    path = []
    for _ in range(120):
        controls.tick()
        path.append(controls.frame().qpos[:2])
    assert_allclose(path[-1] - path[-31], [0, 1], atol=0.2)


@given(st.lists(st.lists(st.sampled_from(["0", "1", "2.5", "-3", "1e9", "nan", "x"]), max_size=6)))
def test_any_script_is_read_or_refused(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "script.csv"
    path.write_text("\n".join(map(",".join, rows)))
    try:
        script = read_script(path)
    except InputError as error:
        assert "script.csv" in str(error)
    else:
        assert all(np.isfinite(part).all() for part in script) and (np.diff(script.times) > 0).all()


def test_what_cannot_be_steered_is_refused(tmp_path, capsys):
    (tmp_path / "path.csv").write_text("0,1,0\n2,1,0\n1,1,0\n")
    assert "row 3" in refusal(capsys, "steer", "--path", tmp_path / "path.csv", "--json")
    assert "tracker scene" in refusal(capsys, "steer", "--policy", "walk", "--json")
