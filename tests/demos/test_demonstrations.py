"""Demonstrations from archives, pickles and Minari, sound and otherwise."""

import contextlib
import json
import os
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import handspring
from handspring.base.errors import InputError
from handspring.cli import main
from handspring.config.options import parse_options
from handspring.demos.episodes import check_episodes
from handspring.demos.minari_dataset import read_minari
from handspring.demos.npz import read_demo_npz
from handspring.demos.pickles import read_pickle
from handspring.envs.gym.adapter import GymAdapter
from handspring.envs.protocols import EnvSpec, as_vector
from handspring.run.experiment import new_experiment
from tests.support import make_scene, refusal, train_tiny, weights

RNG = np.random.default_rng(0)
STATES, ACTIONS = RNG.normal(size=(7, 6)), RNG.uniform(-1, 1, (7, 2))
EPISODES = [{"observations": STATES[part], "actions": ACTIONS[part]} for part in np.s_[:3, 3:]]
ENDS = np.arange(7) == 2
SPEC = EnvSpec.of(make_scene("--env Handspring/PointMass-v0"))


def load(path, *words):
    words = ["--arg_file", "args/bc.txt", "--demo_file", str(path), *words]
    return new_experiment(parse_options(words)).demonstrations


def assert_is_ours(shown):
    assert_allclose(np.c_[shown.inputs, shown.actions], np.c_[STATES, ACTIONS], rtol=1e-6)
    assert shown.has_next.tolist() == [1, 1, 0, 1, 1, 1, 0]
    assert_array_equal(shown.next_inputs[shown.has_next], shown.inputs[[1, 2, 4, 5, 6]])


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize(
    "saved_as",
    [np.array, np.asfortranarray, np.ndarray.tolist, list, lambda a: a.astype(">f4")],
    ids=["array", "fortran", "lists", "rows", "big-endian"],
)
def test_pickles_of_every_protocol_and_layout(tmp_path, protocol, saved_as):
    extra = {"init_state_dict": {"qpos": np.zeros(3), "mass": np.float64(1)}}
    episodes = [{key: saved_as(v) for key, v in episode.items()} | extra for episode in EPISODES]
    (tmp_path / "demos.pkl").write_bytes(pickle.dumps(episodes, protocol))
    assert_is_ours(load(tmp_path / "demos.pkl"))


@pytest.mark.parametrize(
    "key",
    [
        "truncations",
        "timeouts",
        "Terminations",
        "terminals",
        "terminated",
        "truncated",
        "dones",
        "episode_starts",
    ],
)
def test_archives(tmp_path, key):
    flags = {key: np.isin(np.arange(7), [0, 3]) if key == "episode_starts" else ENDS}
    np.savez_compressed(tmp_path / "demos.npz", observations=STATES, actions=ACTIONS, **flags)
    shown = load(tmp_path / "demos.npz")
    assert_is_ours(shown)
    assert shown.terminated.sum() == key.lower().startswith("termin")
    assert len(load(tmp_path / "demos.npz", "--demo_episodes", "1").inputs) == 3


def test_an_archive_of_one_episode_may_hold_its_last_observation(tmp_path):
    path, arrays = tmp_path / "demos.npz", {"observations": STATES, "actions": ACTIONS[:6]}
    np.savez(path, **arrays, terminated=np.arange(6) == 5)
    shown = load(path)
    assert shown.has_next.all() and shown.terminated.tolist() == [0] * 5 + [1]
    np.savez(path, **arrays, terminated=ENDS[:6])
    with pytest.raises(InputError, match="observations has shape"):
        load(path)


def test_another_format_is_answered_with_those_that_are_read(tmp_path):
    np.savetxt(tmp_path / "demos.csv", STATES, delimiter=",")
    with pytest.raises(InputError, match=r"\(.npz\), a pickled list of episodes, or a Minari"):
        load(tmp_path / "demos.csv")


def test_a_pickle_runs_nothing_that_it_names(tmp_path, capsys):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "demos.pickle").write_bytes(pickle.dumps([EPISODES[0] | {"info": Maker()}]))
    words = ["--arg_file", "args/bc.txt", "--demo_file", tmp_path / "demos.pickle"]
    assert "mkdir, and only NumPy arrays" in refusal(capsys, "train", *words)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": STATES[:, :5]}, "episode 1: its observations have 5 values"),
        ({"actions": STATES}, "its actions have 6 values"),
        ({"actions": ACTIONS[:4]}, "7 observations and 4 actions"),
        ({"actions": np.where(ENDS[:, None], np.nan, ACTIONS)}, "step 2: actions has nan"),
        ({"actions": ACTIONS[:0]}, "has no actions"),
        ({"actions": "left"}, "array of numbers"),
        ({"actions": [[0, 1], [0]]}, "array of numbers"),
        ({"actions": ACTIONS.astype(object)}, "other than numbers"),
        ({"actions": [[0] * 10**4] * 10**5}, "array of numbers"),
    ],
)
def test_bad_episodes_are_named(tmp_path, change, message):
    episode = {"observations": STATES, "actions": ACTIONS} | change
    (tmp_path / "demos.pickle").write_bytes(pickle.dumps([EPISODES[0], episode]))
    with pytest.raises(InputError, match=message):
        load(tmp_path / "demos.pickle")


