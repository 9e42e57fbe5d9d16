"""Recurrent networks: their cells, their sequences, and the agents that train them."""

import shutil

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import handspring
from handspring.agents.common.sequences import Sequences, episode_memory, memory_column, recall
from handspring.cli import main
from handspring.envs.protocols import Scaling
from handspring.nets.heads import Head
from handspring.nets.spec import NetSpec
from handspring.normalizers.running import Normalizer
from handspring.solvers.communicator import Communicator
from tests.nets.test_nets import in_onnx
from tests.support import (
    make_world,
    refusal,
    set_words,
    start_quick_tensorflow,
    train_tiny,
    untimed_log,
    weights,
)

MAZE, RECIPE = "Handspring/TMaze-v0", "args/ppo_memory.txt"
NET = {"Layers": [5], "Memory": {"Units": 4}}
both_kinds = pytest.mark.parametrize("kind", ["gru", "lstm"])


def recurrent_head(kind, layers=()):
    rng = np.random.default_rng(0)
    spec = NetSpec.model_validate({"Layers": layers, "Memory": {"Kind": kind, "Units": 4}})
    head = Head(spec, Normalizer(*Scaling.unit(3)), Normalizer(*Scaling.unit(2)), rng)
    for variable in head.trainable:
        variable.assign(rng.normal(0, 0.5, variable.shape))
    return head, rng.normal(size=(6, 5, 3)).astype(np.float32)


@both_kinds
def test_the_cells_compute_what_keras_own_layers_do(kind):
    head, inputs = recurrent_head(kind)
    net, ours = head.to_numpy(), head.get_state()
    bias = ours["memory.bias"]
    theirs = getattr(keras.layers, kind.upper())(4, return_sequences=True)
    theirs.build((5, 6, 3))
    bias = np.stack([bias, 0 * bias]) if kind == "gru" else bias + np.repeat([0, 1, 0, 0], 4)
    theirs.set_weights([ours["memory.kernel"], ours["feedback.kernel"], bias])
    *_, states = recall(net, inputs, np.zeros((6, 5), bool), net.initial_state(5)["memory"])
    assert_allclose(states[..., :4].swapaxes(0, 1), theirs(inputs.swapaxes(0, 1)), atol=1e-5)


@both_kinds
def test_keras_numpy_and_onnx_agree_through_resets_and_across_sequences(kind):
    head, inputs = recurrent_head(kind, [7])
    net, begins = head.to_numpy(), np.random.default_rng(1).random((6, 5)) < 0.3
    outputs, before, after = recall(net, inputs, begins, net.initial_state(5)["memory"] + 0.2)
    assert not before[begins].any() and before[~begins].all()

    head.sequence_length = 4  # which leaves the second sequence of each row half empty
    columns = {"inputs": inputs, "memory": memory_column(before, begins), "outputs": outputs}
    rows = {key: values.reshape(30, -1) for key, values in columns.items()}
    rows["memory"][np.arange(30) // 5 % 4 > 0, :-1] = 99  # only a sequence's first state is read
    data = Sequences.of(np.ones((6, 5), bool), 4, Communicator()).whole(rows)
    real = data["share"] > 0
    assert_allclose(
        head(data["inputs"], memory=data["memory"])[real], data["outputs"][real], 0, 1e-5
    )

    feed = {"observation": inputs[3], "state_memory": before[3]}
    action, state = in_onnx(net).run(["action", "next_state_memory"], feed)
    assert_allclose(np.hstack([action, state]), np.hstack([outputs[3], after[3]]), atol=1e-5)


def test_demonstrations_are_remembered_episode_by_episode():
    head, inputs = recurrent_head("gru")
    net, rows = head.to_numpy(), inputs.reshape(30, 3)
    last = np.isin(np.arange(30), [0, 7, 8, 29])
    begins = np.roll(last, 1)
    _, before, _ = recall(net, rows[:, None], begins[:, None], net.initial_state(1)["memory"])
    assert_allclose(episode_memory(net, rows, last), np.c_[before[:, 0], begins], atol=1e-6)


@given(arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 4))), st.integers(1, 5))
def test_an_epoch_has_each_valid_step_once_and_in_order(valid, length):
    rows = Sequences.of(valid, length, Communicator()).minibatches(np.random.default_rng(0), 6, 1)
    assert_array_equal(np.sort(rows[rows >= 0]), np.flatnonzero(valid))
    for sequence in rows.reshape(-1, length):
        starts = (sequence - np.arange(length) * valid.shape[1])[sequence >= 0]
        assert len(set(starts)) <= 1


