"""Retargeting, on rigs made from the built-in clips and on other people's files."""

import itertools
import json
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handspring.base.errors import InputError
from handspring.cli import main
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips import editing
from handspring.motion.formats import read_motion
from handspring.motion.loading import load_character, load_clips
from handspring.motion.measures.check import check_clip
from handspring.motion.retarget.geometry import arc, envelope, unit
from handspring.motion.retarget.importer import import_capture
from handspring.motion.retarget.options import ImportOptions
from handspring.motion.retarget.rig_file import write_skeleton
from handspring.motion.retarget.rigs.rig import analyse_rig
from tests.bvh_rigs import (
    NAMINGS,
    ORDERS,
    SEGMENTS,
    Style,
    bone_name,
    crab,
    joint_tracks,
    limb_errors,
    make_bvh,
    sample,
    sole_corners,
    worst_slide,
)
from tests.support import refusal

pytestmark = pytest.mark.filterwarnings("ignore:Gimbal lock")

PLAIN = Style()
STYLES = st.builds(
    Style,
    naming=st.sampled_from(["numbers", "mixamo"]),
    orders=st.permutations(ORDERS).map(tuple),
    rest=st.sampled_from(["t_pose", "a_pose", "along_x"]),
    unit=st.sampled_from([0.01, 0.0254, 1.0]),
    up=st.sampled_from(["y", "z", "-y"]),
    facing=st.floats(-3, 3),
    fps=st.sampled_from([30, 24, 100]),
    extras=st.booleans(),
    dummy_root=st.booleans(),
    six_channels=st.booleans(),
    t_pose_first=st.booleans(),
    right_first=st.booleans(),
)
VECTORS = st.tuples(*[st.integers(-3, 3)] * 3).filter(any).map(np.array)


@pytest.fixture(scope="module")
def save(humanoid, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bvh")

    def save(qpos, style=PLAIN):
        (folder / "rig.bvh").write_text(make_bvh(qpos, humanoid, style))
        return folder / "rig.bvh"

    return save


@pytest.fixture(scope="module")
def steps(walk, humanoid):
    return sample(walk, humanoid)


def import_bvh(*arguments):
    return import_capture(*arguments).clip


def poses(clip, humanoid, like, fps=30):
    return clip.poses(humanoid, np.arange(len(like)) / fps)


def errors(source, result, humanoid):
    return limb_errors(joint_tracks(source, humanoid), joint_tracks(result, humanoid))


def assert_planted(clip, humanoid):
    assert worst_slide(clip.qpos, humanoid) < 0.03
    lowest = forward_kinematics(humanoid, clip.qpos).clearance.min(axis=1)
    assert lowest.min() > -0.01 and np.quantile(lowest, 0.5) < 0.005


@given(VECTORS, VECTORS)
def test_arc_turns_one_direction_onto_another(start, end):
    for goal in (end, -start):
        np.testing.assert_allclose(
            rotations.rotate(arc(start, goal), unit(start)), unit(goal), atol=1e-7
        )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=40).map(np.array), st.floats(0.1, 9))
def test_an_envelope_covers_its_values(values, frames):
    curve = envelope(values, frames)
    assert (curve > values - 1e-9).all() and curve.max() < values.max() + 1e-9


@pytest.mark.slow
@settings(max_examples=30)
@given(style=STYLES)
def test_any_rig_gives_back_the_motion(style, walk, humanoid, save):
    source = sample(walk, humanoid, 1.0, style.fps)
    clip, report, _ = import_capture(save(source, style), humanoid)
    result = poses(clip, humanoid, source, style.fps)
    assert clip.duration == pytest.approx(1.0, abs=1e-5)
    assert errors(source, result, humanoid).mean() < 3
    # Every body, so the feet, the head and each limb's twist count too.
    quats = [forward_kinematics(humanoid, qpos).body_quat for qpos in (source, result)]
    assert np.degrees(rotations.length(rotations.difference(*quats)).mean(axis=0).max()) < 8
    np.testing.assert_allclose(result[:, :3], source[:, :3] - source[0, :3] * [1, 1, 0], atol=0.05)
    assert_planted(clip, humanoid)
    assert report["up axis"] == style.up
    assert report["units"].startswith({0.01: "cm;", 0.0254: "inch;", 1.0: "m;"}[style.unit])
    assert report["first frame"] == ("dropped" if style.t_pose_first else "kept")


