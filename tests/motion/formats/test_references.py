"""`motion import` writes what other trainers' loaders read, and moves clips between robots."""

import pickle

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from handspring import import_clip
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.loading import load_character, load_clips
from handspring.motion.measures.check import check_clip
from tests import toy_robots
from tests.support import refusal


@pytest.fixture(scope="module")
def biped(robots):
    return load_character("biped.xml", [robots])


@pytest.fixture
def written(robots, tmp_path):
    def write(name, **options):
        own = {"character_files": robots / "biped.xml", "motion_fps": 60, "end": 0.71, "facing": 40}
        return import_clip(robots / "walk.csv", output=tmp_path / name, **own | options)

    return write


@pytest.mark.parametrize(
    ("name", "trainer"),
    [
        ("a.csv", None),
        ("a.pkl", None),
        ("a.npz", None),
        ("a.npz", "mjlab"),
        ("a.npz", "beyondmimic"),
    ],
)
def test_what_is_written_reads_back(written, biped, tmp_path, name, trainer):
    clip = written(name, trainer=trainer)
    (again,) = load_clips(name, biped, [tmp_path], fps=60)
    assert_allclose(again.qpos, clip.qpos, atol=1e-6)
    assert again.duration == pytest.approx(0.71, abs=0.011)


def test_a_table_is_bare_numbers_with_w_last(written, tmp_path):
    clip = written("a.csv")
    rows = np.loadtxt(tmp_path / "a.csv", delimiter=",")
    assert_allclose(rows, toy_robots.as_csv_rows(clip.qpos), atol=1e-6)


def test_a_pickle_has_gmrs_keys_and_names_no_module_of_numpy_2(written, biped, tmp_path):
    clip, data = written("a.pkl", fps=30), (tmp_path / "a.pkl").read_bytes()
    held = pickle.loads(data)
    assert held["fps"] == 30 and held["link_body_list"] == biped.bodies and b"_core" not in data
    assert_allclose(np.c_[held["root_pos"], held["root_rot"][:, [3, 0, 1, 2]]], clip.qpos[:, :7])
    state = mujoco.MjData(biped.model)
    state.qpos[:] = [0, 0, 0, 1, 0, 0, 0, *held["dof_pos"][5]]
    mujoco.mj_kinematics(biped.model, state)
    assert_allclose(held["local_body_pos"][5], state.xpos[1:], atol=1e-6)


@pytest.mark.parametrize("trainer", ["mjlab", "beyondmimic"])
def test_a_trainers_arrays_are_the_models_state(written, biped, tmp_path, trainer):
    written("a.npz", trainer=trainer)
    held, model, frame = dict(np.load(tmp_path / "a.npz")), biped.model, 12
    joints, bodies = held["joint_names"].tolist(), held["body_names"].tolist()
    assert held["fps"] == pytest.approx(50)
    if trainer == "mjlab":
        assert (joints, bodies) == (biped.joints, biped.bodies)
    else:
        assert joints[:4] == [
            f"{name}_joint"
            for name in ("left_hip_pitch", "right_hip_pitch", "waist_yaw", "left_hip_roll")
        ]
        assert bodies[1:] == [model.body(model.joint(name).bodyid[0]).name for name in joints]
    state, order = mujoco.MjData(model), [joints.index(name) for name in biped.joints]
    places, centres = [], []
    for row in (frame - 1, frame + 1, frame):
        root = held["body_pos_w"][row, 0], held["body_quat_w"][row, 0]
        state.qpos[:] = np.concatenate([*root, held["joint_pos"][row, order]])
        mujoco.mj_kinematics(model, state)
        places.append([state.body(name).xpos.copy() for name in bodies])
        centres.append([state.body(name).xipos.copy() for name in bodies])
    assert_allclose(held["body_pos_w"][frame], places[2], atol=1e-5)
    before, after, _ = np.array(places if trainer == "mjlab" else centres)
    assert_allclose(held["body_lin_vel_w"][frame], (after - before) * 25, atol=0.01)
    steps = held["joint_pos"][frame + 1] - held["joint_pos"][frame - 1]
    assert_allclose(held["joint_vel"][frame], steps * 25, atol=1e-4)


def test_a_robots_files_are_refused_for_the_humanoid(tmp_path, capsys):
    start = "motion", "import", "builtin:walk", "-o"
    assert "hinge joints" in refusal(capsys, *start, tmp_path / "a.csv")
    assert "hinge joints" in refusal(capsys, *start, tmp_path / "a.npz", "--trainer", "mjlab")
    assert "is for a .npz" in refusal(capsys, *start, tmp_path / "a.pkl", "--trainer", "mjlab")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("shape", [{}, {"size": 1.4, "ankle_roll": False, "arms_out": True}])
def test_one_robots_clip_moves_to_another(robots, biped, tmp_path, shape):
    (tmp_path / "other.xml").write_text(toy_robots.biped(**shape))
    other = load_character("other.xml", [tmp_path])
    (own,) = load_clips("walk.csv", biped, [robots], fps=60)
    own.qpos[:, 7 + biped.joints.index("left_wrist_roll_joint")] = 0.6
    models = {"source_character": robots / "biped.xml", "character_files": tmp_path / "other.xml"}
    clip = import_clip(own, **models)
    assert check_clip(clip, other) == []
    assert np.abs(forward_kinematics(other, clip.qpos).clearance.min(axis=1)).max() < 0.006
    assert clip.qpos[-1, 0] == pytest.approx(shape.get("size", 1) * own.qpos[-1, 0], rel=0.03)
    for name in ("left_wrist_roll_joint", "left_knee_joint", "right_elbow_joint"):
        angles = (c.qpos[:, 7 + r.joints.index(name)] for c, r in ((clip, other), (own, biped)))
        assert np.abs(np.subtract(*angles)).mean() < (0.12 if shape else 0.04), name


@pytest.mark.slow
def test_four_legs_move_only_to_four(robots, tmp_path, capsys):
    dog = load_character(str(model := robots / "quadruped.xml"), [robots])
    (own,) = load_clips("trot.txt", dog, [robots], fps=60)
    clip = import_clip(own, source_character=model, character_files=model)
    assert clip.loop and np.abs(clip.qpos[:, 7:] - own.qpos[:, 7:]).mean() < 0.05
    words = "builtin:walk", "--source_character", "builtin:humanoid", "--character_files", model
    assert "2 legs were found" in refusal(capsys, "motion", "import", *words)
