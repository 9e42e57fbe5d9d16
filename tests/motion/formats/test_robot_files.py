"""A robot's clip reads as the same poses in whatever form it was saved, or is refused."""

import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from handspring import InputError
from handspring.motion import rotations
from handspring.motion.clips.clip import place
from handspring.motion.formats.robot_clips import beyondmimic_arrays
from handspring.motion.loading import load_character, load_clips
from tests.toy_robots import as_csv_rows

XYZW, WXYZ = ["x", "y", "z", "qx", "qy", "qz", "qw"], ["x", "y", "z", "qw", "qx", "qy", "qz"]


@pytest.fixture(scope="module")
def biped(robots):
    return load_character("biped.xml", [robots])


@pytest.fixture(scope="module")
def steps(robots, biped):
    return load_clips("walk.csv", biped, [robots], fps=60)[0]


@pytest.fixture(scope="module")
def read(biped, tmp_path_factory):
    """Saves rows as CSV, arrays as .npz or bytes as a pickle, and reads the clip back."""
    folder = tmp_path_factory.mktemp("forms")

    def read(content, headings=(), fps=60):
        if isinstance(content, dict):
            np.savez(path := folder / "a.npz", **content)
        elif isinstance(content, bytes):
            (path := folder / "a.pkl").write_bytes(content)
        else:
            path = folder / "a.csv"
            np.savetxt(path, content, "%.9f", ",", header=",".join(headings), comments="")
        return load_clips(str(path), biped, [folder], fps=fps)[0]

    return read


def same(clip, qpos):
    assert_allclose(clip.qpos, qpos, atol=1e-5)


@given(st.randoms(use_true_random=False))
def test_headings_give_the_order_of_every_column(read, biped, steps, random):
    order = random.sample(range(36), 36)
    same(read(steps.qpos[:3, order], np.array(WXYZ + biped.joints)[order]), steps.qpos[:3])


@pytest.mark.parametrize(
    ("root", "spell"),
    [
        ("root_pos_x root_pos_y root_pos_z root_rot_w root_rot_x root_rot_y root_rot_z", str.upper),
        ("px py pz quatW quatX quatY quatZ", lambda name: name.removesuffix("_joint")),
        ("base.x base.y base.z w x y z", lambda name: f"dof_pos/{name} (rad)"),
        ("pos_0 pos_1 pos_2 rot_0 rot_1 rot_2 rot_3", lambda name: f"{name}_dof"),
    ],
)
def test_headings_may_be_spelled_in_many_ways(root, spell, read, biped, steps):
    rows = np.c_[steps.qpos[:, :7], steps.qpos[:, :6:-1]]
    same(read(rows, [*root.split(), *map(spell, biped.joints[::-1])]), steps.qpos)


def test_headings_that_only_count_leave_the_models_order(read, steps):
    rows = as_csv_rows(steps.qpos)
    same(read(rows, XYZW + [f"dof_{n}" for n in range(29)]), steps.qpos)
    same(read(rows, list(map(str, range(36)))), steps.qpos)


def test_a_table_may_state_its_times_and_units_and_hold_more(read, biped, steps):
    count, qpos = len(steps.times), steps.qpos
    rows = np.c_[range(count), 2000 * steps.times + 50, 100 * qpos[:, :3], qpos[:, 3:], qpos[:, 9]]
    root = ["x (cm)", "y (cm)", "z (cm)", *WXYZ[3:]]
    clip = read(rows, ["Frame", "time_ms", *root, *biped.joints, "left_knee_vel"], fps=None)
    same(clip, qpos)
    assert_allclose(clip.times, 2 * steps.times, atol=1e-6)


