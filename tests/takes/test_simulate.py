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
from handspring.envs.scene.scene import EvalSettings
from handspring.envs.terms.clips import tracker
from handspring.motion import rotations
from handspring.motion.clips.clip import Clip, place
from handspring.motion.formats.deepmimic import write_clip
from handspring.motion.measures.quality import tracking_quality
from tests.support import make_scene, refusal
from tests.takes.clips import DT, TIMES, rising, saved, standing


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


def replayed(path):
    """The model, and its data after each step, by plain MuJoCo from a file of --states."""
    arrays = np.load(path)
    model = mujoco.MjModel.from_xml_string(str(arrays["mjcf"]))
    data, stored = mujoco.MjData(model), mujoco.MjData(model)
    mujoco.mj_setState(model, data, arrays["states"][0], mujoco.mjtState.mjSTATE_INTEGRATION)
    steps = []
    for state in arrays["states"]:
        mujoco.mj_setState(model, stored, state, mujoco.mjtState.mjSTATE_INTEGRATION)
        assert (data.qpos == stored.qpos).all() and (data.qvel == stored.qvel).all()
        assert not stored.xfrc_applied.any() and not stored.qfrc_applied[6:].any()
        data.ctrl, data.qfrc_applied = stored.ctrl, stored.qfrc_applied
        mujoco.mj_step(model, data)
        steps.append([stored.qpos.copy(), data.qfrc_applied[:6].copy(), data.qfrc_actuator.copy()])
    return model, *map(np.array, zip(*steps, strict=True))


@pytest.mark.slow
def test_the_states_replay_in_plain_mujoco_with_the_assist_that_is_reported(humanoid, tmp_path):
    path = saved(rising(humanoid)[:40], humanoid, tmp_path / "rise.txt")
    take = handspring.simulate(path, states=tmp_path / "states.npz")
    model, qpos, wrenches, torques = replayed(tmp_path / "states.npz")
    assert (qpos[::4] == take.qpos).all() and model.opt.gravity[2] == -9.81
    for name, limit in humanoid.torque_limits.items():
        own = torques[:, model.dof_jntid == model.joint(name).id]
        assert rotations.length(own).max() <= limit * (1 + 1e-9)
    report, weight = take.report(), 9.81 * model.body_mass.sum()
    shares = rotations.length(wrenches[:-1] / np.repeat([1, 0.3], 3)) / weight
    assert report["fell_at"] is None and report["world_error_m"] < 0.06
    assert report["peak_assist"] == pytest.approx(shares.max(), rel=0.01)
    assert report["mean_assist"] == pytest.approx(shares.mean(), rel=0.01)
    assert report["assisted_seconds"] == pytest.approx(np.count_nonzero(shares) / 120)
    assert not shares[:24].any() and shares[90:120].mean() == pytest.approx(1, abs=0.2)


@pytest.mark.slow
def test_without_the_assist_a_lost_take_collapses_and_lies_still(humanoid, tmp_path):
    poses = np.repeat(standing(humanoid)[:1], 136, axis=0)
    poses[:, 2] += np.clip(DT * np.arange(136) - 0.5, 0, 1)
    clip = Clip("rise", DT * np.arange(136), poses, loop=False)
    take = handspring.simulate(clip, assist="none", states=tmp_path / "states.npz")
    _, qpos, wrenches, _ = replayed(tmp_path / "states.npz")
    assert 0.8 < take.report()["fell_at"] < 1.6 and not wrenches.any()
    assert qpos[-1, 2] < 0.3 and np.ptp(qpos[-60:, :3], axis=0).max() < 0.005


def test_a_still_pose_is_still(humanoid):
    report = handspring.simulate(Clip("still", TIMES, standing(humanoid), loop=False)).report()
    assert report["peak_assist"] == 0 and report["world_error_m"] < 0.002
    # The jitter is 0.017 to 0.022 by the CPU's rounding alone. A walk's is about 6.
    assert report["jitter_mps2"] < 0.03 and report["foot_slide_mps"] < 0.001


@pytest.mark.parametrize(("fps", "wanted"), [(120, 120), (25, 25), (240, 120), (10, 30)])
def test_frames_are_simulated_at_the_clips_own_rate(humanoid, walk, fps, wanted):
    times = np.arange(round(0.4 * fps) + 1) / fps
    take = handspring.simulate(Clip("walk", times, walk.poses(humanoid, times), loop=False))
    assert take.dt == pytest.approx(1 / wanted) and len(take.qpos) == round(0.4 * wanted) + 1
    assert all((take.performance.proof.states[:, 1:44] == pose).all(1).any() for pose in take.qpos)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["builtin:walk", "builtin:turn_left"])
