import numpy as np
import pytest

from handspring.motion.clips.gait import GAITS, Gait
from handspring.motion.datasets import one_clip as clip_sources
from tests.golden import SCENES, digest, raised_gait
from tests.support import TESTS

NEWER_MEASURES = ("hit_and_survived", "clip_speed_mps", "foot_slide_mps", "jitter_mps2")


@pytest.mark.parametrize("name", SCENES)
def test_a_scene_does_what_it_did_in_the_first_release(name, monkeypatch):
    monkeypatch.setitem(GAITS, "walk", Gait())  # the walks that the recording was made with
    monkeypatch.setitem(GAITS, "walk_left", Gait(speed=1.0, turn_rate=0.7))
    monkeypatch.setitem(GAITS, "walk_right", Gait(speed=1.0, turn_rate=-0.7))
    monkeypatch.setattr(clip_sources, "generate_gait", raised_gait)
    recorded, now = np.load(TESTS / "fixtures" / "golden.npz"), digest(name)
    now = {key: values for key, values in now.items() if not key.endswith(NEWER_MEASURES)}
    assert set(now) == {key for key in recorded if key.startswith(f"{name}/")}
    for key, values in now.items():
        # The tolerance is for another kind of CPU, which rounds differently.
        np.testing.assert_allclose(values, recorded[key], rtol=1e-4, atol=1e-4, err_msg=key)
