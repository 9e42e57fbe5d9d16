"""Why a take needs help or is lost, and how its report and its page say so."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import handspring
from handspring.motion.clips.clip import Clip
from handspring.motion.loading import import_clip
from handspring.motion.retarget.options import ImportOptions
from handspring.replay.frames import Timeline
from handspring.takes.account import judge
from handspring.takes.causes import find_obstacles
from handspring.takes.performance import Performance
from tests.takes.clips import DT, TIMES, rising, standing


def jumping(humanoid, height, gravity=9.81):
    poses = standing(humanoid)
    poses[:, 2] += np.maximum(height - 0.5 * gravity * (TIMES - 1) ** 2, 0)
    return poses


def sitting(humanoid, raised=0.0):
    bends = np.zeros((len(TIMES), humanoid.model.nv))
    for side in ("left", "right"):
        bends[:, humanoid.model.joint(f"{side}_hip").dofadr + 1] = -np.pi / 2
        bends[:, humanoid.model.joint(f"{side}_knee").dofadr] = -np.pi / 2
    bends[:, 2] = raised - 0.42
    return humanoid.displace(standing(humanoid), bends)


def moved(humanoid, shift, after=0):
    poses = standing(humanoid)
    poses[after:, :3] += shift
    return poses


def test_each_kind_of_obstacle_is_told_from_the_others(humanoid, walk):
    def first(poses):
        return next((one.cause for one in find_obstacles(humanoid, poses, DT, 30)), None)

    assert first(walk.poses(humanoid, TIMES)) is first(jumping(humanoid, 0.3)) is None
    assert "flies through 1.4 m" in first(jumping(humanoid, 1.5)).text
    assert first(sitting(humanoid)).kind == first(sitting(humanoid, 0.3)).kind == "seat"
    assert first(moved(humanoid, [0, 0, 0.3])).kind == "step"
    assert first(moved(humanoid, [0.4, 0, 0], after=30)).kind == "cut"
    assert first(rising(humanoid)).kind == "float"
    climbing = walk.poses(humanoid, TIMES)
    climbing[:, 2] += np.minimum(TIMES, 1.9) * (3.8 - np.minimum(TIMES, 1.9)) / 2
    assert first(climbing).kind == "float"
    assert first(jumping(humanoid, 0.4, 9.81 / 4)).remedy.endswith("try --source_fps 60.")
    hurried = first(walk.poses(humanoid, 4 * TIMES))
    assert hurried.kind == "frame_rate" and 6 <= int(hurried.remedy.split()[-1][:-1]) <= 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "options", "kind"),
    [
        ("human-addon-animations.glb", {"take": "Backflip"}, "jump"),
        ("human-addon-animations.glb", {"take": "Backflip", "source_fps": 12}, "frame_rate"),
        ("human-base-animations.glb", {"take": "Walk_Loop", "source_fps": 96}, "frame_rate"),
        ("human-base-animations.glb", {"take": "Walk_Loop"}, None),
        ("human-base-animations.glb", {"take": "Sitting_Talking_Loop"}, "seat"),
        ("14_27.amc", {"end": 8}, "seat"),
        ("14_21.amc", {"end": 8}, "step"),
    ],
)
def test_outside_clips_get_their_true_cause(file, options, kind, humanoid, outside_data):
    clip = import_clip(outside_data / "suite" / file, humanoid, ImportOptions(**options)).clip
    obstacles = find_obstacles(humanoid, clip.qpos, clip.times[1])
    assert next((obstacle.cause.kind for obstacle in obstacles), None) == kind


def judged(humanoid, reference, assist=0.0, poses=None, start=0.0):
    poses = reference if poses is None else poses
    shares = assist * np.ones(len(TIMES) - 1)
    return judge(Performance("", "", humanoid, None, DT, poses, reference, {}, shares), start)


def test_help_is_told_by_stretch_in_the_clips_own_seconds(humanoid):
    shares = np.zeros(60)
    shares[[3, 6]], shares[39:42] = 0.1, [0.5, 2, 0.5]
    outcome = judged(humanoid, moved(humanoid, [0.4, 0, 0], after=41), shares, start=10).outcome()
    rows = [list(row.values())[:5] for row in outcome.figures["assists"]]
    assert rows == [[10.1, 10.233, 0.05, 0.1, "balance"], [11.3, 11.4, 1, 2, "cut"]]
    assert "At 11.3 to 11.4 s" in outcome.warnings[1] and "(200% at most)" in outcome.warnings[1]
    assert outcome.figures["assists"][1]["remedy"] in outcome.warnings[1] and not outcome.status


def test_followed_close_and_unaided(humanoid):
    def grades(**how):
        outcome = judged(humanoid, standing(humanoid), **how).outcome()
        grades = [outcome.figures[key] for key in ("followed", "close", "unaided")]
        return [*grades, len(outcome.warnings), outcome.status]

    assert grades() == [True, True, True, 0, 0]
    assert grades(assist=1e-3) == [True, True, False, 1, 0]
    assert grades(poses=sitting(humanoid, 0.42)) == [True, False, False, 1, 0]
    assert grades(poses=moved(humanoid, [1, 0, 0], 30)) == [False, False, False, 0, 3]


def test_an_obstacle_that_a_take_got_past_unaided_is_not_reported(humanoid):
    outcome = judged(humanoid, sitting(humanoid)).outcome()
    assert not outcome.figures["obstacles"] and not outcome.warnings


@pytest.mark.slow
def test_the_page_of_a_helped_take_has_its_cause_its_remedy_and_an_arrow(humanoid, tmp_path):
    clip = Clip("box", TIMES[:28], moved(humanoid, [0, 0, 0.5])[:28], False)
    take = handspring.simulate(clip, props="none")
    (assist,) = take.report()["assists"]
    assert assist["kind"] == "step" and assist["mean_assist"] == pytest.approx(1, abs=0.3)
    labels = [stretch.event.label for stretch in Timeline(take.dt, take.frames).stretches]
    assert labels == ["Helped: a missing step", "The end"]
    (arrow,), force = take.frames[14].markers, take.frames[14].physics["assist_force"]
    assert_allclose(np.cross(arrow.tip - arrow.position, force), 0, atol=1e-6)
    assert arrow.tip[2] - arrow.position[2] > 0.5
    take.write(tmp_path / "take.html")
    page = (tmp_path / "take.html").read_text(encoding="utf-8")
    assert page.count(assist["cause"][1:]) == page.count(assist["remedy"]) == 1
