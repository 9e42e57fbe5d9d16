"""The `imitate` and `imitate_amp` scenes."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from handspring.config.options import parse_options
from handspring.envs.scene.config import SceneConfig
from handspring.envs.scene.episodes import draw_time_limits, fall_bodies
from handspring.envs.scene.scene import EvalSettings
from handspring.envs.terms.clips.tracking import phase
from handspring.factories.choosing import load_factory
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip, place
from handspring.motion.clips.gait import GAITS, Gait
from handspring.motion.formats.deepmimic import write_clip
from handspring.motion.measures.metrics import PoseSet
from tests.support import make_scene, outcomes_of, rewards_of

ALL = np.arange(4)


def puppet(scene, pose=None):
    """Replace the physics: each step puts the characters on their clip, or in a fixed `pose`."""

    def step(targets):
        clip, times = scene.library.clips[0], scene.start_time + (scene.steps + 1) * scene.dt
        qpos, qvel = (
            clip.poses(scene.character, times),
            scene.library.states(scene.start_clip, times).qvel,
        )
        qpos[:, :3] += scene.start_origin
        if pose is not None:
            qpos, qvel = np.tile(pose, (4, 1)), 0 * qvel
        scene.entity.place(ALL, qpos, qvel)
        return np.zeros(4, dtype=bool)

    scene.sim.step = step
    return lambda: scene.step(np.zeros(scene.action_space.shape))


def standing(humanoid):
    return np.r_[0, 0, 0.88, humanoid.model.qpos0[3:]]


def clip_file(clip, humanoid, folder):
    write_clip(clip, humanoid, folder / "clip.txt")
    return f"--motion_file '{folder / 'clip.txt'}'"


def test_the_reference_scores_about_1_and_standing_still_much_less(humanoid, monkeypatch):
    monkeypatch.setitem(GAITS, "walk", Gait())  # with bent knees, so unlike standing
    rewards = []
    for pose in (None, standing(humanoid)):
        step = puppet(make_scene("--scene imitate"), pose)
        rewards.append([step()[1] for _ in range(70)])
    assert np.min(rewards[0]) > 0.99
    assert np.mean(rewards[1]) < 0.6


@pytest.mark.slow
def test_evaluation_tells_the_reference_from_standing_still(humanoid):
    reports = []
    for pose in (None, standing(humanoid)):
        step = puppet(make_scene("--scene imitate_amp", evaluation=EvalSettings(seconds=3)), pose)
        reports.append([step() for _ in range(90)][-1][-1]["metrics"])
    assert reports[0]["pose_error_m"].max() < 1e-3 and reports[0]["speed_error_mps"].max() < 1e-3
    assert reports[1]["pose_error_m"].min() > 0.05
    assert_allclose(reports[1]["speed_error_mps"], 1.1, atol=0.02)


def test_each_term_of_the_reward_by_hand(humanoid, walk, tmp_path):
    still = replace(walk, times=np.array([0, 1.0]), qpos=np.tile(standing(humanoid), (2, 1)))
    scene = make_scene(f"--scene imitate {clip_file(still, humanoid, tmp_path)}")
    qpos, qvel = scene.entity.state.qpos.copy(), np.zeros((4, humanoid.model.nv))
    elbow = humanoid.model.joint("right_elbow")
    qpos[0, 0] += 0.2
    qpos[1, elbow.qposadr] = np.pi / 3
    qvel[2, 1] = 2
    qpos[3, 3:7], qvel[3, 5] = rotations.about(2, 0.5), 3
    scene.entity.place(ALL, qpos, qvel)
    terms = np.array([term() for term in scene.rewards.terms.values()]).T
    errors = -np.log(terms) / [2, 0.1, 10, 5, 10]
    assert_allclose(errors[0], [0, 0, 0, 0.04, 0], atol=1e-9)
    # The pose weights sum to 4.8. A 60 degree bend moves the wrist by the forearm's length.
    assert_allclose(errors[1], [0.2 / 4.8 * (np.pi / 3) ** 2, 0, 0.259**2, 0, 0], atol=1e-9)
    assert_allclose(errors[2], [0, 0, 0, 0.01 * 4, 0.1 * 4], atol=1e-9)
    assert_allclose(errors[3], [0.25 / 4.8, 9 / 4.8, 0, 0.025 + 0.009, 0], atol=1e-4)
    by_hand = np.exp(-errors * [2, 0.1, 10, 5, 10]) @ [0.5, 0.05, 0.15, 0.2, 0.1]
    assert_allclose(rewards_of(scene), by_hand)


@pytest.mark.parametrize("clip", ["walk", "turn_left"])
def test_the_reference_and_its_phase_are_continuous_across_seams(clip):
    scene = make_scene(f"--scene imitate --motion_file builtin:{clip} --sync_char_root_pos false")
    step, roots, phases = puppet(scene), [], []
    for _ in range(100):
        assert step()[1].min() > 0.9
        roots.append(scene.reference.qpos[:, :3])
        phases.append(phase(scene))
        assert_allclose(roots[-1], scene.root_pos, atol=2e-3)
    assert np.abs(np.diff(roots, axis=0)).max() < 0.05
    assert np.abs(np.diff(phases, axis=0)).max() < 3 * 2 * np.pi / 30


def test_syncing_moves_and_turns_the_reference_onto_the_character(humanoid):
    scene = make_scene("--scene imitate --sync_char_root_rot true")
    pose = standing(humanoid)
    pose[:2], pose[3:7] = [5, 6], rotations.about(2, 1.0)
    scene.clip.time[:] = scene.library.durations[0] - 0.01
    puppet(scene, pose)()
    reference = scene.reference.qpos
    assert_allclose(reference[:, :2], [[5, 6]] * 4)
    assert_allclose(rotations.heading(reference[:, 3:7]), 1.0)


def test_a_turned_root_fails_only_if_asked(humanoid):
    pose = standing(humanoid)
    pose[3:7] = rotations.about(2, 2.0)
    for flag in (False, True):
        step = puppet(make_scene(f"--scene imitate --enable_root_rot_fail {flag}"), pose)
        assert step()[2].tolist() == [flag] * 4


def test_the_joint_term_takes_its_share_of_the_reward(humanoid, walk, tmp_path):
    still = replace(walk, times=np.array([0, 1.0]), qpos=np.tile(standing(humanoid), (2, 1)))
    keys = f"--scene imitate {clip_file(still, humanoid, tmp_path)} --joint_reward_share"
    bent = standing(humanoid)
    bent[humanoid.model.joint("right_elbow").qposadr] = np.pi / 3
    plain, mixed = (puppet(make_scene(f"{keys} {share}"), bent)()[1] for share in (0, 0.25))
    # Of the 15 joints only the wrist moves, by the forearm's length.
    assert_allclose(mixed, 0.75 * plain + 0.25 * np.exp(-20 * 0.259 / 15))


@pytest.mark.parametrize("scene", ["imitate", "imitate_amp"])
def test_a_pose_far_from_the_clip_fails_in_training_only(humanoid, scene):
    upside_down = np.r_[0, 0, 2, rotations.about(1, np.pi), humanoid.model.qpos0[7:]]
    keys = f"--scene {scene} --pose_fail_dist 0.25"
    assert puppet(make_scene(keys), upside_down)()[2].all()
    assert not puppet(make_scene(keys))()[2].any()
    assert not puppet(make_scene(keys, evaluation=EvalSettings()), upside_down)()[2].any()
    assert not puppet(make_scene(f"--scene {scene}"), upside_down)()[2].any()


def test_every_clip_of_a_dataset_is_near_itself():
    keys = "--motion_file args/datasets/locomotion.json --pose_fail_dist 0.03"
    scene = make_scene(f"--scene imitate_amp {keys}", count=64)
    assert len(set(scene.start_clip)) > 1 and not any(outcomes_of(scene)[0])


def test_the_distance_to_a_set_of_poses_is_the_least_over_poses_and_turns():
    poses, others = np.random.default_rng(0).normal(size=(2, 5, 7, 3))
    angles = np.linspace(-np.pi, np.pi, 1000)
    turned = np.concatenate([rotations.turn(poses, np.full(5, angle)) for angle in angles])
    squares = np.sum((others[:, None] - turned) ** 2, axis=3).mean(axis=2)
    assert_allclose(PoseSet(poses).distance(others), np.sqrt(squares.min(axis=1)), rtol=1e-4)


def test_the_end_of_a_clip_is_a_success_and_a_fall_a_failure(humanoid, walk, tmp_path):
    scene = make_scene(
        f"--scene imitate {clip_file(replace(walk, loop=False), humanoid, tmp_path)}"
    )
    scene.clip.time[:] = [0, 0, 0, walk.duration - 0.01]
    *_, terminated, _, info = puppet(scene, standing(humanoid))()
    assert terminated.tolist() == info["success"].tolist() == [False, False, False, True]
    lying = np.r_[0, 0, 0.08, rotations.about(1, np.pi / 2), humanoid.model.qpos0[7:]]
    _, reward, terminated, _, info = puppet(scene, lying)()
    assert terminated.all() and not info["success"].any() and not reward.any()


@pytest.mark.parametrize(("joints", "size"), [("velocities", 105), ("positions", 105 - 28 + 42)])
@pytest.mark.parametrize("local", [False, True])
def test_on_the_clip_the_agents_features_are_the_experts(local, joints, size):
    keys = f"--enable_amp_obs_local_root {local} --amp_obs_joints {joints}"
    scene = make_scene(f"--scene imitate_amp {keys}")
    for _ in range(5):  # leave something behind for the reset to clear
        scene.step(scene.action_space.sample())
    scene.reset(seed=7)
    expert = scene.expert_features(np.random.default_rng(7), 4)
    features = puppet(scene)()[-1]["features"]
    assert features.shape == (4, 2 * size)
    assert_allclose(features[:, :size], expert[:, :size], atol=1e-6)
    assert_allclose(features, expert, atol=2e-3)


def test_a_pair_spans_the_gap_across_starts_and_the_seam_of_a_turn(humanoid, tmp_path):
    times = np.linspace(0, 0.5, 16)
    qpos = place(np.tile(standing(humanoid), (16, 1)), np.zeros(3), 1.5 * times)
    pirouette = clip_file(Clip("turn", times, qpos, True, carry_heading=True), humanoid, tmp_path)
    scene = make_scene(f"--scene imitate_amp --amp_obs_gap 8 {pirouette}")
    assert (scene.start_time < 7 * scene.dt).any()
    step = puppet(scene)
    pairs = [scene.expert_features(np.random.default_rng(7), 64)]
    pairs += [step()[-1]["features"] for _ in range(20)]
    before, after = (f[:, 1] + 1j * f[:, 2] for f in np.hsplit(np.concatenate(pairs), 2))
    assert_allclose(np.angle(after / before), 1.5 * 8 / 30, atol=1e-4)


@pytest.mark.parametrize(("joints", "size"), [("velocities", 105), ("positions", 119)])
def test_the_heading_frame_hides_which_way_the_character_faces(joints, size):
    keys = f"--scene heading_amp --amp_obs_joints {joints} --enable_amp_obs_local_root"
    keys += " --enable_rand_rot_reset"
    results = []
    for flag in (False, True):
        scene = make_scene(f"{keys} {flag}")
        observation, *_, info = scene.step(np.zeros(scene.action_space.shape))
        results.append((scene.heading, observation["observation"], info["features"][:, :size]))
    assert np.ptp(results[1][0]) > 1 > np.ptp(results[0][0])
    assert_allclose(results[0][2], results[1][2], atol=1e-5)
    assert_allclose(results[0][1][:, :7], results[1][1][:, :7], atol=0.02)


def test_a_clip_under_the_floor_is_lifted_and_does_not_launch(humanoid, walk, tmp_path):
    sunk = replace(walk, qpos=walk.qpos - 0.1 * (np.arange(humanoid.model.nq) == 2))
    scene = make_scene(f"--scene imitate {clip_file(sunk, humanoid, tmp_path)}", count=16)
    assert_allclose(
        forward_kinematics(humanoid, scene.entity.state.qpos).clearance.min(1), 0, atol=1e-6
    )
    scene.step(np.zeros(scene.action_space.shape))
    assert scene.entity.state.com_vel[:, 2].max() < 0.6


def test_fall_bodies_follow_the_clip_and_a_clash_is_reported(humanoid, walk, tmp_path):
    def factory(*words):
        return load_factory(parse_options(["--scene", "imitate", *words]))

    def allowed(factory):
        return set(
            np.array(humanoid.bodies)[
                ~fall_bodies(factory.config, factory.spec.entities.main.library)
            ]
        )

    assert allowed(factory()) == {"left_ankle", "right_ankle"}
    assert factory().warnings() == []
    tumbling = walk.qpos.copy()
    tumbling[:, 2], tumbling[:, 3:7] = (
        0.1,
        rotations.about(1, np.linspace(0, 2 * np.pi, len(tumbling))),
    )
    write_clip(replace(walk, qpos=tumbling), humanoid, path := tmp_path / "roll.txt")
    assert "neck" in allowed(factory("--motion_file", str(path)))
    warnings = factory(
        "--motion_file", str(path), "--fall_contact_bodies", "2", "right_hip"
    ).warnings()
    assert "would count as a fall: it puts neck on the floor" in warnings[-1]


def test_time_limits_anneal_by_the_fourth_power():
    keys = {"time_lim_max": 0.5, "time_end_lim_min": 16.5, "time_end_lim_max": 16.5}
    config, rng = SceneConfig(**keys, anneal_samples=1000), np.random.default_rng(0)
    assert [draw_time_limits(config, at, rng, 1)[0] for at in (0, 500, 5000)] == [0.5, 1.5, 16.5]
    config = SceneConfig(timer_type="exp", time_lim_min=1, time_lim_max=99, time_lim_exp=3)
    assert draw_time_limits(config, 0, rng, 9999).mean() == pytest.approx(4, abs=0.1)


def test_absolute_actions_are_targets_in_deepmimics_units(humanoid):
    scene = make_scene("--scene imitate", mode="absolute")
    knee, hip = (humanoid.model.joint(f"right_{name}") for name in ("knee", "hip"))
    offset, scale, _ = scene.action_scaling()
    assert (offset[knee.dofadr - 6], scale[knee.dofadr - 6], scale[0]) == (-1.57, 6.28, np.pi)
    actions = np.zeros((4, 28))
    actions[:, knee.dofadr - 6], actions[:, hip.dofadr - 5] = -0.7, 0.4
    scene.step(actions)
    assert scene.sim.batch.ctrl[0, knee.qposadr - 7] == pytest.approx(-0.7)
    assert_allclose(scene.sim.batch.ctrl[0, hip.qposadr[0] - 7 :][:4], rotations.about(1, 0.4))
