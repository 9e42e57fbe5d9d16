"""Image observations, and actions that are several choices."""

import gymnasium
import numpy as np
import pytest
import scipy.signal
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import handspring
from handspring.cli import main
from handspring.envs.packing import Packing
from handspring.nets.choices import best_options
from handspring.nets.images import Image, ImageEncoder, pictures_in, plain_values
from handspring.nets.spec import Convolution
from handspring.storage.folder import open_checkpoint
from tests.support import make_world, refusal, set_words, start_quick_tensorflow, toy, train_tiny
from tests.toy_envs import Lamp

NET = {"Layers": [32], "Convolutions": [{"Filters": 3, "Size": 2, "Stride": 2}]}
NETS = {"ActorNet": NET, "CriticNet": NET}


def test_a_convolution_is_a_strided_correlation():
    rng, image = np.random.default_rng(0), Image(1, 9, 7, 2, "uint8")
    picture, kernel = rng.integers(256, size=(1, 9, 7, 2)), rng.normal(size=(3, 3, 2, 1))
    layer = ImageEncoder(0, image, (Convolution(Filters=1, Size=3, Stride=2),), "linear")
    weights = {"conv0_0.kernel": kernel, "conv0_0.bias": np.ones(1)}
    expected = scipy.signal.correlate(picture[0] / 255, kernel[..., 0], "valid")[::2, ::2] + 1
    assert_allclose(
        layer.in_numpy(np.zeros((1, 0)), {"image0": picture}, weights)[0], expected.ravel()
    )


@pytest.mark.parametrize(
    ("shape", "seen"),
    [
        ((6, 8), "hw->hw"),
        ((6, 8, 3), "hwc->hwc"),
        ((3, 6, 8), "chw->hwc"),
        ((2, 6, 8, 3), "fhwc->hwfc"),
        ((2, 3, 6, 8), "fchw->hwfc"),
    ],
)
@given(seed=st.integers(0, 99))
def test_packing_loses_nothing_and_finds_the_channels(shape, seen, seed):
    space = spaces.Dict(a=spaces.Box(0, 255, shape, np.uint8), b=spaces.Box(-9, 9, (3,)), seed=seed)
    packing, observation = Packing.of(space), space.sample()
    row, images = packing.pack(observation), (Image(*packing.images[0].frames(), "uint8"),)
    assert (row.dtype, row.size) == (np.uint8, observation["a"].size + 12)
    assert_array_equal(plain_values(row, images), observation["b"])
    expected = np.einsum(seen, observation["a"]).reshape(1, 6, 8, -1)
    assert_array_equal(pictures_in(row, images)[0], expected)
    assert_array_equal(Packing(packing.get_state()).pack(row), row)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4))
def test_each_choice_takes_the_best_of_its_own_options(choices):
    scores = np.random.default_rng(0).normal(size=(7, sum(choices)))
    parts = np.split(scores, np.cumsum(choices)[:-1], axis=1)
    assert_array_equal(best_options(scores, choices).T, [part.argmax(axis=1) for part in parts])


def test_the_probability_of_several_choices_is_the_product_of_theirs():
    actor = make_world("args/ppo_pixels.txt", settings=NETS, env=toy("Lamp")).agent.parts.actor
    chances = np.float32([[0.25, 0.75, 0.1, 0.2, 0.7]])
    policy = actor.distribution(np.log(chances))
    assert_allclose(policy.prob([[1, 2]]), [0.75 * 0.7], rtol=1e-5)
    assert_allclose(policy.entropy(), [-(chances * np.log(chances)).sum()], rtol=1e-5)


@pytest.fixture(scope="module")
def lamp_run(tmp_path_factory):
    start_quick_tensorflow()
    keys = NETS | {"BatchSize": 256, "MiniBatchSize": 32, "NumEnvs": 8, "Discount": 0}
    return handspring.train(
        "args/ppo_pixels.txt", env=toy("Lamp"), set=keys | {"ActorStepsize": 0.003}, max_iters=25,
        output_path=tmp_path_factory.mktemp("lamp"),
    )  # fmt: skip


@pytest.mark.slow
def test_ppo_learns_from_an_image_together_with_a_value_and_bc_copies_it(lamp_run, tmp_path):
    env, shown = toy("Lamp"), tmp_path / "shown.npz"
    assert handspring.evaluate(lamp_run, env=env)["return_mean"] > 9
    main(["record", str(lamp_run), "-o", str(shown), "--env", env, "--episodes", "30"])
    assert np.load(shown)["observations"].dtype == np.uint8
    keys = {"ActorNet": NET, "CloneStepsize": 0.01, "TestEpisodes": 0}
    pupil = handspring.train(
        "args/bc.txt", env=env, demo_file=shown, set=keys, max_iters=8, output_path=tmp_path / "bc"
    )
    assert handspring.evaluate(pupil, env=env)["return_mean"] > 9