def test_names_that_do_not_fit_the_model_are_refused(read, biped, steps):
    qpos, joints = steps.qpos, biped.joints
    for names, rows, cause in [
        (["left_hop_pitch", *joints[1:]], qpos, "does not name the joint left_hip_pitch"),
        ([*joints, "tail"], np.c_[qpos, qpos[:, 7]], "moves tail"),
        ([*joints, joints[0]], np.c_[qpos, qpos[:, 7]], "twice"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(rows, WXYZ + names)
        with pytest.raises(InputError, match=cause):
            read({"qpos": rows, "joint_names": names})


@pytest.mark.parametrize("kind", [str, bytes, object])
@pytest.mark.parametrize("root", [[], ["floating_base_joint"]])
def test_an_archives_joint_names_give_their_order(kind, root, read, biped, steps):
    names = np.array(root + biped.joints[::-1], dtype=kind)
    qpos = np.c_[steps.qpos[:, :7], steps.qpos[:, :6:-1]]
    same(read({"qpos": qpos, "joint_names": names}), steps.qpos)
    arrays = beyondmimic_arrays(steps, biped, 60)
    same(read(arrays | {"joint_pos": qpos[:, 7:], "joint_names": names}), steps.qpos)


def test_names_order_ball_joints_too(humanoid, walk, tmp_path):
    parts = np.split(walk.qpos, humanoid.model.jnt_qposadr[1:], axis=1)
    qpos = np.hstack([parts[0], *parts[:0:-1]])
    np.savez(tmp_path / "a.npz", qpos=qpos, fps=60, joint_names=humanoid.joints[::-1])
    same(load_clips("a.npz", humanoid, [tmp_path])[0], walk.qpos)


def turned(qpos, degrees):
    return place(qpos, np.zeros(3), np.full(len(qpos), np.radians(degrees)))


@pytest.mark.parametrize("heading", [0, 45, 90, 135, 160, 175, 180, 190, 215, 270])
def test_the_quaternions_order_is_the_one_that_stands_the_robot_up(heading, read, biped, steps):
    qpos = turned(steps.qpos, heading)
    same(read(qpos), qpos)
    same(read(as_csv_rows(qpos)), qpos)
    arrays = beyondmimic_arrays(replace(steps, qpos=qpos), biped, 60)
    same(read(arrays), qpos)
    same(read(arrays | {"body_quat_w": np.roll(arrays["body_quat_w"], -1, axis=-1)}), qpos)


def test_a_clip_that_hovers_keeps_its_order(read, steps):
    qpos = steps.qpos + 0.2 * np.eye(36)[2]
    same(read(as_csv_rows(qpos)), qpos)


def test_a_robot_that_lies_on_the_floor_is_left_lying(read, biped):
    qpos = np.tile(biped.model.qpos0, (3, 1))
    qpos[:, 2], qpos[:, 3:7] = 0.1, rotations.about(1, -np.pi / 2)
    same(read(as_csv_rows(qpos)), qpos)
    same(read({"qpos": qpos}), qpos)


def test_an_order_that_cannot_be_told_is_asked_for(read, biped):
    qpos = np.tile(biped.model.qpos0, (3, 1))
    qpos[:, 2], qpos[:, 3:7] = 2, rotations.about(1, np.pi / 2)
    with pytest.raises(InputError, match="x, y, z, w or w, x, y, z"):
        read(qpos)
    same(read(qpos, WXYZ + biped.joints), qpos)


def test_degrees_are_converted_and_named(read, steps, caplog):
    caplog.set_level("INFO", "handspring")
    qpos = np.c_[steps.qpos[:, :7], np.degrees(steps.qpos[:, 7:])]
    same(read(as_csv_rows(qpos)), steps.qpos)
    same(read({"qpos": qpos}), steps.qpos)
    assert caplog.text.count("read as degrees") == 2
    glitch = steps.qpos.copy()
    glitch[5, 7:] = 10
    same(read(as_csv_rows(glitch)), glitch)


def test_the_root_may_be_in_joint_pos_and_the_world_among_the_bodies(read, biped, steps):
    arrays = beyondmimic_arrays(steps, biped, 60)
    arrays["body_pos_w"] = np.insert(arrays["body_pos_w"], 0, 0, axis=1)
    arrays["body_quat_w"] = np.insert(arrays["body_quat_w"], 0, [1, 0, 0, 0], axis=1)
    same(read(arrays), steps.qpos)
    same(read(arrays | {"joint_pos": steps.qpos, "joint_names": biped.joints}), steps.qpos)
    same(read({"joint_pos": steps.qpos}), steps.qpos)


def test_unnamed_angles_that_do_not_fit_their_bodies_are_refused(read, biped, steps):
    arrays = beyondmimic_arrays(steps, biped, 60)
    with pytest.raises(InputError, match="add joint_names"):
        read(arrays | {"joint_pos": np.roll(arrays["joint_pos"], 2, axis=1)})


def gmr(qpos):
    rows = as_csv_rows(qpos)
    arrays = {"root_pos": rows[:, :3], "root_rot": rows[:, 3:7], "dof_pos": rows[:, 7:]}
    return arrays | {"fps": np.float64(30), "local_body_pos": None, "link_body_list": ["base"]}


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_gmrs_pickle_is_read(protocol, read, biped, steps):
    held = gmr(steps.qpos)
    as_lists = {key: np.asarray(value).tolist() for key, value in held.items()}
    named = held | {"dof_pos": held["dof_pos"][:, ::-1], "dof_names": biped.joints[::-1]}
    for content in (held, as_lists, named):
        same(clip := read(pickle.dumps(content, protocol)), steps.qpos)
        assert clip.times[30] == 1


def test_a_pickle_runs_nothing_that_it_names(read, steps, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match="mkdir"):
        read(pickle.dumps(gmr(steps.qpos) | {"notes": Maker()}))
    with pytest.raises(InputError, match="joint_names"):
        read({"qpos": steps.qpos, "joint_names": np.array([Maker()])})
    assert not (tmp_path / "made").exists()


@given(st.data())
def test_a_damaged_pickle_is_read_or_refused(read, steps, data):
    damaged = bytearray(pickle.dumps(gmr(steps.qpos[:2])))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        assert np.isfinite(read(bytes(damaged)).qpos).all()
    except InputError as error:
        assert "a.pkl" in str(error)


def test_a_folder_passes_over_an_index_but_asks_for_a_tables_rate(robots, biped, steps, tmp_path):
    (tmp_path / "index.csv").write_text("file,seconds,frames\nb.npz,1.05,64")
    np.savez(tmp_path / "b.npz", qpos=steps.qpos, fps=60)
    clips = load_clips(str(tmp_path), biped, [Path()], skipped=(skipped := []))
    assert [clip.name for clip in clips] == ["b.npz"] and not skipped
    (tmp_path / "a.csv").write_bytes((robots / "walk.csv").read_bytes())
    with pytest.raises(InputError, match=r"a\.csv.*--motion_fps"):
        load_clips(str(tmp_path), biped, [Path()])
    slow, usual = load_clips(str(tmp_path), biped, [Path()], fps=30)
    assert slow.duration == pytest.approx(2 * usual.duration)
