import shlex
from dataclasses import replace

import numpy as np
import pytest

from handspring.base.errors import InputError
from handspring.config.options import parse_options
from handspring.factories import stands
from handspring.factories.choosing import load_factory
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.cached import CachedClips
from handspring.motion.loading import load_clips
from handspring.optimiser import leads
from handspring.storage import stored_clips


def loaded(words, stored=None):
    return load_factory(parse_options(shlex.split(words)), stored)


@pytest.fixture(scope="module")
def biped(robots):
    return f"--scene robot --robot_file args/robots/g1.json --character_files {robots}/biped.xml"


@pytest.fixture(scope="module")
def walk(robots):
    return f"--motion_file {robots}/walk.csv --motion_fps 60"


@pytest.fixture(scope="module")
def led(biped, walk):
    return loaded(f"{biped} {walk}")


def test_a_checkpoint_keeps_its_motion_even_if_the_planner_changes(led, biped, walk, monkeypatch):
    (clip,), stored = led.clips, led.get_state()
    assert clip.lead_in and clip.lead_out
    monkeypatch.setattr(stands, "with_leads", None)
    for words in ("", f"{biped} {walk}"):
        assert loaded(words, stored).settings() == led.settings()
    assert stands.stand_to_stand(clip, led.character, led.spec.entities.main.actuators) is clip
    with pytest.raises(InputError, match="--leads has no effect without --motion_file"):
        loaded("--leads optimised", stored)


def test_a_run_from_before_leads_keeps_its_bare_clip_and_a_shipped_policy_gets_them(
    led, biped, walk
):
    bare = loaded(f"{biped} {walk} --leads none")
    stored = bare.get_state()
    del stored["scene"]["leads"], stored["scene"]["repeat"]
    for words in ("", f"{biped} {walk}"):
        assert loaded(words, stored).clips[0].digest() == bare.clips[0].digest()
    stored["characters"]["character"] |= {"character": None, "clips": {}}
    assert loaded(f"{biped} {walk}", stored).clips[0].digest() == led.clips[0].digest()


@pytest.mark.slow
def test_a_loop_is_repeated_as_asked_and_a_gait_is_left_alone(biped, walk, robots, monkeypatch):
    monkeypatch.setattr(stands, "MAX_SECONDS", 60)
    (cycle,), (clip,) = (loaded(f"{biped} {more}").clips for more in ("--leads none", "--repeat 3"))
    assert clip.duration - clip.lead_in - clip.lead_out == pytest.approx(3 * cycle.duration)
    for words, said in ((f"{walk} --repeat 2", "no effect"), ("--repeat 1000", "or fewer")):
        with pytest.raises(InputError, match=said):
            loaded(f"{biped} {words}")
    dog = (
        f"--character_files {robots}/quadruped.xml --motion_file {robots}/trot.txt --motion_fps 60"
    )
    (gait,) = loaded(f"--arg_file args/go2.txt {dog}").clips
    assert gait.loop and not gait.lead_in


@pytest.mark.slow
def test_anothers_named_clip_is_stored_as_its_leads_alone(led, monkeypatch):
    (cycle,) = load_clips("builtin:walk", led.character, [])
    monkeypatch.setattr(stored_clips, "named_clip", lambda *_: replace(cycle, name="mocap:walk"))
    actuators = led.spec.entities.main.actuators
    clip = stands.stand_to_stand(replace(cycle, name="mocap:walk"), led.character, actuators)
    stored = stored_clips.store_clips([clip])
    assert len(stored["0"]["leads"]) == (~clip.own_frames).sum() and "qpos" not in stored["0"]
    (again,) = stored_clips.restore_clips(stored, led.character)
    assert np.abs(led.character.difference(again.qpos, clip.qpos)).max() < 1e-6


def test_a_large_library_is_planned_once(led, biped, walk, monkeypatch):
    main = led.spec.entities.main
    library = CachedClips.write(loaded(f"{biped} {walk} --leads none").clips, "library")
    asked = replace(main, clips=library), led.config, parse_options([]), {}
    first = stands.scene_clips(*asked)
    assert first[0].digest() == led.clips[0].digest() and first[0].lead_in == led.clips[0].lead_in
    monkeypatch.setattr(stands, "with_leads", None)
    assert stands.scene_clips(*asked).sha256 == first.sha256


@pytest.mark.slow
def test_optimised_leads_leave_the_clip_and_the_stand_alone_and_are_cached(
    led, biped, walk, monkeypatch, caplog
):
    monkeypatch.setattr(stands, "MOST_OPTIMISED", 1)
    (planned,), (clip,) = led.clips, loaded(f"{biped} {walk}").clips
    assert "no way" not in caplog.text
    assert np.array_equal(clip.qpos[clip.own_frames], planned.qpos[clip.own_frames])
    assert clip.qpos[[0, -1], 2:] == pytest.approx(planned.qpos[[0, -1], 2:])
    moved = np.subtract(
        *(forward_kinematics(led.character, c.qpos).joint_pos for c in (clip, planned))
    )
    for part in (clip.times < clip.lead_in, clip.times > clip.duration - clip.lead_out):
        assert 0.001 < np.abs(moved[part]).max() < 0.2
    monkeypatch.setattr(leads, "optimise_lead", None)
    assert loaded(f"{biped} {walk} --leads optimised").clips[0].digest() == clip.digest()


@pytest.mark.slow
def test_a_lead_that_cannot_be_performed_stays_as_planned_with_a_warning(
    biped, monkeypatch, caplog
):
    monkeypatch.setattr(leads, "optimise_lead", lambda *_: None)
    planned, kept = (
        loaded(f"{biped} --repeat 2 --leads {how}") for how in ("planned", "optimised")
    )
    assert kept.clips[0].digest() == planned.clips[0].digest() and "--start" in caplog.text
