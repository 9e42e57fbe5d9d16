import numpy as np
import pytest

from handspring.motion.clips.gait import GAITS, Gait
from handspring.motion.datasets import named
from tests.golden import LATER_SCENES, SCENES, digest, raised_gait, write_inputs
from tests.support import TESTS

NEWER_MEASURES = ("hit_and_survived", "clip_speed_mps", "foot_slide_mps", "jitter_mps2")


@pytest.mark.parametrize("name", SCENES)
def test_a_scene_does_what_it_did_in_the_first_release(name, monkeypatch):
    monkeypatch.setitem(GAITS, "walk", Gait())  # the walks that the recording was made with
    monkeypatch.setitem(GAITS, "walk_left", Gait(speed=1.0, turn_rate=0.7))
    monkeypatch.setitem(GAITS, "walk_right", Gait(speed=1.0, turn_rate=-0.7))
    monkeypatch.setattr(named, "generate_gait", raised_gait)
    now = {key: values for key, values in digest(name).items() if not key.endswith(NEWER_MEASURES)}
    assert_recorded(now, name, "golden.npz")


@pytest.mark.parametrize("name", LATER_SCENES)
def test_a_scene_does_what_it_did_in_the_second_release(name, monkeypatch, tmp_path):
    monkeypatch.setattr(named, "generate_gait", raised_gait)
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    now = {key: values for key, values in digest(name).items() if "left_terrain" not in key}
    assert_recorded(now, name, "golden2.npz")


def assert_recorded(now, name, file):
    recorded = np.load(TESTS / "fixtures" / file)
    assert set(now) == {key for key in recorded if key.startswith(f"{name}/")}
    for key, values in now.items():
        # The tolerance is for another kind of CPU, which rounds differently.
        np.testing.assert_allclose(values, recorded[key], rtol=1e-4, atol=1e-4, err_msg=key)
