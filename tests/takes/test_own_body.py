"""`handspring simulate` on a body that is built from the rig."""

from pathlib import Path

import numpy as np
import pytest

import handspring
from handspring.motion.formats import read_motion
from tests.creatures import animal, save
from tests.support import refusal


@pytest.mark.slow
@pytest.mark.parametrize("size", [0.06, 1, 9])
def test_an_animal_of_any_size_trots_by_itself_and_comes_back_on_its_rig(size):
    motion = animal(frames=13, size=size)
    source = save(motion, Path("animal.bvh"))
    report = handspring.simulate(source, output="take.bvh", units="m").report()
    assert report["unaided"]
    apart = read_motion(Path("take.bvh")).poses.pos - read_motion(source).poses.pos
    assert 0 < np.linalg.norm(apart, axis=2).mean() < 0.02 * size


@pytest.mark.slow
def test_a_saved_body_can_be_edited_and_then_simulated_or_trained():
    source, short = save(animal(frames=7), Path("dog.glb")), {"seconds": 0.1}
    first = handspring.simulate(source, save_body="dog.xml", **short)
    again = handspring.simulate(source, character_files="dog.xml", **short)
    assert np.array_equal(first.qpos, again.qpos)

    text = Path("dog.xml").read_text()
    Path("dog.xml").write_text(text.replace("<freejoint", '<geom size="0.05" mass="3"/><freejoint'))
    scene = handspring.make_env("args/tracking.txt", character_files="dog.xml", motion_file=source)
    scene.reset(seed=0)
    assert scene.step(np.zeros(scene.action_space.shape))[1] > 0.3


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("builtin:walk --body rig", "--body rig is for one motion capture file"),
        ("dog.bvh --body rig --fit", "--fit has no effect"),
        ("dog.bvh --body rig --no_search", "--body has no effect"),
        ("dog.bvh --body humanoid --save_body dog.xml", "--save_body has no effect"),
        ("dog.bvh --units mm", "with --units mm the body spans"),
    ],
)
def test_flags_that_do_not_go_with_it_are_refused(flags, said, capsys):
    save(animal(frames=3), Path("dog.bvh"))
    assert said in refusal(capsys, "simulate", *flags.split())
