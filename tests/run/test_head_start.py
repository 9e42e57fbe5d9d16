"""`--optimise_warm_start`, and the other ways in which the tracking recipes save time."""

import numpy as np
import pytest

import handspring
from handspring.config.agent_file import load_agent
from handspring.config.options import options_from
from handspring.envs.entities.simulation import Simulation
from handspring.envs.scene.scene import EvalSettings
from handspring.evaluation.episodes import evaluate_policy
from handspring.evaluation.learned import Goal
from handspring.factories.choosing import load_factory
from handspring.optimiser.guiding import pieces_of
from handspring.run.head_start import guided
from handspring.solvers.communicator import Communicator
from handspring.storage.checkpoint import weights_sha256
from handspring.storage.folder import open_checkpoint
from tests.support import TESTS, make_world, start_quick_tensorflow


def tracking(**flags):
    return load_factory(options_from(arg_file="args/tracking.txt", **flags), None, "residual")


@pytest.fixture(scope="module")
def walk():
    return guided(tracking(), Communicator())


def test_pieces_cover_every_clip_once():
    durations = np.random.default_rng(0).uniform(0.05, 9, 30)
    pieces = pieces_of(durations)
    for clip, duration in enumerate(durations):
        starts, ends = np.array([piece[1:] for piece in pieces if piece.clip == clip]).T
        np.testing.assert_allclose(np.r_[starts, duration], np.r_[0, ends])
        assert len(starts) % 2 == 0 and (ends - starts).max() <= 0.9


def test_a_guide_is_what_its_targets_do_in_the_scene_and_its_gains_lead_back_to_it(walk):
    guide, character, steps = walk.spec.guide, walk.character, 6
    assert guide.times[0] < 0.01 and np.diff(guide.times).max() < 0.03
    firsts = np.repeat(np.arange(0, len(guide.times) // 2 - 2 * steps - 1, 2), 4)
    scene, everyone = walk.make_env(len(firsts), EvalSettings()), np.arange(len(firsts))
    scene.reset(seed=0)

    def strays(kick, feedback):
        scene.sim.clear(everyone)
        scene.entity.place(everyone, guide.qpos[firsts], guide.qvel[firsts] + kick)
        for rows in firsts + 2 * np.arange(steps)[:, None]:
            apart = character.difference(guide.qpos[rows], scene.state.qpos)
            change = np.hstack([apart, scene.state.qvel - guide.qvel[rows]])
            moves = np.pad(np.einsum("nij,nj->ni", guide.gains[rows], change), [(0, 0), (6, 0)])
            scene.sim.step(character.displace(guide.targets[rows], feedback * moves)[:, 7:])
        apart = character.difference(guide.qpos[rows + 2], scene.state.qpos)
        return np.abs(apart[:, :6]).mean()

    kick = np.random.default_rng(0).normal(0, 0.15, guide.qvel[firsts].shape)
    assert strays(0, 0) < 0.3 * strays(kick, 0)
    assert strays(kick, 1) < strays(kick, 0) < strays(kick, -1)


@pytest.mark.parametrize(("optimised", "least", "most"), [(True, 0.8, 1), (False, 0, 0.2)])
def test_only_the_optimisers_warm_start_walks_with_no_reward(optimised, least, most):
    from handspring.agents.policy import policy_from_state

    keys = {"WarmStartSteps": 320, "ActorNet": {"Layers": [128, 96]}}
    world = make_world("args/tracking.txt", settings=keys, optimise_warm_start=optimised)
    world.begin()
    env = world.experiment.factory.make_env(10, EvalSettings(4, compared=False))
    policy = policy_from_state(world.agent.shared_state())
    report = evaluate_policy(policy, env, world.comm, 0, 1.0)
    assert least <= report["survival"] <= most and "pose_error_m" not in report


def test_a_scene_that_the_optimiser_cannot_guide_is_left_as_it_is():
    factory = tracking(terrain="slopes")
    assert guided(factory, Communicator()) is factory


@pytest.mark.parametrize("name", ["tracking", "amp"])
def test_a_batch_grows_only_past_its_ranks_and_keeps_each_ones_share(name):
    agent = load_agent(f"args/agents/{name}.json", [], [TESTS.parent])
    assert agent.for_ranks(1) == agent.for_ranks(agent.batch_ranks) == agent
    grown = agent.for_ranks(4 * agent.batch_ranks)
    assert grown.batch_size == 4 * agent.batch_size
    assert agent.mini_batch_size < grown.mini_batch_size and agent.num_envs < grown.num_envs
    assert grown.target_kl > agent.target_kl and grown.output_iters < agent.output_iters


def test_a_run_from_older_weights_takes_their_shape_and_resumes_by_the_same_command(tmp_path):
    start_quick_tensorflow()
    small = {"NumEnvs": 4, "BatchSize": 8, "MiniBatchSize": 8, "TestEpisodes": 0}
    keys = {"model_files": "backflip", "output_path": tmp_path, "set": small}
    handspring.train("args/tracking.txt", max_iters=0, **keys)
    was, now = (open_checkpoint(name)["agent"]["networks"] for name in ("backflip", str(tmp_path)))
    kernels = [networks["actor"]["weights"]["hidden1.kernel"] for networks in (was, now)]
    np.testing.assert_equal(*kernels)
    before = weights_sha256(open_checkpoint(str(tmp_path))["agent"])
    handspring.train("args/tracking.txt", max_iters=1, resume=True, **keys)
    assert weights_sha256(open_checkpoint(str(tmp_path))["agent"]) != before


def test_a_scene_that_leaves_vector_physics_goes_on_from_its_state_and_resumes_in_mujoco():
    scene, resumed = (tracking().make_env(8) for _ in range(2))
    scene.reset(seed=0)
    actions = np.zeros(scene.action_space.shape)
    seen = scene.step(actions)[0]
    assert scene.leave_vector_physics() and not scene.leave_vector_physics()
    assert type(scene.sim) is Simulation
    np.testing.assert_allclose(scene.observer.observe(), seen, atol=1e-4)
    scene.step(actions)
    resumed.set_state(scene.get_state())
    for _ in range(5):
        np.testing.assert_equal(resumed.step(actions)[0], scene.step(actions)[0])


@pytest.mark.parametrize(
    ("iteration", "survival", "error", "leaves"),
    [(2, 0.7, 0.01, True), (3, 0.7, 0.01, False), (2, 0.7, 0.2, False), (2, 0.1, 0.01, False)],
)
def test_training_moves_to_mujoco_when_only_falls_remain(iteration, survival, error, leaves):
    world = make_world("args/tracking.txt")
    world.iteration = iteration
    report = {"survival": survival, "pose_error_m": error, "speed_error_mps": 0.0}
    world._hold_to(Goal(0.03), None, report)
    assert (type(world.collector.env.sim) is Simulation) == leaves