@pytest.mark.parametrize("naming", [*NAMINGS, "numbers"])
def test_bones_are_found(naming, steps, save):
    style = Style(naming, extras=True, right_first=True)
    rig = analyse_rig(read_motion(save(steps[:12], style)), 0.83, ImportOptions())
    assert rig.report["bones"].startswith("by shape:" if naming == "numbers" else "by name:")
    for joint in {*np.ravel(SEGMENTS)}:
        assert rig.motion.names[rig.bones[joint]] == bone_name(style, joint)


def test_swapped_names_do_not_bend_the_knees_backward(steps, humanoid, save):
    path = save(steps)
    text = path.read_text()
    path.write_text(text.replace("Left", "@").replace("Right", "Left").replace("@", "Right"))
    clip, report, _ = import_capture(path, humanoid)
    assert "sides swapped" in report["bones"]
    assert errors(steps, poses(clip, humanoid, steps), humanoid).mean() < 3


def test_a_mapping_file_supplies_what_is_missing(steps, humanoid, save, tmp_path):
    path, bone_map = save(steps), tmp_path / "bones.json"
    # A prop in one hand spoils the symmetry, and an odd name the search by name.
    prop = "JOINT sword\n{\nOFFSET 90 0 0\nEnd Site\n{\nOFFSET 90 0 0\n}\n}\nJOINT main"
    path.write_text(path.read_text().replace("JOINT rig:LeftHand", prop))
    with pytest.raises(InputError, match=r"no bone for left_shoulder, left_elbow, left_wrist\."):
        import_bvh(path, humanoid)

    def load(**changes):
        arm = {
            "left_shoulder": "rig:LeftArm",
            "left_elbow": "rig:LeftForeArm",
            "left_wrist": "main",
        }
        bone_map.write_text(json.dumps(arm | changes))
        return import_bvh(path, humanoid, ImportOptions(bone_map=bone_map))

    assert errors(steps, poses(load(), humanoid, steps), humanoid).mean() < 3
    with pytest.raises(InputError, match="Did you mean left_knee"):
        load(left_nee="main")
    with pytest.raises(InputError, match=r"no bones called mian\. Did you mean main"):
        load(left_wrist="mian")
    with pytest.raises(InputError, match=r"left_wrist \(head\) does not hang from left_elbow"):
        load(left_wrist="head")


def test_other_characters_are_refused(steps, save):
    with pytest.raises(InputError, match=r"no two or four legs .* no ball joint chest"):
        import_bvh(save(steps), crab())


@pytest.mark.parametrize("fault", ["skating", "in place", "sloping", "noisy"])
def test_feet_are_planted_whatever_the_root_did(fault, steps, humanoid, save):
    source = steps.copy()
    if fault == "noisy":
        source[:, :3] += np.random.default_rng(0).normal(0, 0.003, (len(steps), 3))
    elif fault == "sloping":
        source[:, 2] += 0.3 - 0.03 * source[:, 0]
    else:
        source[:, 0] *= 1.25 if fault == "skating" else 0
    clip = import_bvh(save(source), humanoid)
    assert_planted(clip, humanoid)
    assert clip.qpos[-1, 0] == pytest.approx(steps[-1, 0], rel=0.05)


def standing(humanoid, frames, **turns):
    """The rest pose on the floor, with the given rotations of ball joints on both sides."""
    qpos = np.tile(humanoid.model.qpos0, (frames, 1))
    for (joint, quat), side in itertools.product(turns.items(), ("left", "right")):
        qpos[:, humanoid.model.joint(f"{side}_{joint}").qposadr[0] + np.arange(4)] = quat
    qpos[:, 2] -= forward_kinematics(humanoid, qpos).clearance.min(axis=1)
    return qpos


