"""Gymnasium environments that are unusual, and ones that are wrong."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TimeLimit
from hypothesis import given
from hypothesis import strategies as st

from handspring.base.errors import InputError
from handspring.envs.gym.adapter import GymAdapter
from handspring.envs.gym.options import GymOptions
from handspring.envs.gym.wrappers import wrap
from handspring.envs.protocols import EnvSpec
from tests.support import refusal, set_words, tiny_settings, toy

ZERO = np.zeros(1, np.float32)
UNIT = spaces.Box(-1, 1, (1,))
SHAPINGS = [{}, {"frame_skip": 2, "frame_stack": 2, "reward_delay": 3}]


class Scripted(gymnasium.Env):
    """Its fifth step returns `fifth`, if that is given."""

    def __init__(self, fifth=(), start=(ZERO, {}), observes=UNIT, acts=UNIT):
        self.fifth, self.start = fifth, start
        self.observation_space, self.action_space = observes, acts

    def reset(self, *, seed=None, options=None):
        self.actions = []
        return self.start

    def step(self, action):
        self.actions.append(action)
        usual = self.start[0], -1.0, False, len(self.actions) == 20, {}
        return self.fifth if len(self.actions) == 5 and self.fifth != () else usual


def nan_reward():
    return Scripted((ZERO, np.nan, False, False, {}))


def play(make, action=0.0, steps=6, **shaping):
    env = GymAdapter(lambda: wrap(make(), GymOptions(**shaping), "mine"), 2, "mine")
    env.reset(seed=0)
    return env, [env.step(np.full(env.action_space.shape, action)) for _ in range(steps)]


@pytest.mark.parametrize("shaping", SHAPINGS, ids=["plain", "shaped"])
@pytest.mark.parametrize(
    ("fifth", "message"),
    [
        ((ZERO, np.nan, False, False, {}), "the reward is nan at step 5"),
        ((ZERO, np.float32([-np.inf]), False, False, {}), r"the reward is \[-inf\]"),
        ((ZERO, 1e300, False, False, {}), r"the reward is 1e\+300"),
        ((ZERO, None, False, False, {}), "the reward is None"),
        ((ZERO, np.ones(2), False, False, {}), r"the reward is \[1.0, 1.0\]"),
        ((ZERO, 0, np.ones(2), False, {}), "terminated is array"),
        ((ZERO, 0, False, False, None), "step's info is None"),
        ((ZERO, 0, False, {}), "step returns four values"),
        (None, "step returned None"),
        ((ZERO + np.inf, 0, True, False, {}), "an observation has inf at index 0"),
        ((np.zeros(3), 0, True, False, {}), "an observation has 3 values, but .* declares 1"),
        (({"x": 1}, 0, True, False, {}), "an observation does not fit Box"),
    ],
)
def test_a_wrong_step_is_named(fifth, message, shaping):
    with pytest.raises(InputError, match=f"--env mine: {message}"):
        play(lambda: Scripted(fifth), **shaping)


class Seedless(Scripted):
    def reset(self):
        return ZERO


GOALS = spaces.Dict(observation=UNIT, desired_goal=UNIT)
WRONG = {
    "step returns four values": lambda: TimeLimit(Scripted((ZERO, 0, False, {})), 9),
    "reset returned array": lambda: Scripted(start=np.zeros(2)),
    "reset must be written as": Seedless,
    "an observation has nan": lambda: Scripted(start=(ZERO * np.nan, {})),
    "an observation does not fit Discrete": lambda: Scripted((), (7, {}), spaces.Discrete(3)),
    "an observation's desired_goal does not fit": lambda: Scripted(
        (), ({"observation": ZERO}, {}), GOALS
    ),
    "remove the NormalizeObservation": lambda: TimeLimit(NormalizeObservation(Scripted()), 9),
    "remove the NormalizeReward": lambda: NormalizeReward(Scripted()),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_environment_is_named(message):
    with pytest.raises(InputError, match=f"--env mine: {message}"):
        play(WRONG[message])


def test_frozen_statistics_are_accepted():
    def frozen():
        env = NormalizeObservation(Scripted(start=(ZERO + 1, {})))
        env.obs_rms.var[:], env.update_running_mean = 4, False
        return env

    assert play(frozen)[1][-1][0] == pytest.approx(0.5)


@pytest.mark.parametrize("shaping", SHAPINGS, ids=["plain", "shaped"])
def test_arrays_of_one_value_count_as_that_value(shaping):
    fifth = ZERO, np.float32([[7]]), np.array([True]), 0, {"is_success": np.array([True])}
    _, steps = play(lambda: Scripted(fifth), steps=3 if shaping else 5, **shaping)
    assert sum(step[1] for step in steps).tolist() == [3, 3]
    assert steps[-1][2].all() and steps[-1][4]["success"].all()


@given(
    st.sampled_from([(np.int32, 3), (np.int8, 1), (np.float64, 0.1), (np.float16, 0.3)]),
    st.sampled_from([(), (1,), (2, 2)]),
    st.floats(-4, 4, width=32),
)
def test_an_action_becomes_the_nearest_member_of_its_space(kind, shape, action):
    dtype, bound = kind
    space = spaces.Box(dtype(-bound), dtype(bound), shape, dtype)
    env, _ = play(lambda: Scripted(acts=space), action, steps=1)
    (received,) = env.envs[0].unwrapped.actions
    assert space.contains(received)
    spacing = 0.5 if space.dtype.kind == "i" else 1e-3
    assert np.abs(received - np.clip(action, -bound, bound)).max() <= spacing


def test_a_diverged_policy_is_not_blamed_on_the_environment():
    env, _ = play(Scripted, np.nan, steps=1)
    assert env.envs[0].unwrapped.actions == [0]


@pytest.mark.parametrize("command", ["train", "eval", "record"])
def test_every_command_stops_at_a_nan(command, tiny_run, tmp_path, capsys):
    if command == "train":
        words = ["--arg_file", "args/ppo.txt", "--output_path", tmp_path, "--max_iters", 1]
        words += set_words(tiny_settings("args/ppo.txt"))
    else:
        words = [tiny_run("args/ppo.txt", env=toy("Echo"))]
        words += ["-o", tmp_path / "demos.npz"] * (command == "record")
    message = refusal(capsys, command, *words, "--env", f"{__file__}:nan_reward")
    assert "nan_reward: the reward is nan at step 5" in message


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_largest_number_is_no_bound_on_an_action(dtype):
    most = np.finfo(dtype).max
    acts = spaces.Box(np.array([-most, -2], dtype), np.array([most, 2], dtype), dtype=dtype)
    spec = EnvSpec.of(GymAdapter(lambda: Scripted(acts=acts), 1, "wide"))
    assert spec.action_high.tolist() == [np.inf, 2] and spec.actions.scale.tolist() == [1, 2]
