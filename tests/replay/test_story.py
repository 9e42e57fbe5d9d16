"""What a replay says: what was asked, the measure that decides, the events and the verdict."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handspring.base.outcome import Outcome
from handspring.config.options import parse_options
from handspring.evaluation.trained import open_trained
from handspring.motion import rotations
from handspring.motion.formats.deepmimic import write_clip
from handspring.replay.display.page import write_page
from handspring.replay.frames import Ending, Frame, Timeline, first_episode, verdict_of
from handspring.replay.players import record
from handspring.replay.steering import DEFAULT_POLICY
from handspring.replay.steering.player import SteeredPlayer
from handspring.replay.steering.script import Script
from handspring.replay.story import ASSIST, FALL, NOTE, ORDER, PUSH, Event, Measure, Verdict
from tests.envs.test_entities import BOX, PARTNER
from tests.replay.test_replay import NO_FALLS, player_of


def words_of(source, frames, folder):
    """The page's text, as a reader with scripts off has it."""
    write_page(source, frames, folder / "page.html")
    page = (folder / "page.html").read_text(encoding="utf-8")
    page = re.sub(r"<(script|style|template)\b.*?</\1>|<wbr>", "", page, flags=re.DOTALL)
    return " ".join(re.sub("<[^>]*>", " ", page).split())


def steered(rows, *keys, clips="args/datasets/steering.json"):
    """Each row is a time, a speed, and a push towards +Y."""
    times, speeds, pushes = np.array(rows, dtype=float).T
    script = Script(times, speeds, 0 * times, np.c_[0 * times, pushes])
    options = parse_options(["--motion_file", str(clips), *keys])
    return SteeredPlayer(open_trained(DEFAULT_POLICY, options), 0, script)


def in_scene(folder, policy, *keys, **sections):
    (folder / "scene.json").write_text(json.dumps(sections))
    return player_of(policy, "--scene_file", folder / "scene.json", *keys)


def pushes(speed):
    return {"push": {"Every": [0.5, 0.5], "Speed": speed, "During": "always"}}


def kinds(frames):
    return [(one.event.kind, one.first) for one in Timeline(1, frames).stretches]


@pytest.mark.slow
def test_a_steered_fall_that_ends_no_episode_is_marked_and_explained(tmp_path, humanoid, walk):
    rising = np.tile(humanoid.model.qpos0, (len(walk.qpos), 1))
    rising[:, 2] = np.linspace(0.15, 0.9, len(rising))  # a get-up, so that it is left to try
    rising[:, 3:7] = rotations.about(1, np.linspace(np.pi / 2, 0, len(rising)))
    write_clip(replace(walk, qpos=rising, loop=False), humanoid, tmp_path / "rise.txt")
    clips = [{"File": name} for name in ("builtin:stand", "builtin:walk", "rise.txt")]
    (tmp_path / "clips.json").write_text(json.dumps({"Motions": clips}))
    player = steered([(0, 1.2, 0), (1, 1.2, 4)], clips=tmp_path / "clips.json")
    frames = record(player, 3)
    assert {frame.ending for frame in frames} == {None} and player.report()["falls"] == 1

    lying = next(i for i, frame in enumerate(frames) if frame.readings[0].fails)
    assert frames[lying].qpos[2] < 0.45 and kinds(frames) == [(ORDER, 0), (PUSH, 30), (FALL, lying)]
    words = words_of(player, frames, tmp_path)
    assert "No falls" not in words and "1 fall A push of 4 m/s" in words
    assert "Push more gently" in words and f"Fallen {lying / 30:.2f} to 3.00 s" in words


@pytest.mark.slow
def test_a_steered_character_that_stays_down_falls_once():
    player = steered([(0, 0, 0), (0.2, 0, 4)])
    frames = record(player, 3)
    assert [kind for kind, _ in kinds(frames)] == [ORDER, PUSH, FALL, NOTE]
    assert verdict_of(player, frames)[:2] == ("1 fall", True)


@pytest.mark.slow
def test_orders_and_pushes_are_marked_and_drawn_and_a_stop_has_no_arrow(tmp_path):
    player = steered([(0, 1, 0), (1, 1, 0.3), (2, 0, 0)])
    frames = record(player, 3.5)
    assert kinds(frames) == [(ORDER, 0), (PUSH, 30), (ORDER, 60)]
    assert [len(frames[index].markers) for index in (29, 30, 50, 60)] == [1, 2, 1, 0]
    push = frames[30].markers[1]
    assert push.label == "A push" and np.argmax(push.tip - push.position) == 1
    speeds = np.array([frames[index].readings[1][1:] for index in (55, -1)])
    assert speeds == pytest.approx(np.array([[1, 1], [0, 0]]), abs=0.3)
    words = words_of(player, frames, tmp_path)
    assert "asked to go where the arrow points" in words and "No falls" in words
    assert "Asked to stop 2.00 s" in words and "The direction asked for" in words