def test_a_loop_ends_as_it_began(humanoid, name):
    take = handspring.simulate(name)
    report, cycle = take.report(), take.clip
    assert report["peak_assist"] == 0 and report["loop_gap_m"] < 0.002 and report["edits"]
    assert cycle.loop and cycle.duration == pytest.approx(take.looped.duration)
    seam = cycle.poses(humanoid, cycle.duration + np.array([-1e-9, 1e-9]))
    assert_allclose(humanoid.difference(seam[:1], seam[1:]), 0, atol=1e-6)
    qvel = take.performance.physics["qvel"]
    assert_allclose(qvel[-1, 2:], qvel[0, 2:], atol=0.3)


@pytest.mark.slow
def test_the_optimiser_follows_more_closely_than_the_preview():
    alone = handspring.simulate("builtin:jog", search=False, seconds=0.8).report()
    optimised = handspring.simulate("builtin:jog", seconds=0.8).report()
    assert alone["fell_at"] is None and optimised["peak_assist"] == alone["peak_assist"] == 0
    assert optimised["local_error_m"] < 0.6 * alone["local_error_m"]


def test_a_preview_on_terrain_is_judged_where_it_walks():
    report = handspring.simulate("builtin:walk", "terrain", seconds=0.5).report()
    assert report["fell_at"] is None and report["world_error_m"] < 0.2


def test_a_scene_file_cannot_move_a_previews_reference(humanoid, walk):
    take = handspring.simulate(
        "builtin:walk", scene_file="args/scenes/from_tracker.json", seconds=1.5
    )
    assert_allclose(take.reference[:, :2], walk.poses(humanoid, TIMES[:46])[:, :2], atol=2e-3)


def test_a_scene_files_push_acts_in_the_preview(tmp_path):
    push = {"Every": [0.1, 0.1], "Speed": 2}
    (path := tmp_path / "push.json").write_text(json.dumps({"Events": {"push": push}}))
    calm = handspring.simulate("builtin:walk", search=False, seconds=0.3)
    pushed = handspring.simulate("builtin:walk", scene_file=path, seconds=0.3)
    assert np.abs(pushed.qpos[-1, :2] - calm.qpos[-1, :2]).max() > 0.05


def test_progress_is_told_and_can_cancel():
    with pytest.raises(handspring.Cancelled):
        handspring.simulate("builtin:walk", seconds=5, progress=lambda _: True)


@pytest.mark.slow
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
    assert "does not fall" in report["failure"] and f"failed: {report['failure']}" in printed.err
    assert "no fall" not in printed.err and (tmp_path / "take.bvh").stat().st_size
    assert (arrays["failed"], arrays["ended_by"], len(arrays["qpos"])) == (True, "lost", 61)


def test_the_shipped_tracker_replays_with_no_library(tmp_path):
    main(["replay", "tracker", "--seconds", "0.2", "--export", str(tmp_path / "take.npz")])
    assert not np.load(tmp_path / "take.npz")["failed"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("builtin:walk --policy walk", "does not follow a clip in time"),
        ("builtin:walk --seconds nan", "--seconds: Input should be a finite number"),
        ("builtin:walk --assist some", "--assist"),
        ("builtin:walk --no_search --states s.npz", "on a preview"),
        ("builtin:walk --no_search --start 0.2", "on a preview"),
        ("builtin:walk --start 0.2 --seconds 1", "--seconds has no effect"),
        ("builtin:walk --start 5", "Choose --start before --end"),
        ("builtin:walk --start 0.5 --end 0.52", "further apart"),
        ("builtin:walk --states s.txt", "must end in"),
        ("builtin:walk -o take.abc", "must end in"),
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


def test_a_failed_takes_page_gives_the_commands_cause_and_the_deciding_curve(humanoid, tmp_path):
    take = handspring.simulate(saved(rising(humanoid), humanoid, tmp_path / "up.txt"), search=False)
    take.write(tmp_path / "take.html")
    page = (tmp_path / "take.html").read_text(encoding="utf-8").replace("<wbr>", "")
    assert all(sentence.rstrip(".") in page for sentence in take.outcome.failure.split(". "))
    crossed = [frame.readings[0].fails for frame in take.frames].index(True)
    assert crossed * DT == pytest.approx(take.report()["fell_at"]) and "fails above 0.5 m" in page
