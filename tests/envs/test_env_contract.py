"""What every environment promises. Scenes come from the registry, so a new one is tested too."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_array_equal

import handspring
from handspring.envs.gym.single import SingleEnv
from handspring.envs.gym.small.registry import SMALL_TASKS
from handspring.envs.protocols import EnvSpec, as_vector
from handspring.envs.scene.scene import EvalSettings
from handspring.envs.tasks.presets import PRESETS
from handspring.storage.checkpoint import read_checkpoint, write_checkpoint
from tests.support import make_scene, toy

SCENE_KEYS = (
    "--motion_file args/datasets/locomotion.json --getup_motion_ids 1 --recover_episode_prob 0.5 "
    "--strike_bodies right_wrist --enable_rand_rot_reset --time_lim_min 0.3 --time_lim_max 1 "
    "--rand_target_time_min 0.1 --rand_target_time_max 0.2 --rand_tar_obj_time_min 0.1 "
    "--rand_tar_obj_time_max 0.3"
)
SCENES = {name: f"--scene {name} {SCENE_KEYS}" for name in PRESETS}
SCENES["robot"] = (
    "--scene robot --robot_file args/robots/g1.json --character_files ROBOTS/biped.xml "
    "--motion_file ROBOTS/walk.csv --motion_fps 60 --time_lim_min 0.2 --time_lim_max 0.6"
)
SCENES["joystick"] = (
    "--scene joystick --robot_file args/robots/go2.json --character_files ROBOTS/quadruped.xml "
    "--motion_file builtin:trot --time_lim_min 0.2 --time_lim_max 0.6"
)
GYM = {name: f"--env {name}" for name in ("CartPole-v1", "Hopper-v5", "FrozenLake-v1")}
SMALL = {name: f"--env {name}" for name in SMALL_TASKS}
WRAPPED = {
    "shaped_scene": "--arg_file args/ppo.txt --frame_skip 2 --frame_stack 3 --reward_delay 4",
    "wrapped": "--env Handspring/PointMassGoal-v0 --frame_skip 2 --frame_stack 3 --reward_delay 4",
    "wind": "--env Handspring/SwimmerWind-v0 --horizon 9",
    "images": f"--env '{toy('Lamp')}' --frame_skip 2",
}
ENVS = SCENES | GYM | SMALL | WRAPPED | {"goal": f"--env '{toy('Goal')}'"}
every_env = pytest.mark.parametrize("words", ENVS.values(), ids=ENVS, indirect=True)
every_scene = pytest.mark.parametrize("words", SCENES.values(), ids=SCENES, indirect=True)


@pytest.fixture
def words(request, robots):
    return request.param.replace("ROBOTS", str(robots))


def play(env, steps):
    env.action_space.seed(0)
    return [env.step(env.action_space.sample()) for _ in range(steps)]


def trace(steps):
    """Everything that the steps returned, as one vector."""
    arrays = [
        array
        for observation, *numbers, info in steps
        for array in (
            as_vector(observation),
            *numbers,
            as_vector(info["final_obs"]),
            info.get("features", []),
        )
    ]
    return np.concatenate([np.ravel(array) for array in arrays])


@pytest.mark.slow
@every_env
def test_steps_fit_the_spaces_and_reset_in_the_same_step(words):
    env = make_scene(words)
    spec, resets = EnvSpec.of(env), 0
    assert env.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP
    for observation, reward, terminated, truncated, info in play(env, 50):
        assert observation in env.observation_space and info["final_obs"] in env.observation_space
        size = spec.packing.row_size if spec.packing else spec.input_size
        assert as_vector(observation).shape == (4, size)
        assert not (terminated & truncated).any()
        changed = (as_vector(observation) != as_vector(info["final_obs"])).any(axis=1)
        assert_array_equal(changed, terminated | truncated)
        resets += changed.sum()
        if spec.reward_bounds:
            assert spec.reward_bounds.low <= reward.min() <= reward.max() <= spec.reward_bounds.high
    assert resets


@pytest.mark.slow
@every_env
def test_the_seed_decides_everything(words):
    env, traces = make_scene(words), []
    for seed in (1, 1, 2):
        env.reset(seed=seed)
        traces.append(trace(play(env, 25)))
    assert_array_equal(traces[0], traces[1])
    assert not np.array_equal(traces[0], traces[2])


@pytest.mark.slow
@every_env
def test_a_saved_state_continues_exactly(words, tmp_path):
    env, other = make_scene(words), make_scene(words)
    observation = play(env, 17)[-1][0]
    write_checkpoint(env.get_state(), tmp_path / "state")
    restored = other.set_state(read_checkpoint(tmp_path / "state"))
    assert_array_equal(as_vector(restored), as_vector(observation))
    assert_array_equal(trace(play(other, 30)), trace(play(env, 30)))


@pytest.mark.slow
@every_scene
def test_evaluation_scores_each_episode_as_it_ends(words):
    scene = make_scene(words, evaluation=EvalSettings(seconds=0.2))
    steps = play(scene, round(0.2 / scene.dt))
    *_, terminated, truncated, info = steps[-1]
    assert (terminated | truncated).any()
    assert np.isin(info["metrics"]["survival"], [0, 1]).all()
    assert "pose_error_m" in info["metrics"] or "task_return" in info["metrics"]


@pytest.mark.slow
@every_scene
@pytest.mark.filterwarnings("ignore:.*(infinity|normalized space)")
def test_gymnasiums_checker_accepts_the_single_form(words):
    check_env(SingleEnv(make_scene(words, count=1)), skip_render_check=True)


@pytest.mark.parametrize("name", SMALL_TASKS)
@pytest.mark.filterwarnings("ignore:.*(infinity|normalized space)")
def test_a_small_task_is_the_same_through_gymnasium(name):
    single, batch = gymnasium.make(name), make_scene(f"--env {name}", count=1)
    check_env(single.unwrapped, skip_render_check=True)
    single.reset(seed=0)
    ended = False
    while not ended:
        action = single.action_space.sample()
        observation, reward, terminated, truncated, _ = single.step(action)
        *_, rewards, terminations, truncations, info = batch.step(np.array([action]))
        assert_array_equal(as_vector(observation).ravel(), as_vector(info["final_obs"])[0])
        ended = terminated or truncated
        assert (reward, terminated, ended) == (rewards, terminations, terminations | truncations)


@pytest.mark.parametrize("name", ["Imitate", "Heading", "Target"])
def test_scenes_are_registered_with_gymnasium(name):
    env = gymnasium.make(f"{handspring.__name__}:Handspring/{name}-v0", motion_file="builtin:run")
    env.reset(seed=0)
    assert env.step(env.action_space.sample())[0] in env.observation_space


def test_an_unrepeatable_environment_restarts_with_a_warning(caplog):
    env = make_scene(f"--env '{toy('Unseeded')}'")
    play(env, 3)
    env.set_state(env.get_state())
    assert "not exactly" in caplog.text
    assert env.get_state()["lengths"].tolist() == [0] * 4
