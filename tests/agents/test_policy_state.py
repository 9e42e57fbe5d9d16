"""A policy's state, from the collector to `load_policy` and ONNX."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import handspring
from handspring.agents.common.behaviour import Behaviour
from handspring.agents.common.collector import Collector
from handspring.agents.policy import policy_from_state
from handspring.nets import numpy_net
from handspring.nets.layers import Layer
from handspring.nets.spec import NetSpec
from handspring.solvers.communicator import Communicator
from tests.nets.test_nets import in_onnx
from tests.support import make_scene, toy

COUNTING = Behaviour(
    lambda inputs, state: (np.zeros((len(inputs), 1)), {}, {"count": state["count"] + 1}),
    lambda count: {"count": np.full((count, 1), 100)},
)


class RunningSum(Layer):
    def state_sizes(self):
        return {"sum": 1}

    def in_numpy(self, x, carried, weights):
        carried["sum"] = carried["sum"] + x
        return carried["sum"]

    def in_onnx(self, x, carried, weights, graph):
        carried["sum"] = graph("Add", carried["sum"], x)
        return carried["sum"]


def test_the_collector_restarts_the_state_with_each_episode_and_saves_it():
    first, second = (
        Collector(make_scene(f"--env {toy('Staggered')}"), Communicator(), seed) for seed in (0, 1)
    )
    first.collect(COUNTING, 7)
    second.set_state(first.get_state())
    for collector in (first, second):
        extras = collector.collect(COUNTING, 12).extras
        assert extras["steps"][0].any() and not extras["steps"][1:].all()
        assert_array_equal(extras["policy.count"][..., 0], 100 + extras["steps"])


def test_a_layer_with_state_needs_no_other_change_in_a_policy_or_in_onnx(monkeypatch):
    monkeypatch.setattr(numpy_net, "hidden_layers", lambda *_: [RunningSum()])
    one, zero = np.float32([1]), np.float32([0])
    weights = {"output.kernel": one[None], "output.bias": zero}
    for norm in ("input_norm", "output_norm"):
        weights |= {f"{norm}.mean": zero, f"{norm}.std": one}
    net = numpy_net.NumpyNet(NetSpec(Layers=[]), 0, weights, 10.0, False)
    policy = policy_from_state(
        {
            "policy": {"kind": "actor", "input_size": 1},
            "actions": {"discrete": False, "low": -99, "high": 99},
            "networks": {"actor": net.get_state()},
        }
    )
    inputs = np.float32([[1], [2]])
    assert [policy.act(inputs)[:, 0].tolist() for _ in range(2)] == [[1, 2], [2, 4]]
    policy.reset(np.array([True, False]))
    assert policy.act(inputs)[:, 0].tolist() == [1, 6]
    with pytest.raises(ValueError, match=r"initial_state\(2\)"):
        policy.step(inputs, policy.initial_state())

    feed = {"observation": inputs, "state_sum": np.float32([[10], [20]])}
    assert_allclose(in_onnx(net).run(["action", "next_state_sum"], feed), [[[11], [22]]] * 2)


@pytest.mark.parametrize(("recipe", "remembers"), [("pg", False), ("mppi", True), ("pdvf", True)])
def test_step_gives_what_act_gives_and_leaves_its_state_unchanged(tiny_run, recipe, remembers):
    acting, stepping = (handspring.load_policy(tiny_run(f"args/{recipe}.txt")) for _ in range(2))
    state = stepping.initial_state(3)
    assert bool(state) == remembers
    for inputs in np.random.default_rng(0).normal(size=(4, 3, acting._input_size)):
        before = copy.deepcopy(state)
        action, following = stepping.step(inputs, state)
        assert_array_equal(action, acting.act(inputs))
        assert_equal(state, before)
        state = following
