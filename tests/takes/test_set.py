"""Takes with a set: found from the clip, or read from the user's file."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import handspring
from handspring.base.errors import InputError
from handspring.envs.entities.physics import Entities
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.gltf.document import Document
from handspring.motion.retarget import rig_file
from handspring.motion.retarget.character_motion import character_motion
from handspring.motion.sets.props import Prop
from handspring.motion.sets.reading import read_shapes
from handspring.optimiser.physics.model import take_physics
from handspring.optimiser.problem import Problem
from tests.motion.sets.scenes import (
    ANKLE,
    DT,
    SEAT,
    box,
    chair,
    climbing,
    obj_text,
    posed,
    sitting,
    staircase,
)
from tests.motion.sets.test_files import pieces_of
from tests.motion.sets.test_finding import deepest


def clip_of(poses):
    return Clip("scene.npz", DT * np.arange(len(poses)), poses, loop=False)


def standing(humanoid, seconds):
    ankles = [-0.03, 0.1, ANKLE], [-0.03, -0.1, ANKLE]
    return posed(humanoid, [0, 0, 0.87], ankles, seconds)


def set_file(folder, **objects):
    (path := folder / "set.obj").write_text(obj_text(**objects))
    return path


def aimed(humanoid, poses, mesh):
    """The model with this mesh in it, and what the solver aims for there."""
    entities = replace(Entities.alone(humanoid), set=[Prop("prop", pieces_of(mesh))])
    model = take_physics(entities, 60).model
    return model, Problem.of(model, poses.repeat(2, axis=0)[: len(poses) // 2 * 4 - 3], 4).poses


@pytest.mark.parametrize("seat", [SEAT - 0.06, SEAT + 0.04])
def test_the_solver_aims_to_sit_on_a_chair_that_is_not_quite_the_clips(humanoid, seat):
    model, poses = aimed(humanoid, sitting(humanoid, 0.4), chair(seat))
    assert deepest(model, poses[::8]) < 0.006
    assert deepest(model, poses[::8] - 0.016 * np.eye(model.nq)[2]) > 0.002
    # On the higher seat, the legs are too short to reach the floor.
    feet = forward_kinematics(humanoid, poses).clearance.min(axis=1)
    assert np.abs(feet).max() < 0.01 + 2 * max(seat - SEAT, 0)


def test_a_foot_on_a_low_step_is_not_aimed_at_the_floor(humanoid):
    poses = standing(humanoid, 0.4) + 0.09 * np.eye(humanoid.model.nq)[2]
    _, aim = aimed(humanoid, poses, box([-0.3, -0.3, 0], [0.3, 0.3, 0.09]))
    assert_allclose(forward_kinematics(humanoid, aim).clearance.min(axis=1), 0.09, atol=0.005)


def test_shins_that_pass_through_a_thin_seat_are_aimed_round_it(humanoid):
    poses = standing(humanoid, 0.4)
    model, aim = aimed(humanoid, poses, box([-0.4, -0.3, 0.3], [0.04, 0.3, 0.32]))
    assert deepest(model, poses[:1]) > 0.03 and deepest(model, aim[::8]) < 0.006
    assert forward_kinematics(humanoid, aim).clearance.min(axis=1).max() < 0.01


@pytest.mark.slow
def test_a_sitter_is_unaided_on_the_seat_that_is_found(humanoid, tmp_path):
    handspring.view_clip(clip_of(sitting(humanoid, 0.5))).write(bvh := tmp_path / "sit.bvh")
    saved, glb = tmp_path / "seat.obj", tmp_path / "take.glb"
    take = handspring.simulate(bvh, save_props=saved, output=[glb, tmp_path / "take.html"])
    assert take.report()["unaided"] and take.report()["inside_props_m"] < 0.01
    assert "Scenery: seat" in (tmp_path / "take.html").read_text()
    (found,), (exported,) = take.stage.props, read_shapes(glb)
    assert exported.triangles[..., 1].max() == pytest.approx(SEAT, abs=0.02)  # Y is up
    for file in (saved, glb):
        (own,) = handspring.simulate(bvh, props=file, seconds=0.1).stage.props
        assert_allclose(np.sort(own.pieces[0], 0), np.sort(found.pieces[0], 0), atol=0.002)
    bare = handspring.simulate(bvh, props="none").report()
    assert not bare["props"] and bare["assists"][0]["kind"] == "seat"


@pytest.mark.slow
def test_it_climbs_a_staircase_that_is_one_mesh(humanoid, tmp_path):
    path = set_file(tmp_path, stairs=staircase(3, 0.15, start=0.19))
    report = handspring.simulate(clip_of(climbing(humanoid, (0.17, 0.34))), props=path).report()
    assert report["close"] and report["mean_assist"] < 0.02 and report["inside_props_m"] < 0.01
    assert report["props"][0]["pieces"] == 3 and not report["obstacles"]


def test_a_capture_that_states_no_rate_is_written_with_one(humanoid, tmp_path, monkeypatch):
    clip = clip_of(standing(humanoid, 0.1))
    motion = replace(character_motion(clip, humanoid), frame_time=np.nan, assumed_fps=60.0)
    monkeypatch.setattr(rig_file, "read_motion", lambda *_: motion)
    written = rig_file.RigFile(tmp_path, humanoid, is_reference=True).posed(clip, clip)
    assert written.motion.frame_time == pytest.approx(DT)


@pytest.mark.slow
def test_a_loose_prop_falls_and_a_held_one_weighs(humanoid, tmp_path):
    poses = standing(humanoid, 0.5)
    hand = forward_kinematics(humanoid, poses[:1]).joint_pos[0, humanoid.bodies.index("left_wrist")]
    path = set_file(
        tmp_path, crate=box([0.5, 0, 0.3], [0.7, 0.2, 0.5]), bag=box(hand - 0.1, hand + 0.05)
    )
    flags = {"prop_mass": ["crate=2", "bag=5"], "hold": "bag=left_wrist"}
    take = handspring.simulate(clip_of(poses), props=path, output=tmp_path / "take.glb", **flags)
    model = mujoco.MjModel.from_xml_string(take.performance.proof.mjcf)
    assert model.body("left_wrist").mass[0] == pytest.approx(5.5)
    assert take.report()["unaided"] and take.qpos.shape[1] == humanoid.model.nq
    assert take.frames[-1].qpos[-5] == pytest.approx(0.1, abs=0.02)

    document = Document.parse((tmp_path / "take.glb").read_bytes(), "take.glb")
    (animation,), nodes = document.tree["animations"], document.tree["nodes"]
    paths = {
        nodes[own["target"]["node"]]["name"]: animation["samplers"][own["sampler"]]["output"]
        for own in animation["channels"]
        if own["target"]["path"] == "translation"
    }
    crate, bag = (rotations.from_y_up(document.values(paths[name])) for name in ("crate", "bag"))
    assert_allclose(crate[[0, -1], 2], [0.4, 0.1], atol=0.02)
    assert_allclose(bag - hand, -0.025, atol=0.05)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"prop_mass": "crat=2"}, "has no object crat. Did you mean crate"),
        ({"prop_mass": "crate=nan"}, "0.01 to 1000 kg"),
        ({"prop_mass": "crate"}, "as in crate=4"),
        ({"hold": "crate=left_wrist"}, "has no mass"),
        ({"hold": "crate=left_wrist", "prop_mass": "crate=1"}, "Move it into the hand"),
        ({"hold": "crate=claw", "prop_mass": "crate=1"}, "has no body claw"),
        ({"hold": "crate=left_wrist", "props": "auto"}, "unless --props names a file"),
        ({"no_search": True}, "--props has no effect on a preview"),
    ],
)
def test_bad_flags_are_refused_before_any_work(tmp_path, flags, said):
    path = set_file(tmp_path, crate=box([1, 0, 0], [1.2, 0.2, 0.2]))
    with pytest.raises(InputError, match=said):
        handspring.simulate("builtin:walk", **({"props": path} | flags))