@pytest.mark.slow
def test_a_fall_in_the_get_up_task_counts(tmp_path):
    getup = {"Commands": {"getup": {}}, "Terminations": {"fall": {"Term": "fall_when_up"}}}
    player = in_scene(tmp_path, "walk", "--getup_motion_ids", 0, Events=pushes(3), **getup)
    frames = record(player, 3)
    assert not any(frame.ending for frame in frames) and frames[-1].qpos[2] < 0.5
    assert verdict_of(player, frames).failed and FALL in dict(kinds(frames))


def test_a_scene_files_pushes_are_marked(tmp_path):
    frames = record(in_scene(tmp_path, "walk", Events=pushes(0.1)), 1.2)
    assert kinds(frames) == [(PUSH, 15), (PUSH, 30)]


@pytest.mark.parametrize(
    ("rule", "name", "bound"),
    [
        ({"lost": {"Distance": 0.005}}, "distance from the clip", "above 0.005 m"),
        ({"strayed": {"Distance": 0.004, "During": "always"}}, "pose error", "above 0.004 m"),
        ({"wrong_height": {"Distance": 0.003}}, "height error", "above 0.003 m"),
    ],
)
def test_the_first_curve_crosses_its_limit_at_the_failure(tmp_path, rule, name, bound):
    player = in_scene(tmp_path, "backflip", "--motion_file", "builtin:walk", Terminations=rule)
    frames = first_episode(record(player, 1))
    assert f"The {name} went {bound}." in words_of(player, frames, tmp_path)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    curve = json.loads(re.search('application/json">(.*?)</script>', page)[1])["curves"][0]
    assert (curve["name"].lower(), curve["rule"]) == (name, f"fails {bound}")
    assert max(curve["values"][:-1]) <= curve["limit"] <= curve["values"][-1]


@pytest.mark.slow
def test_a_fall_names_the_part_that_touched_the_ground(humanoid):
    player = player_of("backflip", "--motion_file", "builtin:walk")
    frames = first_episode(record(player, 3))
    assert [frame.readings[0].fails for frame in frames] == [False] * (len(frames) - 1) + [True]
    cause, remedy = verdict_of(player, frames).reasons
    part = re.fullmatch("The (.*) touched the ground.", cause)[1].replace(" ", "_")
    assert frames[-1].physics["contacts"][humanoid.bodies.index(part)] and "Train" in remedy


def test_a_scene_with_no_rule_against_falling_claims_none(tmp_path):
    player = in_scene(tmp_path, "walk", *NO_FALLS, Events=pushes(3))
    assert verdict_of(player, record(player, 2)).summary == "Falls are not judged here"


@pytest.mark.slow
def test_a_partners_fall_is_not_put_down_to_the_main_character(tmp_path):
    rule = {"other": {"Term": "fall", "Entity": "partner"}}
    player = in_scene(
        tmp_path, "walk", Entities={"partner": PARTNER, "box": BOX}, Terminations=rule
    )
    words = words_of(player, first_episode(record(player, 4)), tmp_path)
    assert "another character that failed: partner" in words and "touched the ground" not in words
    assert "Another character" in words and "Prop: box" in words


def test_a_verdict_repeats_a_commands_account():
    failed = Outcome(failure="Lost at 1.5 s. At 1.0 s, a box is missing. Add one.")
    reasons = ["At 1.0 s, a box is missing.", "Add one."]
    assert Verdict.of(failed, "Followed.") == ("Lost at 1.5 s", True, reasons)
    assert Verdict.of(Outcome(warnings=reasons), "Followed.") == ("Followed", False, reasons)


def test_leaving_the_terrain_is_not_finishing():
    frames = [Frame(np.zeros(1), ending=Ending("off_terrain", False))]
    assert kinds(frames) == [(NOTE, 0)] and "finished" not in Timeline(1, frames).verdict().summary


def test_the_key_lists_only_what_the_page_has(tmp_path):
    player = player_of("terrain")
    words = words_of(player, record(player, 0.1), tmp_path)
    assert "asked to follow the motion of builtin:walk over uneven ground" in words
    assert all(word in words for word in ("ghost", "Critic", "Scenery: stairs", "needs JavaScript"))
    assert not any(word in words for word in ("A push", "A fall", "episode", "Speed."))
    bare = [Frame(frame.qpos) for frame in record(player, 0.1)]
    assert not re.search("ghost|Critic|Pose error", words_of(player, bare, tmp_path))


@given(st.lists(st.sets(st.sampled_from("abc")), max_size=20))
def test_equal_events_in_consecutive_frames_are_one_stretch(labels):
    frames = [Frame(np.zeros(1), events=[Event(ASSIST, one) for one in now]) for now in labels]
    rebuilt = [set() for _ in labels]
    for stretch in Timeline(1, frames).stretches:
        label = stretch.event.label
        assert stretch.first == 0 or label not in labels[stretch.first - 1]
        for now in rebuilt[stretch.first : stretch.last + 1]:
            now.add(label)
    assert rebuilt == labels


@given(st.lists(st.floats(-1e6, 1e6), min_size=1), st.none() | st.floats(0.01, 100))
def test_a_scale_holds_the_limit_or_else_every_value(values, limit):
    values = np.round(values, 4)
    low, top = Measure("", "", "", limit).scale(values)
    assert low < top and low <= values.min() + 1e-8
    assert limit < top < 3.1 * limit if limit else top >= values.max() - 1e-8