def sole_tilts(clip, humanoid):
    ankles = [humanoid.bodies.index(f"{side}_ankle") for side in ("left", "right")]
    quats = forward_kinematics(humanoid, clip.qpos).body_quat[:, ankles]
    return np.degrees(np.arccos(np.minimum(rotations.to_matrix(quats)[..., 2, 2], 1)))


@pytest.mark.parametrize("raised", [10, 22, 35])
def test_flat_feet_stay_flat_however_the_foot_bone_rests(raised, humanoid, save):
    clip = import_bvh(save(standing(humanoid, 12), Style(rest_toes_up=raised)), humanoid)
    assert sole_tilts(clip, humanoid).max() < 3


def test_a_performer_on_tiptoe_stays_there(humanoid, save):
    clip = import_bvh(save(standing(humanoid, 12, ankle=rotations.about(1, 0.6))), humanoid)
    assert sole_tilts(clip, humanoid).min() == pytest.approx(np.degrees(0.6), abs=3)


def test_a_planted_foot_is_taken_off_its_side_edge(humanoid, save):
    roll = rotations.about(0, np.r_[np.zeros(20), np.linspace(0, 0.35, 10), np.full(10, 0.35)])
    clip = import_bvh(save(standing(humanoid, 40, ankle=roll)), humanoid)
    assert sole_tilts(clip, humanoid).max() < 3


def test_feet_that_slip_at_every_hop_do_not_carry_the_root_away(humanoid, save):
    phase = np.arange(240) / 30 % 0.8 / 0.8
    # The legs sweep back while they are down, and swing forward again in the air.
    swing = np.interp(phase, [0, 0.6, 1], [-0.07, 0.07, -0.07])
    source = standing(
        humanoid, 240, hip=rotations.about(1, swing), ankle=rotations.about(1, -swing)
    )
    source[:, 2] += 0.12 * np.sin(np.pi * np.maximum(phase - 0.6, 0) / 0.4)
    clip = import_bvh(save(source), humanoid)
    assert rotations.length(clip.qpos[:, :2]).max() < 0.12
    assert worst_slide(clip.qpos, humanoid) < 0.03


def test_a_walk_whose_feet_slip_a_little_keeps_the_files_path(walk, humanoid, save):
    source = sample(walk, humanoid, 6)
    source[:, 0] *= 1.06
    clip = import_bvh(save(source), humanoid)
    path = poses(clip, humanoid, source)[:, 0]
    np.testing.assert_allclose(path, source[:, 0] - source[0, 0], atol=0.05)
    assert_planted(clip, humanoid)


def test_an_empty_row_after_the_t_pose_is_dropped_too(steps, humanoid, save):
    path = save(steps, Style(t_pose_first=True))
    lines = path.read_text().splitlines()
    lines.insert(-len(steps), "0 " * len(lines[-1].split()))
    path.write_text("\n".join(lines))
    clip = import_bvh(path, humanoid)
    assert clip.duration == pytest.approx(1.5, abs=1e-5) and check_clip(clip, humanoid) == []


def test_a_slow_import_shows_its_progress(steps, humanoid, save, monkeypatch, capsys, caplog):
    monkeypatch.setattr("handspring.base.progress._SECONDS_BEFORE_SHOWING", 0)
    caplog.set_level("INFO", "handspring")
    import_bvh(save(steps), humanoid)
    shown = capsys.readouterr().err
    assert "Reading rig.bvh" in shown and "Retargeting rig.bvh" in shown


def test_a_run_keeps_its_flight(humanoid, save):
    source = sample(load_clips("builtin:run", humanoid, [])[0], humanoid)
    result = poses(import_bvh(save(source), humanoid), humanoid, source)
    flight = [
        np.mean(sole_corners(q, humanoid)[..., 2].min((0, 2)) > 0.01) for q in (source, result)
    ]
    assert flight[0] > 0.2 and flight[1] == pytest.approx(flight[0], abs=0.1)
    np.testing.assert_allclose(result[:, 2], source[:, 2], atol=0.03)


