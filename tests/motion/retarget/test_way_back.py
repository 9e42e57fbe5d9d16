"""A motion goes back onto a rig in one piece, with its detail, and above the floor."""

from dataclasses import replace

import numpy as np
import pytest

from handspring.motion import rotations
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.editing import resample
from handspring.motion.formats import read_motion
from handspring.motion.formats.gltf.document import VERTICES
from handspring.motion.loading import load_clips
from handspring.motion.retarget.importer import import_capture
from handspring.motion.retarget.options import ImportOptions
from handspring.motion.retarget.rig_file import RigFile
from tests.bvh_rigs import Style, sample
from tests.gltf_rigs import UNREAL, edited, gltf_of, local_turns, rehung, rig_motion, save_gltf
from tests.motion.retarget.test_odd_captures import LOOSE, wide

pytestmark = pytest.mark.filterwarnings("ignore:Gimbal lock")


@pytest.fixture(scope="module")
def walker(walk, humanoid):
    return rig_motion(sample(walk, humanoid, 1), humanoid)


@pytest.fixture(scope="module")
def run(humanoid):
    qpos = sample(load_clips("builtin:run", humanoid, [])[0], humanoid, 1)
    return Clip("run", np.arange(len(qpos)) / 30, qpos, loop=False)


@pytest.fixture
def back(humanoid, tmp_path):
    """Puts a clip, or else a perturbed copy of the file's own motion, on a rig. Reads it back."""

    def back(document, clip=None, source=None, suffix=".glb", noise=0.1):
        files = [
            own and RigFile(save_gltf(own, tmp_path / f"{name}.gltf"), humanoid)
            for name, own in (("rig", document), ("source", source))
        ]
        rig, reference = replace(files[0], source=files[1]), clip
        if clip is None:
            reference = import_capture((files[1] or rig).path, humanoid).clip
            errors = np.random.default_rng(0).normal(0, noise, (1, humanoid.model.nv))
            errors[:, :3] = 2 * noise, 0, 0
            qpos = humanoid.displace(reference.qpos, errors.repeat(len(reference.qpos), axis=0))
            clip = replace(reference, qpos=qpos)
        rig.posed(clip, reference).write(tmp_path / f"out{suffix}")
        return read_motion(tmp_path / f"out{suffix}")

    return back


def track(motion, name):
    return motion.poses.pos[:, motion.names.index(name)]


@pytest.mark.slow
@pytest.mark.parametrize("loose", [*LOOSE, "all"])
@pytest.mark.parametrize(("is_own", "suffix"), [(True, ".glb"), (False, ".glb"), (False, ".bvh")])
def test_bones_that_hang_from_the_root_stay_on_the_body(loose, is_own, suffix, walker, run, back):
    names = [name for name in walker.names[1:] if not name.endswith(".End")]
    document = gltf_of(rehung(walker, LOOSE.get(loose, names)))
    result = back(document, None if is_own else run, suffix=suffix)
    assert np.abs(track(result, "hips") - track(walker, "hips")).max() > 0.15
    joined = [("calf_l", "foot_l"), ("foot_r", "right_toe"), ("hips", "thigh_l"), ("neck", "head")]
    joined += [("spine3", "upperarm_l"), ("lowerarm_r", "hand_r"), ("hand_l", "left_f03")]
    for first, second in [*joined, ("hips", "spine0"), ("spine3", "clavicle_r")]:
        found, wanted = (
            rotations.length(track(m, first) - track(m, second)) for m in (result, walker)
        )
        assert np.abs(found - wanted).max() < 0.005, (first, second)


def test_a_target_that_follows_a_foot_goes_on_following_it(walker, run, back):
    foot = walker.names.index("foot_l")
    rest, poses = (
        type(own)(*(v[:, [*range(v.shape[1]), 0, foot]] for v in own))
        for own in (walker.rest, walker.poses)
    )
    names, parents = (
        [*walker.names, "ik_root", "ik_foot_l"],
        [*walker.parents, 0, len(walker.names)],
    )
    result = back(
        gltf_of(replace(walker, names=names, parents=parents, rest=rest, poses=poses)), run
    )
    assert np.abs(track(result, "ik_foot_l") - track(result, "foot_l")).max() < 1e-4
    assert np.abs(track(result, "ik_root")).max() < 1e-6


def test_wide_hips_get_their_own_stance_back(walker, run, back):
    result = back(gltf_of(wide(walker)), run)
    assert np.abs(track(result, "foot_l") - track(result, "foot_r"))[:, 2].min() > 0.55


