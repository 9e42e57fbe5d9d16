import numpy as np
import pytest

from handspring.base.paths import DATA_ROOT
from handspring.motion.characters.robot import read_robot
from handspring.motion.clips.clip import Clip
from handspring.motion.loading import load_character
from handspring.motion.retarget.robots.limbs import find_limbs
from handspring.motion.stands.stance import Stance


@pytest.fixture(scope="session")
def toys(robots):
    """By model: its stance and its motors."""
    made = {}
    for model, file in (("biped", "g1"), ("quadruped", "go2")):
        character = load_character(f"{model}.xml", [robots])
        motors = read_robot(DATA_ROOT / f"args/robots/{file}.json", character)
        made[model] = Stance(character, find_limbs(character), motors.values("default")), motors
    return made


def standing(stance, seconds=1.0, **moves):
    """The stand, with each joint or coordinate of `moves` changed by its function of time."""
    times = np.linspace(0, seconds, round(50 * seconds) + 1)
    qpos = np.tile(stance.pose, (len(times), 1))
    for name, move in moves.items():
        column = "xyz".index(name) if len(name) == 1 else stance.model.joint(name).qposadr[0]
        qpos[:, column] += move(times)
    return Clip("made", times, qpos, loop=False)