@pytest.mark.parametrize("up", ["y", "z"])
def test_a_body_that_lies_down_is_not_stood_up(up, humanoid, save):
    source = np.tile(humanoid.model.qpos0, (30, 1))
    source[:, 1], source[:, 2] = np.linspace(0, 0.4, 30), 0.11
    source[:, 3:7] = rotations.multiply(rotations.about(2, np.pi / 2), rotations.about(1, 1.57))
    clip, report, _ = import_capture(save(source, Style(up=up)), humanoid)
    assert report["up axis"] == up and clip.qpos[:, 2].max() < 0.2


def test_a_flipped_bone_is_bridged(steps, humanoid, save):
    source, hip = steps.copy(), humanoid.model.joint("left_hip").qposadr[0] + np.arange(4)
    source[20, hip] = rotations.multiply(source[20, hip], rotations.about(2, 2.5))
    clip, report, _ = import_capture(save(source), humanoid)
    assert "in 1 of" in report["glitches"] and check_clip(clip, humanoid) == []


def test_arms_are_moved_out_of_the_thighs(humanoid, save):
    def overlap(qpos):
        data = mujoco.MjData(humanoid.model)
        data.qpos[:] = qpos
        mujoco.mj_forward(humanoid.model, data)
        geoms = [humanoid.model.geom(name).id for name in ("left_wrist", "left_hip")]
        return -mujoco.mj_geomDistance(humanoid.model, data, *geoms, 1.0, None)

    pose = humanoid.model.qpos0.copy()
    shoulder = humanoid.model.joint("left_shoulder").qposadr[0]
    pose[2], pose[shoulder : shoulder + 4] = 0.88, rotations.about(0, -0.08)
    clip = import_bvh(save(pose[None]), humanoid)
    assert overlap(pose) > 0.02 and overlap(clip.qpos[0]) < 0.005


@pytest.mark.parametrize("gait", ["walk", "jog_left"])
def test_a_loop_is_clean(gait, humanoid, save):
    stride = load_clips(f"builtin:{gait}", humanoid, [])[0]
    clip = import_bvh(save(sample(stride, humanoid, 2.5)), humanoid, ImportOptions(loop=True))
    assert clip.loop and clip.duration == pytest.approx(stride.duration, abs=0.02)
    assert clip.carry_heading == stride.carry_heading and check_clip(clip, humanoid) == []
    assert worst_slide(sample(clip, humanoid, 3, fps=60), humanoid) < 0.03


@pytest.mark.slow
def test_overrides(steps, humanoid, save):
    path = save(steps, Style(unit=0.01 / 1.1))

    def load(**options):
        return import_bvh(path, humanoid, ImportOptions(**options))

    plain = load()
    assert load(source_fps=60).duration == pytest.approx(0.75)
    assert (plain.source_fps, load(source_fps=60).source_fps) == pytest.approx((30, 60))
    assert load(first_frame="drop").duration == pytest.approx(1.5 - 1 / 30, abs=1e-5)
    assert len(load(fps=20).times) == 31
    assert rotations.heading(load(facing=90).qpos[0, 3:7]) == pytest.approx(np.pi / 2)
    assert load(units="cm").qpos[-1, 0] == pytest.approx(1.1 * plain.qpos[-1, 0], rel=0.04)
    assert rotations.to_matrix(load(up_axis="-y").qpos[0, 3:7])[2, 2] < -0.9
    assert np.abs(load(rest_pose="motion").qpos - plain.qpos).max() > 0.001
    np.testing.assert_allclose(
        load(mirror=True).qpos, editing.mirror(plain, humanoid).qpos, atol=1e-9
    )
    for options in ({"units": "m"}, {"fps": 0}, {"source_fps": 0}, {"facing": np.nan}):
        with pytest.raises(InputError, match=f"--{next(iter(options))}"):
            load(**options)
    with pytest.raises(InputError, match="not an upright pose"):
        import_bvh(save(steps, Style(rest="along_x")), humanoid, ImportOptions(rest_pose="offsets"))


