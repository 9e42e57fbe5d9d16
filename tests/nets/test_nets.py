from typing import get_args

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from handspring.envs.protocols import Scaling
from handspring.nets.activations import Activation
from handspring.nets.architecture import hidden_layers
from handspring.nets.builder import build_network, named_variables
from handspring.nets.heads import Head
from handspring.nets.layers import Layer
from handspring.nets.spec import Initializer, NetSpec
from handspring.normalizers.running import Normalizer
from handspring.solvers.communicator import Communicator

ALONE = Communicator()
SPECS = [{"Layers": [7, 5], "Activation": name} for name in get_args(Activation)]
SPECS += [{"Layers": [6], "Initializer": name} for name in get_args(Initializer)]
SPECS += [{"Layers": []}, {"Layers": [7, 5], "LayerNorm": True, "GoalGating": {"Units": 3}}]
SPECS += [{"Layers": [], "GoalGating": {}}]


def in_onnx(net):
    """A session that runs `net` as an actor with no bounds."""
    pytest.importorskip("onnx")
    from handspring.deploy.export.actor import add_actor
    from handspring.deploy.export.graph import Graph

    graph = Graph()
    high = np.full(net.output_layer.units, np.inf)
    add_actor(graph, net, {"discrete": False, "low": -high, "high": high})
    return pytest.importorskip("onnxruntime").InferenceSession(graph.model().SerializeToString())


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_the_keras_numpy_and_onnx_forms_agree(spec):
    rng = np.random.default_rng(0)
    input_norm = Normalizer(rng.normal(size=6), rng.uniform(0.1, 1, 6), np.zeros(6), clip=4)
    head = Head(NetSpec.model_validate(spec), input_norm, Normalizer(*Scaling.unit(2)), rng, 2)
    for variable in head.trainable:
        variable.assign(variable + rng.normal(0, 0.1, variable.shape))
    inputs = rng.normal(0, 3, (20, 6)).astype(np.float32)
    assert_allclose(head.to_numpy()(inputs), head(inputs), atol=2e-5)
    feed = {"observation": inputs[:, :4], "goal": inputs[:, 4:]}
    assert_allclose(in_onnx(head.to_numpy()).run(None, feed)[0], head(inputs), atol=2e-5)


def test_those_specs_cover_every_kind_of_layer():
    used = {type(layer) for spec in SPECS for layer in hidden_layers(NetSpec(**spec), 2)}
    assert used == {kind for kind in Layer.__subclasses__() if kind.__module__ == Layer.__module__}


def test_gating_scales_by_twice_a_sigmoid_and_shifts_before_the_relu():
    spec = NetSpec.model_validate({"Layers": [1], "GoalGating": {"SharedUnits": 1, "Units": 1}})
    model = build_network(spec, 2, 1, 1, None, np.random.default_rng(0))
    for name, variable in named_variables(model).items():
        variable.assign(np.full(variable.shape, name.endswith("kernel")))
    outputs = model(np.array([[3.0, 2.0], [-9.0, 2.0]]))[:, 0]
    assert_allclose(outputs, [2 / (1 + np.exp(-2)) * 5 + 2, 0], rtol=1e-6)


def test_the_output_layer_starts_within_its_scale():
    model = build_network(NetSpec(Layers=[200]), 3, 0, 9, 0.01, np.random.default_rng(0))
    assert 0.009 < np.abs(named_variables(model)["output.kernel"].numpy()).max() <= 0.01


@pytest.mark.slow
@given(st.integers(0, 10**6), st.lists(st.integers(0, 30), min_size=1, max_size=4))
@example(seed=360, sizes=[0])  # a small spread, far from zero
def test_a_normalizer_fed_in_pieces_has_the_statistics_of_the_whole(seed, sizes):
    rng = np.random.default_rng(seed)
    pieces = [rng.normal([0, 1e4], [1, 0.5], (size, 2)) for size in [*sizes, 3]]
    normalizer = Normalizer(*Scaling.unit(2), min_std=1e-9)
    for piece in pieces:
        normalizer.update(piece, ALONE)
    assert_allclose(normalizer.mean.numpy(), np.concatenate(pieces).mean(0), rtol=1e-6, atol=1e-6)
    assert_allclose(normalizer.std.numpy(), np.concatenate(pieces).std(0), rtol=1e-5)


def test_a_normalizer_shares_fixes_floors_and_freezes():
    groups = np.array([-1, 0, 1, 1])
    normalizer = Normalizer(np.full(4, 7.0), np.full(4, 2.0), groups, min_std=0.1, max_samples=2)
    assert_allclose(normalizer(np.full((1, 4), 9.0)), 1)
    for samples in ([[0, 5, 0, 4], [1, 5, 2, 6]], [[99, 99, 99, 99]]):
        normalizer.update(np.array(samples, dtype=float), ALONE)
        assert_allclose(normalizer.mean.numpy(), [7, 5, 3, 3])
        assert_allclose(normalizer.std.numpy(), [2, 0.1, 5**0.5, 5**0.5], rtol=1e-6)


def test_a_normalizer_with_memory_blends_each_batch_in_and_a_frozen_one_takes_none():
    normalizer = Normalizer(*Scaling.unit(1), memory=0.75)
    normalizer.update(np.array([[1.0], [7.0]]), ALONE)
    assert_allclose([normalizer.mean.numpy(), normalizer.std.numpy()], [[1], [1.5]])
    normalizer.freeze(np.array([2.0]), np.array([0.0]))
    normalizer.update(np.array([[1.0], [7.0]]), ALONE)
    assert_allclose([normalizer.mean.numpy(), normalizer.std.numpy()], [[2], [0.05]])