@pytest.mark.slow
@pytest.mark.parametrize("other", ["alike", "in other units and axes", "with its arms down"])
def test_another_rig_with_the_same_bones_keeps_their_detail(other, walk, walker, humanoid, back):
    source, wave = walker, np.sin(np.linspace(0, 3, len(walker.poses.pos)))
    sizes = {"hand_l": 0.8, "clavicle_r": 0.25, "left_f12": 1.0, "right_toe": 0.4}
    for name, size in sizes.items():
        source = edited(source, name, turns=rotations.about(2 if "toe" in name else 0, size * wave))
    style = {
        "in other units and axes": replace(UNREAL, unit=0.01, up="z", facing=np.pi, fps=30),
        "with its arms down": replace(UNREAL, rest="a_pose"),
    }.get(other, UNREAL)
    rig = rig_motion(sample(walk, humanoid, 0.1), humanoid, style)
    rig = replace(rig, names=[f"hero:{name}" for name in rig.names])
    result = back(gltf_of(rig, keyed=[]), source=gltf_of(source), noise=0)
    for name in sizes:
        found, wanted = local_turns(result, f"hero:{name}")[::2], local_turns(source, name)
        angles = [rotations.length(rotations.difference(own[:1], own)) for own in (found, wanted)]
        assert np.abs(np.subtract(*angles)).max() < 0.04, name
    for first, second in (("left_f13", "lowerarm_l"), ("left_f13", "head"), ("hand_r", "neck")):
        found = rotations.length(track(result, f"hero:{first}") - track(result, f"hero:{second}"))
        wanted = rotations.length(track(source, first) - track(source, second))
        assert np.abs(found[::2] * style.unit - wanted).max() < 0.03, (first, second)


def test_long_toes_and_their_skin_stay_out_of_the_floor(walk, walker, humanoid, back):
    long_toes = edited(edited(walker, "left_toe", (0.07, 0, 0)), "right_toe", (0.07, 0, 0))
    clip = resample(replace(walk, loop=False), humanoid, 30)
    result = back(gltf_of(long_toes, keyed=[]), clip)
    assert -0.01 < result.poses.pos[:, 1:, 1].min() < 0.02

    # One vertex, at the tip of a shoe that is 8 cm longer than the last bone.
    document, tip = gltf_of(long_toes, keyed=[]), long_toes.names.index("left_toe.End")
    arrays = {"POSITION": [[0.08, 0, 0]], "WEIGHTS_0": [[1.0, 0, 0, 0]]}
    arrays["JOINTS_0"] = np.array([[tip, 0, 0, 0]], dtype=np.uint16)
    attributes = {key: document.add_values(np.array(v), VERTICES) for key, v in arrays.items()}
    mesh = document.add("meshes", {"primitives": [{"attributes": attributes}]})
    document.scene().append(document.add("nodes", {"mesh": mesh, "skin": 0}))
    pos, quat = (values[:, tip] for values in back(document, clip).poses)
    assert (pos + rotations.rotate(quat, np.array([0.08, 0, 0])))[:, 1].min() > -0.01


def test_a_thin_body_that_falls_comes_back_on_its_own_floor(humanoid, back):
    qpos = np.tile(humanoid.model.qpos0, (60, 1))
    angle = np.interp(np.arange(60), [10, 25], [0, -np.pi / 2])
    qpos[:, 3:7] = rotations.about(1, angle)
    qpos[:, 0], qpos[:, 2] = 0.84 * np.sin(angle), 0.04 + 0.84 * np.cos(angle)
    source = rig_motion(qpos, humanoid, Style(unit=1))
    result = back(gltf_of(source), noise=0)
    assert result.poses.pos[..., 1].min() > -0.01
    for frames in (slice(5), slice(-5, None)):
        assert np.abs(track(result, "hips") - track(source, "hips"))[frames, 1].max() < 0.015


@pytest.mark.slow
def test_an_outside_fall_stays_above_its_floor(outside_data, humanoid, tmp_path):
    path, options = outside_data / "suite" / "human-base-animations.glb", ImportOptions("Death01")
    clip = import_capture(path, humanoid, options).clip
    RigFile(path, humanoid, options, is_reference=True).posed(clip, clip).write(
        tmp_path / "out.glb"
    )
    assert read_motion(tmp_path / "out.glb").poses.pos[..., 1].min() > -0.01
