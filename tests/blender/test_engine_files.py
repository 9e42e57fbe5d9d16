"""What a game engine takes: FBX files, and travel on the root bone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.rigs import blender_error, in_metres
from handspring.cli import main
from handspring.motion import rotations
from handspring.motion.formats import read_motion
from handspring.motion.formats.fbx import writer
from handspring.motion.formats.gltf.surfaces import surfaces
from handspring.motion.formats.gltf.writer import write_glb
from handspring.motion.retarget.rig_file import RigFile
from tests.bvh_rigs import Style, sample
from tests.fbx_rigs import make_fbx
from tests.gltf_rigs import UNREAL, gltf_of, rig_motion, save_gltf
from tests.support import refusal

MILLIMETRE = 0.001


def export(name, *flags):
    main(["motion", "view", "builtin:walk", "--seconds", "0.5", "--export", name, *flags])
    return read_motion(Path(name))


def joints_of(motion, names):
    return in_metres(motion)[:, [motion.names.index(name) for name in names]]


@pytest.mark.parametrize("has_root", [True, False])
def test_root_motion_moves_only_the_root(has_root, humanoid, walk):
    rig = rig_motion(sample(walk, humanoid, 0.1), humanoid, replace(UNREAL, dummy_root=has_root))
    write_glb(read_motion(save_gltf(gltf_of(rig), Path("bare.gltf"))), Path("rig.glb"))
    posed = RigFile(Path("rig.glb"), humanoid).posed(walk, walk)
    posed.write(Path("plain.glb"))
    posed.write(Path("rooted.glb"), root_motion=True)
    plain, rooted = (read_motion(Path(name)) for name in ("plain.glb", "rooted.glb"))

    assert rooted.names == ["root"] * (not has_root) + plain.names
    assert_allclose(rooted.poses.pos[:, 1:], plain.poses.pos[:, has_root:], atol=1e-5)
    root, hips = (rooted.poses.pos[:, bone] - rooted.rest.pos[0, bone] for bone in (0, 1))
    assert_allclose(root, hips * [1, 0, 1], atol=1e-5)
    assert np.linalg.norm(root[-1] - root[0]) > 0.5
    for skin in rooted.model.skeleton.document.tree["skins"]:
        assert rooted.model.skeleton.nodes[0] in skin["joints"]


def test_a_new_root_is_bound_where_it_rests():
    export("rig.glb")
    skeleton = export("out.glb", "--rig", "rig.glb", "--root_motion").model.skeleton
    (surface,) = surfaces(skeleton, 1000)
    placed = skeleton.placed_at_rest()
    for bone, bind in zip(*surface.skin, strict=True):
        undone = placed[bone].axes @ bind + np.outer(placed[bone].pos, [0, 0, 0, 1])
        assert_allclose(undone, np.eye(3, 4), atol=1e-5)
    assert 0 in surface.skin.bones and skeleton.names[:2] == ["root_", "root"]


def test_root_motion_needs_a_file_that_can_have_it(capsys):
    said = refusal(capsys, "motion", "view", "builtin:walk", "--export", "a.bvh", "--root_motion")
    assert "--root_motion has no effect unless a .glb or .fbx" in said


@pytest.mark.parametrize(
    ("program", "message"),
    [("", "was not found"), ("nowhere", "not a program"), ("./blender", "it is Blender 3.4")],
)
def test_without_blender_an_fbx_is_refused_before_any_work(program, message, capsys, monkeypatch):
    Path("blender").write_text("#!/bin/sh\necho 'RuntimeError: it is Blender 3.4' >&2\nexit 1")
    Path("blender").chmod(0o755)
    monkeypatch.setenv(writer.BLENDER_VARIABLE, program)
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr(writer, "_INSTALLED", {})
    Path("never_read.bvh").touch()
    said = refusal(capsys, "simulate", "never_read.bvh", "-o", "take.fbx")
    assert message in said and "Install Blender 4.2 or later" in said


@pytest.mark.slow
@pytest.mark.parametrize("source", ["own", "fbx", "late"])
def test_an_fbx_reads_back_here_and_in_blender(source, humanoid, walk, bpy_python):
    flags = ["--root_motion"]
    if source == "fbx":  # in centimetres, with a mesh
        rig = rig_motion(sample(walk, humanoid, 0.5), humanoid, Style("mixamo"))
        Path("in.fbx").write_text(make_fbx(rig, {"stroll": slice(None)}))
        flags = ["--rig", "in.fbx"]
    elif source == "late":  # its keys start between two of Blender's frames
        rig = rig_motion(sample(walk, humanoid, 0.5, 24), humanoid, replace(UNREAL, fps=24))
        document = gltf_of(rig)
        clock = document.add_values(0.1 + np.arange(len(rig.poses.pos))[:, None] / 24)
        for sampler in document.tree["animations"][0]["samplers"]:
            sampler["input"] = clock
        flags += ["--rig", str(save_gltf(document, Path("in.gltf")))]
    wanted, found = export("out.glb", *flags), export("out.fbx", *flags)

    assert found.frame_time == pytest.approx(wanted.frame_time)
    assert_allclose(joints_of(found, wanted.names), in_metres(wanted), atol=MILLIMETRE / 2)
    assert blender_error(bpy_python, Path("out.fbx")) < MILLIMETRE / 4  # of a rig under 2 m
    assert surfaces(found.model.skeleton, 1000) and found.takes == wanted.takes


def test_a_scale_that_the_file_animates_counts_once(humanoid, walk):
    document = gltf_of(rig := rig_motion(sample(walk, humanoid, 0.2), humanoid))
    (take,), sizes = document.tree["animations"], np.linspace([1, 1, 1], [1.2, 1.5, 0.8], 7)
    target = {"node": rig.names.index("thigh_l"), "path": "scale"}
    take["channels"].append({"sampler": len(take["samplers"]), "target": target})
    take["samplers"].append(take["samplers"][0] | {"output": document.add_values(sizes)})
    motion = read_motion(save_gltf(document, Path("in.gltf")))
    write_glb(motion, Path("out.glb"), range(len(motion.names)))
    assert_allclose(read_motion(Path("out.glb")).poses.pos, motion.poses.pos, atol=1e-5)


@pytest.mark.slow
def test_an_fbx_keeps_a_pose_at_gimbal_lock(humanoid, walk, bpy_python):
    """FBX stores Euler angles, two of which are all but undefined at a quarter turn about Y."""
    rig = rig_motion(sample(walk, humanoid, 1), humanoid)
    motion = read_motion(save_gltf(gltf_of(rig), Path("in.gltf")))
    (pos, quat), random = motion.poses, np.random.default_rng(0)
    near = random.normal(size=(len(pos), 3)) * np.geomspace(1e-6, 1e-3, len(pos))[:, None]
    turns = rotations.multiply(rotations.about(1, np.pi / 2), rotations.from_rotvec(near))
    hips = rotations.multiply(quat[:, 0], rotations.multiply(rotations.about(2, 0.7), turns))
    turns = rotations.multiply(hips, rotations.inverse(quat[:, 1]))[:, None]
    pos[:, 1:], quat[:, 1:] = (
        rotations.rotate(turns, pos[:, 1:]),
        rotations.multiply(turns, quat[:, 1:]),
    )
    writer.write_fbx(motion, Path("out.fbx"))
    found = joints_of(read_motion(Path("out.fbx")), motion.names)
    assert rotations.length(found - pos).max() < MILLIMETRE / 4
