"""What every agent promises. Agents come from the registry, with their recipes shrunk."""

import shutil

import numpy as np
import pytest

import handspring
from handspring.agents.policy import policy_from_state
from handspring.cli import main
from handspring.envs.protocols import as_vector
from handspring.run.failures import TrainingError
from handspring.storage.folder import open_checkpoint
from tests.support import (
    evaluated_run,
    every_agent,
    make_world,
    recipe_of,
    train_tiny,
    untimed_log,
    weights,
)


@pytest.mark.slow
@every_agent
def test_the_seed_alone_decides_the_weights_even_with_evaluations(agent, tiny_run, tmp_path):
    """test_agent_ranks.py goes on to compare these two runs after several evaluations."""
    plain, again = tiny_run(recipe_of(agent)), evaluated_run(tiny_run, agent)
    other = train_tiny(recipe_of(agent), tmp_path, seed=1, max_iters=0)
    assert all(row["length_mean"] for row in untimed_log(again)[1::2])
    assert weights(plain) == weights(again / "checkpoints/00000002.safetensors")
    assert weights(plain / "checkpoints/00000000.safetensors") != weights(other)


@every_agent
def test_a_shared_policy_acts_as_the_live_one_and_replays(agent, tiny_run, tmp_path):
    run, world = tiny_run(recipe_of(agent)), make_world(recipe_of(agent))
    world.restore(open_checkpoint(str(run)))
    observation, _ = world.collector.env.reset(seed=0)
    live = policy_from_state(world.agent.shared_state()).act(observation)
    if actor := world.agent.networks.get("actor"):
        if not callable(actor):  # a running average, whose weights the live actor can take
            actor.set_state(actor.get_state())
            actor = world.agent.parts.actor
        outputs, spec = actor(as_vector(observation)), world.agent.context.spec
        bounded = np.clip(
            actor.output_norm.restore_units(outputs), spec.action_low, spec.action_high
        )
        live = np.argmax(outputs, axis=1) if spec.discrete else bounded
    main(["export", str(run), "-o", str(light := tmp_path / "policy.safetensors")])
    np.testing.assert_allclose(handspring.load_policy(light).act(observation), live, atol=1e-5)
    assert handspring.evaluate(light, episodes=2)["length_mean"] > 1


@pytest.mark.slow
@every_agent
def test_non_finite_values_stop_training_and_spare_the_last_checkpoint(agent, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run(recipe_of(agent)), tmp_path / "run")
    good = weights(train_tiny(recipe_of(agent), tmp_path / "good", model_files=run, max_iters=0))
    settings = open_checkpoint(str(run))["config"]["agent"]
    huge = {key: 1e30 for key, value in settings.items() if key.endswith("Stepsize") and value}
    huge |= {"MaxKL": None} if agent == "REINFORCE" else {}  # its line search would refuse
    keys = huge | {"OutputIters": 1000}
    with pytest.raises(TrainingError, match="not finite"):
        train_tiny(recipe_of(agent), tmp_path / "bad", model_files=run, set=keys, max_iters=50)
    assert weights(tmp_path / "bad") == good
