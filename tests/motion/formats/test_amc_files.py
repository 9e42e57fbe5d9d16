"""Reading ASF skeletons and AMC motions."""

import contextlib
from pathlib import PurePath

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.formats import read_motion
from handspring.motion.formats.acclaim.amc import parse_amc
from handspring.motion.formats.acclaim.asf import find_skeleton, parse_asf
from handspring.motion.formats.bvh import parse_bvh
from handspring.motion.formats.source_motion import MAX_BONES, MAX_DEPTH
from handspring.motion.retarget.importer import import_capture
from tests.bvh_rigs import ORDERS, Style, make_bvh, sample

pytestmark = pytest.mark.filterwarnings("ignore:Gimbal lock")

ASF = """# an arm
:version 1.10
:units
  length 0.45
  angle deg
:documentation
  begin with any words
:root
  order TX TY TZ RX RY RZ
  axis XYZ
  position 0 0 0
  orientation 0 0 0
:bonedata
  begin
    id 1
    name upper
    direction 1 0 0
    length 2
    axis 0 0 0 XYZ
  end
  begin
    id 2
    name lower
    direction 1 0 0
    length 1
    axis 0 0 90 XYZ
    dof rx l
    limits (-10.0 170.0)
           (-inf inf)
  end
:hierarchy
  begin
    root upper
    upper lower
  end
"""
AMC = """#!OML:ASF arm.asf
:FULLY-SPECIFIED
:DEGREES
1
root 0 0 0 0 0 0
lower 0 0
2
root 1.5 0 0 0 0 90
lower 90 0.5
"""
TIPS = [[3, 0, 0], [1.5, 2, -1.5]]


def parse(asf=ASF, amc=AMC):
    return parse_amc(amc, parse_asf(asf, "arm.asf"), "arm.amc")


def acclaim(motion, order="XYZ", seed=0):
    """ASF and AMC text for a motion whose rest pose has no rotations, with random bone axes."""
    rng, rest, dof = np.random.default_rng(seed), motion.rest.pos[0], " r".join(order.lower())
    world = [
        Rotation.from_quat(quat, scalar_first=True) for quat in motion.poses.quat.swapaxes(0, 1)
    ]
    names = ["root", *(f"b{bone}" for bone in range(1, len(rest)))]
    asf = [":root", f"order tx ty tz r{dof}", f"axis {order}", ":bonedata"]
    tree, columns = [], {}

    def add(name, parent, span, angles=(0, 0, 0), moves=""):
        length = np.linalg.norm(span)
        direction = " ".join(map(str, span / max(length, 1e-12)))
        axis = " ".join(map(str, angles))
        asf.extend(["begin", f"name {name}", f"direction {direction}", f"length {length}"])
        asf.extend([f"axis {axis} XYZ", moves, "end"])
        tree.append(f"{parent} {name}")

    columns["root"] = np.c_[motion.poses.pos[:, 0], world[0].as_euler(order.lower(), degrees=True)]
    for bone, parent in enumerate(motion.parents[1:], start=1):
        # An Acclaim bone has one end, so each child hangs from a fixed link of its own.
        add(f"link{bone}", names[parent], rest[bone] - rest[parent])
        angles = rng.uniform(-180, 180, 3)
        add(names[bone], f"link{bone}", np.zeros(3), angles, f"dof r{dof}")
        axes = Rotation.from_euler("xyz", angles, degrees=True)
        local = axes.inv() * world[parent].inv() * world[bone] * axes
        columns[names[bone]] = local.as_euler(order.lower(), degrees=True)
    amc = [f":SAMPLES-PER-SECOND {1 / motion.frame_time}"]
    for frame in range(len(motion.poses.pos)):
        amc.append(str(frame + 1))
        amc += [" ".join([name, *map(str, values[frame])]) for name, values in columns.items()]
    return "\n".join([*asf, ":hierarchy", *tree]), "\n".join(amc)


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.upper().encode("utf-16"),
        lambda text: text.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        lambda text: text.replace(" ", "\t").replace("\n", " # note\n").rstrip().encode(),
    ],
)
def test_spellings_of_one_pair(save, tmp_path):
    (tmp_path / "07.ASF").write_bytes(save(ASF))
    (tmp_path / "07_01.amc").write_bytes(save(AMC))
    motion = read_motion(tmp_path / "07_01.amc")
    assert (motion.names, motion.assumed_fps) == (["root", "upper", "lower", "lower.End"], 120)
    assert np.isnan(motion.frame_time)
    np.testing.assert_allclose(motion.poses.pos[:, -1], TIPS, atol=1e-12)
    np.testing.assert_allclose(motion.rest.pos[0, :, 0], [0, 0, 2, 3])


def test_radians():
    asf, amc = (text.replace(" 90", f" {np.pi / 2}") for text in (ASF, AMC))
    motion = parse(asf.replace("deg", "rad"), amc.replace("DEGREES", "RADIANS"))
    np.testing.assert_allclose(motion.poses.pos[:, -1], TIPS, atol=1e-12)