def test_a_policy_takes_the_environments_own_observations_in_python_and_onnx(lamp_run, tmp_path):
    runtime, env = pytest.importorskip("onnxruntime"), Lamp()
    seen = [env.reset(seed=seed)[0] for seed in range(40)]
    policy, batch = (
        handspring.load_policy(lamp_run),
        {k: np.array([s[k] for s in seen]) for k in seen[0]},
    )
    actions = policy.act(batch)
    assert_array_equal(actions, [policy.act(one) for one in seen])
    main(["export", str(lamp_run), "-o", str(tmp_path / "lamp.onnx")])
    plain = np.c_[np.eye(2)[batch["flip"] - 3], batch["speed"]].astype(np.float32)
    feed = {"observation": plain, "image_camera": batch["camera"], "image_depth": batch["depth"]}
    assert_array_equal(runtime.InferenceSession(tmp_path / "lamp.onnx").run(None, feed)[0], actions)
    assert actions.shape == (40, 2) and len(set(actions[:, 0])) == 2


def test_keras_numpy_and_onnx_agree_on_a_stack_of_frames_with_memory(tmp_path):
    runtime, net = pytest.importorskip("onnxruntime"), NET | {"Memory": {"Units": 3}}
    options = {"env": toy("Pixels"), "frame_stack": 2}
    keys = NETS | {"ActorNet": net, "ActorInitOutputScale": 0.3, "SequenceLength": 2}
    run = train_tiny("args/ppo_pixels.txt", tmp_path / "run", set=keys, max_iters=0, **options)
    world = make_world("args/ppo_pixels.txt", settings=keys, **options)
    world.restore(open_checkpoint(str(run)))
    frames = np.random.default_rng(0).integers(256, size=(4, 2, 8, 8, 3), dtype=np.uint8)
    expected = world.agent.parts.actor(frames.reshape(4, -1))
    assert_allclose(handspring.load_policy(run).act(frames), expected, atol=1e-5)
    main(["export", str(run), "-o", str(tmp_path / "a.onnx")])
    feed = {"image": frames, "state_memory": np.zeros((4, 3), np.float32)}
    assert_allclose(
        runtime.InferenceSession(tmp_path / "a.onnx").run(None, feed)[0], expected, 0, 1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["sac", "pg", "trpo"])
def test_other_agents_train_their_convolutions_and_buffer_bytes(recipe, tmp_path):
    run = train_tiny(f"args/{recipe}.txt", tmp_path, env=toy("Pixels"), set=NETS)
    first, last = (open_checkpoint(str(path)) for path in sorted(run.glob("checkpoints/0*")))
    kernels = [t["agent"]["networks"]["actor"]["weights"]["conv0_0.kernel"] for t in (first, last)]
    assert not np.array_equal(*kernels)
    buffers = last["ranks"]["0"]["agent"]["buffers"].values()
    shapes = {(b["rows"]["inputs"].dtype.name, b["rows"]["inputs"].shape[1]) for b in buffers}
    assert shapes == (set() if recipe == "trpo" else {("uint8", 192)})


@pytest.mark.slow
def test_buttons_are_pressed_as_the_space_declares(tmp_path):
    run = train_tiny("args/trpo.txt", tmp_path, env=toy("Buttons"))
    assert handspring.load_policy(run).act(np.zeros(1)) in gymnasium.spaces.MultiDiscrete([2] * 3)


@pytest.mark.parametrize(
    ("recipe", "env", "keys", "says"),
    [
        ("trpo", "Pixels", {}, "ActorNet.Convolutions: the environment shows images"),
        ("trpo", "Pixels", NETS | {"Baseline": "linear"}, "cannot learn from images"),
        ("mppi", "Pixels", {}, "cannot learn from images"),
        ("trpo", "Echo", NETS, "shows no image"),
        (
            "trpo",
            "Pixels",
            {"ActorNet": NET | {"Convolutions": [{"Filters": 1, "Size": 9}]}},
            "only 8 by 8",
        ),
        ("mbnpg", "Buttons", {}, "cannot take MultiDiscrete"),
        ("sac", "Buttons", {}, "needs continuous actions"),
    ],
)
def test_an_agent_that_cannot_use_the_environment_says_so(recipe, env, keys, says, capsys):
    words = ["train", "--arg_file", f"args/{recipe}.txt", "--env", toy(env), *set_words(keys)]
    assert says in refusal(capsys, *words)
