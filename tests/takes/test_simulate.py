"""The tracker scene, `handspring simulate`, and evaluation clip by clip."""

import json
import subprocess
import sys
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import handspring
from handspring.cli import main
from handspring.config.options import parse_options
from handspring.envs.scene.scene import EvalSettings
from handspring.envs.terms.clips import tracker
from handspring.evaluation.trained import open_trained
from handspring.motion import rotations
from handspring.motion.clips.clip import Clip, place
from handspring.motion.formats.deepmimic import write_clip
from handspring.motion.measures.quality import tracking_quality
from handspring.takes.causes import find_obstacles
from handspring.takes.refine import refined
from handspring.takes.search import SearchSettings
from handspring.takes.take import make_take
from tests.support import make_scene, refusal

DT = 1 / 30
TIMES = DT * np.arange(61)


def standing(humanoid):
    return np.tile(np.r_[0, 0, 0.882, humanoid.model.qpos0[3:]], (len(TIMES), 1))


def saved(poses, humanoid, path):
    write_clip(Clip(path.stem, TIMES[: len(poses)], poses, loop=False), humanoid, path)
    return path


def rising(humanoid):
    poses = standing(humanoid)
    poses[:, 2] += np.maximum(TIMES - 0.5, 0)
    return poses


@pytest.mark.parametrize("testing", [False, True])
def test_the_reference_is_on_a_leash_only_in_training(testing):
    scene = make_scene("--scene tracker", evaluation=EvalSettings() if testing else None)
    scene.sim.batch.qpos[:, 1] += 2
    scene.sim.refresh()
    scene.advance(np.zeros((4, 28)))
    apart = rotations.length(scene.reference.qpos[:, :2] - scene.root_pos[:, :2])
    assert_allclose(apart, 2 if testing else 0.3, atol=0.02 if testing else 1e-9)
    assert scene.ended_by(0) == ("lost" if testing else None)
    assert_allclose(rotations.length(tracker.root_error(scene)[:, :3]), 0.3, atol=0.01)


def test_the_future_is_the_clips_own_across_the_seam_of_a_turn():
    scene = make_scene("--scene tracker --motion_file builtin:turn_left --enable_rand_rot_reset")
    clip, moves = scene.library.clips[0], tracker.future(scene, (0.5, 1.5))[:, :, 0]
    for index, start in enumerate(scene.start_time):
        now, *later = clip.poses(scene.character, start + np.array([0, 0.5, 1.5]))
        wanted = (np.array(later)[:, :3] - now[:3]) @ rotations.to_matrix(now[3:7])
        assert_allclose(moves[index], wanted, atol=0.01)


def test_the_figures_by_hand(humanoid):
    reference, poses = standing(humanoid), standing(humanoid)
    poses[:, 0] = 0.5 * 0.4 * TIMES**2
    quality = tracking_quality(humanoid, poses, reference, DT)
    assert quality.fell_at == pytest.approx(48 * DT)
    assert_allclose(quality[1:], [0, poses[:, 0].mean(), 0.4, 0, 0.4, 0], atol=1e-9)


def test_what_is_not_there_is_named(humanoid, walk):
    def causes(poses, fell_at=None):
        return [obstacle.cause for obstacle in find_obstacles(humanoid, poses, DT, fell_at)]

    jumping, sitting, cut = (standing(humanoid) for _ in range(3))
    jumping[:, 2] += np.maximum(0.8 - 0.5 * 9.81 * (TIMES - 1) ** 2, 0)
    bends = np.zeros((len(TIMES), humanoid.model.nv))
    for side in ("left", "right"):
        bends[:, humanoid.model.joint(f"{side}_hip").dofadr + 1] = -np.pi / 2
        bends[:, humanoid.model.joint(f"{side}_knee").dofadr] = -np.pi / 2
    bends[:, 2] = -0.42
    cut[30:, 0] = 3
    assert not causes(jumping) and not causes(walk.poses(humanoid, TIMES))
    assert ["stairs" in cause for cause in causes(rising(humanoid), 1.0)] == [True]
    assert ["chair" in cause for cause in causes(humanoid.displace(sitting, bends))] == [True]
    assert ["jumps" in cause for cause in causes(cut)] == [True]
    assert ["--refine_minutes" in cause for cause in causes(jumping, 1.0)] == [True]


def test_a_take_is_one_physical_trajectory_even_when_the_search_goes_back(humanoid, tmp_path):
    path = saved(rising(humanoid)[:46], humanoid, tmp_path / "rise.txt")
    trained = open_trained("tracker", parse_options(["--motion_file", str(path)]))
    take = make_take(trained, SearchSettings(copies=12, survivors=3, retries=(0.3, 0.6)))
    assert len(take.qpos) == 46 and 0.6 < take.report()["fell_at"] < 1.3

    model, data, stored = take.model, mujoco.MjData(take.model), mujoco.MjData(take.model)
    data.qpos, data.qvel = take.reference[0], 0
    for state, qpos in zip(take._states[1:], take.qpos[1:], strict=True):
        mujoco.mj_setState(model, stored, state, mujoco.mjtState.mjSTATE_INTEGRATION)
        data.ctrl = stored.ctrl
        mujoco.mj_step(model, data, round(take.dt / model.opt.timestep))
        assert_allclose(data.qpos, qpos, atol=1e-6)