@settings(max_examples=12)
@given(st.sampled_from(ORDERS), st.integers(0, 99))
def test_any_axes_and_order_give_the_same_joints(walk, humanoid, order, seed):
    bvh = parse_bvh(make_bvh(sample(walk, humanoid, 0.1), humanoid, Style()), "")
    motion = parse(*acclaim(bvh, order, seed))
    bones = [0, *(motion.names.index(f"b{bone}") for bone in range(1, len(bvh.names)))]
    np.testing.assert_allclose(motion.poses.pos[:, bones], bvh.poses.pos, atol=1e-4)


def test_one_performance_gives_one_clip_in_either_format(walk, humanoid, tmp_path):
    text = make_bvh(sample(walk, humanoid), humanoid, Style())
    for name, content in zip(
        ["a.bvh", "a.asf", "a.amc"], [text, *acclaim(parse_bvh(text, ""))], strict=True
    ):
        (tmp_path / name).write_text(content)
    clips = [import_capture(tmp_path / name, humanoid).clip for name in ("a.bvh", "a.amc")]
    joints = [forward_kinematics(humanoid, clip.qpos).joint_pos for clip in clips]
    assert rotations.length(joints[0] - joints[1]).max() < 0.01


@pytest.mark.parametrize(
    ("motion", "neighbours", "skeleton"),
    [
        ("16_04.amc", "16.asf 16_04.asf 17.asf", "16_04.asf"),
        ("16_04.AMC", "14.asf 16.ASF 16.bvh", "16.ASF"),
        ("walk.amc", "actor.asf ._actor.asf", "actor.asf"),
        ("16_04.amc", "17.asf", None),
        ("walk.amc", "one.asf two.asf", None),
        ("walk.bvh", "walk.asf", None),
    ],
)
def test_which_skeleton_is_taken(motion, neighbours, skeleton):
    found = find_skeleton(PurePath(motion), map(PurePath, neighbours.split()))
    assert (found and found.name) == skeleton


def test_a_missing_skeleton_is_named(tmp_path):
    (tmp_path / "16_04.amc").write_text(AMC)
    with pytest.raises(InputError, match=r"needs its skeleton.* 16\.asf"):
        read_motion(tmp_path / "16_04.amc")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (ASF, "", "asf: an ASF skeleton needs a :root"),
        ("length 2", "length 2,5", "asf, line 18: .* decimal points"),
        ("    length 2\n", "", "asf, line 19: the bone that ends here has no length"),
        ("90 XYZ", "90", "asf, line 26: expected an order"),
        ("dof rx l", "dof rx rx", "asf, line 27: .* at most once, found 'rx'"),
        ("name lower", "name upper", "asf, line 30: a second bone"),
        ("upper lower", "upper lowr", "asf, line 34: .* Did you mean lower"),
        ("upper lower", "lower lower", "asf, line 35: lower does not hang from the root"),
        ("upper lower", "upper root", "asf, line 34: root cannot hang"),
        (AMC, "", "amc, line 1: the file has no frames"),
        ("lower 90 0.5\n", "", "amc, line 8: frame 2 has no line for lower"),
        ("lower 90 0.5", "lower 90", "amc, line 9: lower has 1 values, but 2 channels"),
        ("lower 90", "leg 90", "amc, line 9: arm.asf has no moving bone 'leg'"),
        ("root 1.5", "root nan", "amc, line 8: expected a finite number"),
        ("\n2\n", "\n5\n", "amc, line 7: frame 5 follows frame 1"),
        ("\n2\n", "\n", "amc, line 7: root appears twice in frame 1"),
    ],
)
def test_faults_name_the_line(old, new, message):
    with pytest.raises(InputError, match=f"arm.{message}"):
        parse(ASF.replace(old, new), AMC.replace(old, new))


def test_limits(monkeypatch):
    def chain(count):
        bone = "begin\nname b{}\ndirection 1 0 0\nlength 1\naxis 0 0 0 xyz\nend\n"
        links = "".join(f"b{index} b{index + 1}\n" for index in range(count - 1))
        bones = "".join(map(bone.format, range(count)))
        return f":root\norder tx\n:bonedata\n{bones}:hierarchy\nroot b0\n{links}"

    with pytest.raises(InputError, match=f"limit of {MAX_DEPTH}"):
        parse_asf(chain(100), "deep")
    with pytest.raises(InputError, match=f"limit of {MAX_BONES}"):
        parse_asf(chain(2000), "wide")
    monkeypatch.setattr("handspring.motion.formats.acclaim.amc.MAX_BONE_FRAMES", 5)
    with pytest.raises(InputError, match="frames times bones"):
        parse()


@pytest.mark.slow
@settings(max_examples=400)
@given(st.integers(0, len(ASF + AMC)), st.integers(0, 12), st.text("(:-e.,#\n 019é²", max_size=4))
def test_damage_gives_a_message_or_finite_poses(start, length, inserted):
    def damaged(text, at):
        return text[:at] + inserted + text[at + length :] if 0 <= at < len(text) else text

    with contextlib.suppress(InputError):
        motion = parse(damaged(ASF, start), damaged(AMC, start - len(ASF)))
        assert np.isfinite(motion.poses.pos).all()
