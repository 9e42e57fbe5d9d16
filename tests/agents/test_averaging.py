import numpy as np
import pytest

from tests.support import make_world, toy


def world_of(**keys):
    world = make_world("args/ppo.txt", settings={"ActorStepsize": 0.01} | keys, env=toy("Echo"))
    world.begin()
    return world


def saved_policy(world):
    return world.agent.shared_state()["networks"]["actor"]["weights"]


@pytest.mark.slow
@pytest.mark.parametrize("memory", [0, 0.2])
def test_the_policy_is_a_running_average_that_is_shorter_at_first(memory):
    world = world_of(PolicyAveraging=memory)
    actor = world.agent.parts.actor
    expected = actor.get_state()["output.kernel"]
    for kept in np.minimum(memory, [1 / 11, 2 / 12, 3 / 13, 4 / 14]):
        world.iterate()
        expected = kept * expected + (1 - kept) * actor.get_state()["output.kernel"]
    np.testing.assert_allclose(saved_policy(world)["output.kernel"], expected, atol=1e-7)
    assert np.array_equal(saved_policy(world)["log_std"], actor.get_state()["log_std"])


@pytest.mark.slow
def test_averaging_leaves_learning_alone_and_a_checkpoint_holds_both_actors():
    plain, averaged, restored = (world_of(PolicyAveraging=memory) for memory in (0, 0.9, 0.9))
    for _ in range(3):
        plain.iterate()
        averaged.iterate()
    restored.restore(averaged.snapshot(0))
    for world in (averaged, restored):
        np.testing.assert_equal(world.agent.parts.actor.get_state(), saved_policy(plain))
    np.testing.assert_equal(saved_policy(restored), saved_policy(averaged))
    assert (saved_policy(averaged)["output.kernel"] != saved_policy(plain)["output.kernel"]).any()