@given(st.data(), st.sampled_from(["pickle", "npz"]))
def test_a_damaged_file_loads_or_is_refused(tmp_path_factory, data, kind):
    path = tmp_path_factory.getbasetemp() / f"damaged.{kind}"
    if kind == "npz":
        np.savez(path, observations=STATES, actions=ACTIONS, truncations=ENDS)
    raw = bytearray(path.read_bytes() if kind == "npz" else pickle.dumps(EPISODES))
    for _ in range(data.draw(st.integers(0, 3))):
        raw[data.draw(st.integers(0, len(raw) - 1))] = data.draw(st.integers(0, 255))
    path.write_bytes(raw[: data.draw(st.sampled_from([None, None, 0, 300]))])
    with contextlib.suppress(InputError):
        episodes = check_episodes(
            (read_demo_npz if kind == "npz" else read_pickle)(path), SPEC, "x"
        )
        assert all(np.isfinite(episode["observations"]).all() for episode in episodes)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_by_id_or_folder_and_never_by_running_its_environment(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    ends = {"terminations": np.arange(6) == 5, "truncations": np.zeros(6, bool)}
    episode = EpisodeBuffer(observations=STATES, actions=ACTIONS[:6], rewards=np.zeros(6), **ends)
    env = gymnasium.make("Handspring/PointMass-v0")
    minari.create_dataset_from_buffers("ours/mass-v0", [episode], env)
    for name in ("ours/mass-v0", tmp_path / "ours/mass-v0/data/main_data.hdf5"):
        shown = load(name)
        assert_allclose(shown.next_inputs, STATES[1:], rtol=1e-6)
        assert shown.has_next.all() and shown.terminated.tolist() == ends["terminations"].tolist()
    path = tmp_path / "ours/mass-v0/data/metadata.json"
    path.write_text(
        json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "action_space"})
    )
    with pytest.raises(InputError, match="lacks observation_space or action_space"):
        load("ours/mass-v0")


CELL = spaces.Discrete(4, start=3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "observed",
    [
        CELL,
        spaces.MultiDiscrete([2, 3]),
        spaces.Tuple([CELL, spaces.MultiBinary(2)]),
        spaces.Dict([("z", CELL), ("a", spaces.Box(-1, 1, (2, 2)))]),
        spaces.Dict(observation=CELL, achieved_goal=CELL, desired_goal=spaces.Discrete(2)),
    ],
    ids=["discrete", "several", "tuple", "unsorted", "goal"],
)
def test_minari_data_is_flattened_as_the_environments_is(observed, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    class Noise(gymnasium.Env):
        observation_space, action_space = observed, spaces.Discrete(3, start=-1)
        seen, taken = [], []

        def reset(self, *, seed=None, options=None):
            self.seen.append(observed.sample())
            return self.seen[-1], {}

        def step(self, action):
            self.taken.append(action)
            return self.reset()[0], 0.0, False, False, {}

    observed.seed(0)
    env, chosen = GymAdapter(Noise, 1, "noise"), [2, 0, 1]
    inputs = [env.reset(seed=0)[0], *(env.step(np.array([action]))[0] for action in chosen)]
    seen = concatenate(observed, Noise.seen, create_empty_array(observed, 4))
    rest = {key: np.zeros(3) for key in ("rewards", "terminations", "truncations")}
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    minari.create_dataset_from_buffers(
        "noise-v0",
        [EpisodeBuffer(observations=seen, actions=np.array(Noise.taken), **rest)],
        observation_space=observed,
        action_space=Noise.action_space,
    )
    (episode,) = check_episodes(read_minari(tmp_path / "noise-v0/data"), EnvSpec.of(env), "noise")
    assert_array_equal(episode["observations"], np.vstack([*map(as_vector, inputs)]))
    assert episode["actions"].tolist() == chosen


def test_the_adroit_demonstrations(outside_data):
    episodes = list(read_pickle(outside_data / "adroit/door-v0_demos.pickle"))
    assert len(episodes) == 25 and sum(len(episode["actions"]) for episode in episodes) > 6700
    assert (episodes[0]["observations"].shape[1], episodes[0]["actions"].shape[1]) == (39, 28)


@pytest.mark.parametrize("agent", ["reinforce", "her"])
def test_recorded_episodes_hold_the_policys_actions(agent, tiny_run, tmp_path):
    run, path = tiny_run(f"args/{agent}.txt"), tmp_path / "demos.npz"
    main(["record", str(run), "-o", str(path), "--episodes", "3"])
    shown = load(path, "--env", parse_options(["--arg_file", f"args/{agent}.txt"]).run.env)
    assert len(list(read_demo_npz(path))) == 3 and shown.has_next.all()
    assert_allclose(handspring.load_policy(run).act(shown.inputs), shown.actions, atol=1e-6)


@pytest.mark.slow
def test_a_transform_adds_episodes_and_a_resumed_run_needs_neither_it_nor_the_file(tmp_path):
    code, path = tmp_path / "mirror.py", tmp_path / "demos.pickle"
    code.write_text("both = lambda e, rng: [e, {k: -e[k] for k in ('observations', 'actions')}]")
    path.write_bytes(pickle.dumps(EPISODES))
    assert_allclose(
        load(path, "--demo_transform", f"{code}:both").actions[3:6], -ACTIONS[:3], rtol=1e-6
    )
    options = {"demo_file": path, "demo_transform": f"{code}:both"}
    whole = train_tiny("args/bc.txt", tmp_path / "whole", **options)
    run = train_tiny("args/bc.txt", tmp_path / "run", max_iters=1, **options)
    code.unlink(), path.unlink()
    assert weights(handspring.train(output_path=run, resume=True, max_iters=2)) == weights(whole)


@pytest.mark.slow
def test_dumped_rollouts_load_as_demonstrations(tmp_path):
    run = train_tiny("args/dapg.txt", tmp_path, dump_rollouts=True)
    assert [len(load(path).inputs) for path in sorted(run.glob("rollouts/*"))] == [125, 125]
