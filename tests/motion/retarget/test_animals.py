"""Finding the legs in an animal's capture."""

import numpy as np
from numpy.testing import assert_allclose

from handspring.motion.formats import read_motion
from handspring.motion.formats.source_motion import SourceMotion
from handspring.motion.retarget.options import ImportOptions
from handspring.motion.retarget.robots.quadruped import find_animal


def test_a_root_on_the_floor_does_not_hide_the_feet(robots):
    dog = read_motion(robots / "trot.txt")
    points = np.concatenate([dog.poses.pos[:, :1] * [1, 0, 1], dog.poses.pos], axis=1)
    rigged = SourceMotion.of_points("rig", [-1, *(p + 1 for p in dog.parents)], points, 1 / 60)
    plain, rooted = (find_animal(motion, ImportOptions())[0] for motion in (dog, rigged))
    assert_allclose(rooted, plain)