def test_an_export_imports_again(walk, humanoid, tmp_path):
    write_skeleton(walk, humanoid, tmp_path / "walk.bvh")
    clip = import_bvh(tmp_path / "walk.bvh", humanoid)
    assert errors(walk.qpos, clip.poses(humanoid, walk.times), humanoid).mean() < 3


def test_the_commands(steps, humanoid, save, tmp_path, capsys):
    def run(*words):
        main(["motion", *map(str, words)])
        return capsys.readouterr().out

    source, output = save(steps), tmp_path / "clips" / "walk.txt"
    assert "up axis:     y" in run("import", source, "-o", output, "--start", 0.25, "--end", 1.25)
    assert load_clips(str(output), humanoid, [tmp_path])[0].duration == pytest.approx(1.0)
    assert "61 frames, 1.00 s\n  No problems found." in run("check", output)
    run("import", source, "-o", output, "--loop", "--mirror")
    assert "looping\n  No problems found." in run("check", output)
    (tmp_path / "link.txt").hardlink_to(source)
    (tmp_path / "folder.txt").mkdir()
    for name, cause in {"link.txt": "is an input", "folder.txt": "is a folder"}.items():
        assert cause in refusal(capsys, "motion", "import", source, "-o", tmp_path / name)


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        ("bandai_walk", 194 / 30),
        ("cmu_dance", 1094 / 120),
        ("cmu_walk", 522 / 120),
        ("mixamo", 68 / 30),
        ("sfu_walk", 269 / 120),
        ("z_up_mixed_orders", 74 / 30),
    ],
)
def test_outside_files(name, seconds, outside_data, humanoid):
    path = outside_data / "bvh" / f"{name}.bvh"
    clip = import_bvh(path, humanoid)
    rig = analyse_rig(read_motion(path), 1.0, ImportOptions())
    source = {joint: rig.poses.pos[:, bone] for joint, bone in rig.bones.items()}
    result = poses(clip, humanoid, rig.poses.pos, 1 / rig.frame_time)
    error, slide = (
        limb_errors(source, joint_tracks(result, humanoid)),
        worst_slide(clip.qpos, humanoid),
    )
    sink = -forward_kinematics(humanoid, clip.qpos).clearance.min()
    print(
        f"\n{name}: {clip.duration:.2f} s, limbs {error.mean():.1f} degrees (worst limb "
        f"{error.mean(axis=1).max():.1f}), slide {100 * slide:.1f} cm, sink {100 * sink:.1f} cm"
    )
    assert clip.duration == pytest.approx(seconds, abs=1e-3)
    assert error.mean(axis=1).max() < 10
    assert_planted(clip, humanoid)
    assert check_clip(clip, humanoid) == []
    if name != "mixamo":  # which was exported in place
        rig = analyse_rig(read_motion(path), 0.83, ImportOptions())
        hips = rig.poses.pos[:, [rig.bones["left_hip"], rig.bones["right_hip"]]].mean(axis=1)
        travels = [rotations.length(track[:, :2] - track[0, :2]) for track in (hips, result)]
        np.testing.assert_allclose(*travels, atol=0.1)

    nameless = replace(rig.motion, names=[f"b{bone}" for bone in range(len(rig.motion.names))])
    by_shape = analyse_rig(nameless, 1.0, ImportOptions())
    found = {joint: by_shape.poses.pos[:, bone] for joint, bone in by_shape.bones.items()}
    assert limb_errors(source, found).mean(axis=1).max() < 10


def test_a_captured_walk_loops_on_deepmimics_humanoid(outside_data):
    character = load_character("deepmimic/data/characters/humanoid3d.txt", [outside_data])
    clip = import_bvh(outside_data / "bvh" / "cmu_walk.bvh", character, ImportOptions(loop=True))
    assert 1.1 < clip.duration < 1.4 and not clip.carry_heading
    assert check_clip(clip, character) == []
    assert worst_slide(sample(clip, character, 4, fps=60), character) < 0.03
