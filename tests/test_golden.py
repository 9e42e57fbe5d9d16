import numpy as np
import pytest

from tests.golden import SCENES, digest
from tests.support import TESTS


@pytest.mark.parametrize("name", SCENES)
def test_a_scene_does_what_it_did_in_the_first_release(name):
    recorded, now = np.load(TESTS / "fixtures" / "golden.npz"), digest(name)
    assert set(now) == {key for key in recorded if key.startswith(f"{name}/")}
    for key, values in now.items():
        # The tolerance is for another kind of CPU, which rounds differently.
        np.testing.assert_allclose(values, recorded[key], rtol=1e-4, atol=1e-4, err_msg=key)
