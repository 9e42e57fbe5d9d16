"""Finding a file's skeletons, and choosing among them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from handspring.base.errors import InputError
from handspring.motion.formats import read_motion
from handspring.motion.formats.animations import choose_skeleton
from handspring.motion.formats.bvh_writer import write_bvh
from handspring.motion.loading import load_clips
from handspring.motion.retarget.importer import import_capture
from handspring.motion.retarget.options import ImportOptions
from tests.bvh_rigs import Style, make_bvh, sample
from tests.gltf_rigs import add_rig, gltf_of, rehung, rig_motion, save_gltf


@pytest.fixture(scope="module")
def walker(walk, humanoid):
    return rig_motion(sample(walk, humanoid, 1), humanoid)


@pytest.fixture(scope="module")
def runner(humanoid):
    motion = rig_motion(sample(load_clips("builtin:run", humanoid, [])[0], humanoid, 0.5), humanoid)
    return replace(motion, names=["Runner", *motion.names[1:]])


@pytest.mark.parametrize("listed", ["nothing", "vrm", "a hand's skin", "a skin for each half"])
def test_the_whole_skeleton_is_read_when_only_an_arm_moves(listed, walker, tmp_path):
    document, index = gltf_of(walker, skin=False, keyed=["upperarm_l"]), walker.names.index
    if listed == "vrm":
        bones = {"leftUpperLeg": {"node": index("thigh_l")}, "leftHand": {"node": index("hand_l")}}
        document.tree["extensions"] = {"VRMC_vrm_animation": {"humanoid": {"humanBones": bones}}}
    elif listed == "a hand's skin":
        document.add("skins", {"joints": walker.below(index("hand_l"))})
    elif listed == "a skin for each half":
        upper = walker.below(index("spine1"))
        document.add("skins", {"joints": upper})
        document.add("skins", {"joints": sorted({*walker.below(1)} - {*upper})})
    motion = read_motion(save_gltf(document, tmp_path / "wave.gltf"))
    assert motion.names == walker.names[1:] and not motion.warnings
    assert len(motion.roles) == 2 * (listed == "vrm")


def test_bones_that_have_no_parent_in_common_are_one_skeleton(walker, tmp_path):
    motion = rehung(walker, ["upperarm_l", "upperarm_r", "foot_l", "foot_r"])
    document = gltf_of(motion)
    document.tree["scenes"][0]["nodes"] = document.tree["nodes"][0].pop("children")
    document.tree["skins"][0]["joints"].remove(0)
    found = read_motion(save_gltf(document, tmp_path / "loose.gltf"))
    order = [found.names.index(name) for name in motion.names[1:] if not name.endswith("End")]
    wanted = [bone for bone, name in enumerate(motion.names) if bone and not name.endswith("End")]
    assert_allclose(found.poses.pos[:, order], motion.poses.pos[:, wanted], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("skin", [True, False])
@pytest.mark.parametrize("grouped", [True, False])
def test_a_flag_chooses_between_two_skeletons(skin, grouped, walker, runner, humanoid, tmp_path):
    document = add_rig(gltf_of(walker, skin=skin), runner, skin=skin, name="run")
    if grouped:
        document.wrap(np.array([1.0, 0, 0, 0]), 1.0)
    path = save_gltf(document, tmp_path / "two.gltf")
    usual = import_capture(path, humanoid)
    assert usual.clip.duration == pytest.approx(1)
    assert "--skeleton NAME or NUMBER. They are 1: Reference, 2: Runner." in usual.warnings[0]
    for wanted in ("2", "runner"):
        clip, _, warnings = import_capture(path, humanoid, ImportOptions(skeleton=wanted))
        assert clip.duration == pytest.approx(0.5) and clip.qpos[-1, 0] > 1.2 and not warnings
    with pytest.raises(InputError, match=r"has no skeleton 3\. Its skeletons are 1: Reference, 2"):
        import_capture(path, humanoid, ImportOptions(skeleton="3"))
    with pytest.raises(InputError, match="has no animation"):
        import_capture(path, humanoid, ImportOptions(take="run", skeleton="1"))


def test_the_skeleton_that_moves_is_the_usual_one(walker, runner, tmp_path):
    document = add_rig(gltf_of(walker, keyed=[]), runner)
    assert read_motion(save_gltf(document, tmp_path / "two.gltf")).names[0] == "Runner"


def test_a_bvh_file_may_have_two_roots(walk, humanoid, tmp_path):
    texts = [make_bvh(sample(walk, humanoid, 0.2), humanoid, Style(facing=a)) for a in (0, 2)]
    (first, rows), (second, more) = (text.split("MOTION\n") for text in texts)
    rows, more = rows.splitlines(), more.splitlines()
    rows[2:] = map(" ".join, zip(rows[2:], more[2:], strict=True))
    both = "\n".join([first, second.removeprefix("HIERARCHY"), "MOTION", *rows])
    for name, text in {"both": both, "1": texts[0], "2": texts[1]}.items():
        (tmp_path / f"{name}.bvh").write_text(text)
    for number in "12":
        found = choose_skeleton(read_motion(tmp_path / "both.bvh"), number)
        assert_allclose(found.poses.pos, read_motion(tmp_path / f"{number}.bvh").poses.pos)


@pytest.mark.parametrize("naming", ["biped", "unreal"])
def test_bones_that_a_bvh_file_must_rename_are_named(naming, walk, humanoid, tmp_path, caplog):
    write_bvh(rig_motion(sample(walk, humanoid, 0.1), humanoid, Style(naming)), tmp_path / "a.bvh")
    assert ("Bip01 L Clavicle to Bip01_L_Clavicle" in caplog.text) == (naming == "biped")
    assert bool(caplog.text) == (naming == "biped")