@pytest.mark.parametrize("episodes", [None, 7])
def test_before_its_first_step_ppo_recomputes_what_it_did_and_predicted(episodes):
    """Any slip in a stored state, a reset or the order of rows would show as a difference."""
    keys = {"ActorNet": NET, "CriticNet": NET, "SequenceLength": 4, "BatchEpisodes": episodes}
    world = make_world(RECIPE, settings=keys | {"ActorInitOutputScale": 1})
    agent, gaps = world.agent, []

    def check(data, rows):
        batch = {key: values[rows.ravel()] for key, values in data.items()}
        outputs = agent.parts.actor(batch["inputs"], memory=batch["memory"])
        values = agent.parts.critic(batch["inputs"], memory=batch["critic_memory"])
        errors = np.c_[outputs - batch["old_outputs"], values - batch["old_values"]]
        gaps.append(np.abs(errors[rows.ravel() >= 0]).max())
        assert np.abs(batch["critic_memory"][:, :-1]).max() > 0.1
        return {"kl": 0}

    agent.solver.minimize = check
    for _ in range(3):
        agent.iterate()
    assert max(gaps) < 1e-5


@pytest.mark.slow
def test_ppo_needs_memory_for_the_maze_and_bc_copies_it(tmp_path):
    start_quick_tensorflow()
    short = {"env_kwargs": "length=4", "max_iters": 12}
    keys = {"SequenceLength": 8, "BatchSize": 1024, "ActorStepsize": 0.01}
    teacher = handspring.train(RECIPE, output_path=tmp_path / "a", set=keys, **short)
    keys |= {"ActorNet.Memory": None, "CriticNet.Memory": None}
    forgetful = handspring.train(RECIPE, output_path=tmp_path / "b", set=keys, **short)
    main(["record", str(teacher), "-o", str(shown := tmp_path / "shown.npz"), "--episodes", "200"])
    keys = {"ActorNet": NET, "SequenceLength": 8, "CloneStepsize": 0.02, "TestEpisodes": 0}
    pupil = handspring.train(
        "args/bc.txt", env=MAZE, demo_file=shown, output_path=tmp_path / "c", set=keys, **short
    )
    rates = [handspring.evaluate(run, 400)["success_rate"] for run in (teacher, pupil, forgetful)]
    assert min(rates[:2]) > 0.95 and abs(rates[2] - 0.5) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "keys"),
    [
        ("ppo_memory", {"CriticNet": NET}),
        ("trpo", {"FisherShare": 0.5}),
        ("amp", {}),
        ("dapg", {}),
        ("metappo", {}),
    ],
)
def test_an_agent_with_memory_trains_it_and_resumes_exactly(recipe, keys, tmp_path):
    recipe, keys = f"args/{recipe}.txt", keys | {"ActorNet": NET, "SequenceLength": 3}
    whole = train_tiny(recipe, tmp_path / "whole", set=keys, max_iters=4)
    resumed = shutil.copytree(whole, tmp_path / "resumed")
    (resumed / "checkpoints/00000004.safetensors").unlink()
    train_tiny(recipe, resumed, set=keys, max_iters=4, resume=True)
    assert (weights(resumed), untimed_log(resumed)) == (weights(whole), untimed_log(whole))
    first, last = (
        handspring.load_policy(whole / f"checkpoints/0000000{number}.safetensors")._actor.weights
        for number in (0, 4)
    )
    assert not np.array_equal(first["feedback.kernel"], last["feedback.kernel"])


@pytest.mark.parametrize(
    ("recipe", "key"),
    [
        ("sac", "ActorNet"),
        ("pg", "ActorNet"),
        ("trpo", "CriticNet"),
        ("amp", "DiscNet"),
        ("airl", "Learner.ActorNet"),
        ("mbnpg", "ActorNet"),
    ],
)
def test_a_net_that_cannot_have_memory_says_so(recipe, key, capsys):
    words = ["train", "--arg_file", f"args/{recipe}.txt", *set_words({key: NET})]
    assert f"{key}.Memory: this net of" in refusal(capsys, *words)
