"""Two performers in one world."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import handspring
from handspring.config.options import options_from
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip, place
from handspring.motion.formats import read_motion
from handspring.takes.duet import Partnering
from tests.bvh_rigs import Style, make_bvh
from tests.support import refusal
from tests.takes.clips import TIMES, facing_each_other, standing


def save_pair(humanoid, frames, smaller=1.0):
    """Away from the origin, and turned. The second is `smaller`, about the files' origin."""
    for name, poses, size in zip("ab", facing_each_other(humanoid), (1, smaller), strict=True):
        poses = place(poses[:frames], np.array([1.0, 2, 0]), np.full(frames, 0.8))
        Path(f"{name}.bvh").write_text(make_bvh(poses, humanoid, Style(unit=0.01 / size)))


@pytest.mark.slow
def test_the_partner_keeps_its_place_and_its_size(humanoid):
    save_pair(humanoid, 4, smaller=0.8)
    cast = Partnering("b.bvh").load(options_from(motion_file="a.bvh"), "auto", None)
    first, second = (each.clip.qpos[0] for each in cast)
    hips = [read_motion(Path(f"{name}.bvh")).poses.pos[0, 0] / 100 for name in "ab"]
    assert np.linalg.norm(second[:3] - first[:3]) == pytest.approx(
        np.linalg.norm(hips[1] - hips[0]), abs=0.02
    )
    assert second[2] / first[2] == pytest.approx(0.8, abs=0.02)
    assert abs(rotations.heading(second[3:7])) == pytest.approx(np.pi, abs=0.02)


@pytest.mark.slow
def test_each_comes_back_on_its_own_rig_with_the_hands_together(humanoid):
    save_pair(humanoid, 10)
    take = handspring.simulate("a.bvh", partner="b.bvh", output=["take.bvh", "take.html"])
    report = take.report()
    assert report["unaided"] and report["partner"]["unaided"]
    assert report["hand_error_m"] < 0.02 and report["inside_partner_m"] < 0.005
    for own, written in ("a.bvh", "take.bvh"), ("b.bvh", "take.partner.bvh"):
        assert_allclose(*(read_motion(Path(name)).poses.pos for name in (own, written)), atol=3)
    assert not Path("take.partner.html").exists()


@pytest.mark.slow
def test_partners_do_not_pass_into_each_other(humanoid):
    still, nearing = standing(humanoid)[:13], standing(humanoid)[:13]
    nearing[:, 0] = np.linspace(0.3, 0.1, 13)
    clips = [Clip("clip", TIMES[:13], poses, loop=False) for poses in (still, nearing)]
    take = handspring.simulate(clips[0], partner=clips[1])
    chests = [forward_kinematics(humanoid, each.qpos[-1:]) for each in (take, take.partner)]
    chest = humanoid.bodies.index("chest")
    centres = [
        each.joint_pos[0, chest]
        + rotations.rotate(each.body_quat[0, chest], np.array([0, 0, 0.12]))
        for each in chests
    ]
    assert take.report()["inside_partner_m"] < 0.02
    assert np.linalg.norm(centres[0] - centres[1]) > 0.2


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--with", "builtin:walk"], "same place"),
        (["--with", "absent.bvh"], "absent.bvh"),
        (["--with", "builtin:jog", "--limp", 0], "--limp"),
        (["--with_take", "one"], "without --with"),
    ],
)
def test_a_bad_partner_gets_one_message(capsys, words, said):
    assert said in refusal(capsys, "simulate", "builtin:walk", *words)