def test_the_search_beats_the_policy_alone_and_the_seed_decides_it():
    alone = handspring.simulate("builtin:jog", search=False, seconds=1.5).report()
    searched = handspring.simulate("builtin:jog", seconds=1.5).report()
    assert searched["fell_at"] is None and searched["world_error_m"] < alone["world_error_m"]
    first, again, other = (
        handspring.simulate("builtin:jog", seconds=0.2, seed=s) for s in (1, 1, 2)
    )
    assert (first.qpos == again.qpos).all() and (first.qpos != other.qpos).any()


def test_the_command_keeps_the_clips_place_and_needs_no_tensorflow(humanoid, walk, tmp_path):
    poses = place(walk.poses(humanoid, TIMES[:16]), np.array([5, -3, 0]), np.full(16, 2.0))
    words = ["simulate", saved(poses, humanoid, tmp_path / "far.txt"), "--json"]
    words += [word for end in ("html", "bvh", "npz") for word in ("-o", f"take.{end}")]
    program = (
        "import sys; sys.modules['tensorflow'] = None; from handspring.cli import main; main()"
    )
    command = [sys.executable, "-c", program, *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["seconds"], report["fell_at"], report["obstacles"]) == (0.5, None, [])
    arrays = np.load(tmp_path / "take.npz")
    assert_allclose(arrays["qpos"][:, :3], poses[:, :3], atol=0.1)
    assert arrays["torques"][1:].any(axis=1).all() and arrays["contacts"].any()
    assert (tmp_path / "take.html").stat().st_size and (tmp_path / "take.bvh").stat().st_size


def test_every_output_of_a_lost_take_gives_the_same_account(humanoid, tmp_path, capsys):
    words = ["simulate", saved(rising(humanoid), humanoid, tmp_path / "rise.txt"), "--no_search"]
    words += ["--json", "-o", tmp_path / "take.npz", "-o", tmp_path / "take.bvh"]
    with pytest.raises(SystemExit, match="3"):
        main(list(map(str, words)))
    printed = capsys.readouterr()
    report, arrays = json.loads(printed.out), np.load(tmp_path / "take.npz")
    assert f"lost the clip at {report['fell_at']:.1f} s" in report["failure"]
    assert "stairs" in report["failure"] and f"failed: {report['failure']}" in printed.err
    assert "no fall" not in printed.err and (tmp_path / "take.bvh").stat().st_size
    assert (arrays["failed"], arrays["ended_by"], len(arrays["qpos"])) == (True, "lost", 61)


def test_the_shipped_tracker_replays_with_no_library(tmp_path):
    main(["replay", "tracker", "--seconds", "0.2", "--export", str(tmp_path / "take.npz")])
    assert not np.load(tmp_path / "take.npz")["failed"]


def test_refining_starts_from_the_policy_and_changes_it():
    trained = open_trained("tracker", parse_options(["--motion_file", "builtin:run"]))
    before, after = (
        policy.tree["agent"]["networks"]["actor"]["weights"]["hidden0.kernel"]
        for policy in (trained, refined(trained, 1e-6, seed=0))
    )
    assert 0 < np.abs(after - before).max() < 0.1 * np.abs(before).max()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("builtin:walk --policy walk", "does not follow a clip in time"),
        ("args/datasets/locomotion.json", "but simulate takes one"),
        ("builtin:walk --seconds nan", "--seconds: Input should be a finite number"),
        ("builtin:walk --refine_minutes -1", "--refine_minutes: Input should be greater"),
        ("builtin:walk -o take.fbx", "must end in"),
        ("absent.bvh", "absent.bvh"),
    ],
)
def test_bad_input(words, message, capsys):
    assert message in refusal(capsys, "simulate", *words.split())


def test_eval_gives_each_clip_from_its_first_frame_worst_first(humanoid, walk, tmp_path, capsys):
    saved(walk.poses(humanoid, TIMES[:10]), humanoid, tmp_path / "easy.txt")
    saved(rising(humanoid), humanoid, tmp_path / "impossible.txt")
    report = handspring.evaluate("tracker", episodes=1, motion_file=tmp_path)
    worst, best = report["clips"]
    assert (worst["name"], best["name"], best["fell_at"]) == ("impossible.txt", "easy.txt", None)
    assert 0.6 < worst["fell_at"] < 1.3 and best["local_error_m"] < 0.05
    assert report["completion"] == 0.5
    main(["eval", "tracker", "--episodes", "1", "--motion_file", str(tmp_path)])
    assert capsys.readouterr().out.splitlines()[-2].split()[0] == "impossible.txt"


def test_completion_shows_a_fall_that_random_starts_miss(humanoid, walk, tmp_path):
    times = DT * np.arange(91)
    poses = walk.poses(humanoid, times)
    poses[0, 2:7] = np.r_[0.3, rotations.about(1, np.pi / 2)]
    write_clip(replace(walk, times=times, qpos=poses, loop=False), humanoid, tmp_path / "trip.txt")
    options = {"motion_file": tmp_path / "trip.txt", "fall_contact_bodies": ["root", "chest"]}
    report = handspring.evaluate("walk", episodes=8, **options)
    assert report["survival"] > 0.7 and report["completion"] == 0
