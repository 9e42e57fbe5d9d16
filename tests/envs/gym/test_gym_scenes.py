"""Scenes as other libraries use them."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics
from numpy.testing import assert_array_equal

import handspring
from handspring.envs.scene.scene import CharacterScene
from handspring.replay.display import video

IMITATE = "handspring:Handspring/Imitate-v0"


@pytest.fixture
def opengl():
    try:
        video.open_gl().free()
    except handspring.InputError:
        pytest.skip("no OpenGL")


def alike(first, second):
    return np.abs(first.astype(int) - second).max() < 8


def play_to_the_end(env):
    observations, ended = [env.reset(seed=0)[0]], False
    while not ended:
        observation, _, terminated, truncated, _ = env.step(env.action_space.high)
        observations.append(observation)
        ended = terminated or truncated
    return observations


def test_stable_baselines_call_trains_with_no_opengl(monkeypatch):
    """Given an id, Stable-Baselines3 always asks for `rgb_array`, and never renders."""
    monkeypatch.setenv("MUJOCO_GL", "disable")
    env = gymnasium.make(IMITATE, render_mode="rgb_array")
    assert env.render_mode == "rgb_array" and env.metadata["render_fps"] == 30
    assert_array_equal(play_to_the_end(env), play_to_the_end(gymnasium.make(IMITATE)))
    env.close()


def test_other_environments_take_a_render_mode_too():
    assert handspring.make_env(env="CartPole-v1", render_mode="human").render_mode == "human"
    assert gymnasium.make("Handspring/PointMass-v0", render_mode=None).render_mode is None
    with pytest.raises(TypeError):  # on which Stable-Baselines3 tries again without one
        gymnasium.make("Handspring/PointMass-v0", render_mode="rgb_array")
    with pytest.raises(handspring.InputError, match="no render_mode 'ansi'"):
        handspring.make_env(scene="imitate", render_mode="ansi")


@pytest.mark.slow
def test_pictures_show_each_environments_own_state(opengl):
    env, other = (gymnasium.make(IMITATE, render_mode="rgb_array") for _ in range(2))
    env.reset(seed=0), other.reset(seed=1)
    first, different = env.render(), other.render()
    assert (first.shape, first.dtype) == ((480, 640, 3), np.uint8)
    assert not alike(first, different)
    other.close()
    assert alike(env.render(), first)

    observations = play_to_the_end(env)
    assert not alike(env.render(), first)
    assert env.unwrapped._last_frame.qpos[2] == pytest.approx(observations[-1][0])
    assert_array_equal(observations, play_to_the_end(gymnasium.make(IMITATE)))
    env.close()


@pytest.mark.parametrize("name", ["Imitate", "Heading"])
def test_make_vec_gives_the_batched_scene(name):
    batch = gymnasium.make_vec(f"Handspring/{name}-v0", num_envs=3, motion_file="builtin:run")
    assert isinstance(batch.unwrapped, CharacterScene) and batch.num_envs == 3
    env = DictInfoToList(RecordEpisodeStatistics(batch))
    env.reset(seed=0)
    lengths = []
    for step in range(1, 60):
        observation, *_, infos = env.step(batch.action_space.high)
        assert observation in env.observation_space
        lengths += [(info["episode"]["l"], step) for info in infos if "episode" in info]
    assert lengths[0][0] == lengths[0][1]


@pytest.mark.slow
def test_a_batch_draws_each_character(opengl):
    batch = gymnasium.make_vec("Handspring/Target-v0", num_envs=2, render_mode="rgb_array")
    batch.reset(seed=0)
    first, second = batch.render()
    assert first.shape == second.shape == (480, 640, 3) and not alike(first, second)
    batch.close()


@pytest.mark.parametrize(("name", "size"), [("Imitate", 145), ("Heading", 108), ("Target", 108)])
def test_an_id_keeps_its_spaces_beside_a_users_own_recipes(name, size, tmp_path, monkeypatch):
    (tmp_path / "args" / "datasets").mkdir(parents=True)
    for file in ("ppo.txt", "heading.txt", "target.txt", "datasets/locomotion.json"):
        (tmp_path / "args" / file).write_text("--env CartPole-v1")
    monkeypatch.chdir(tmp_path)
    env = gymnasium.make(f"Handspring/{name}-v0")
    assert gymnasium.spaces.flatdim(env.observation_space) == size
    assert env.action_space == gymnasium.spaces.Box(-np.pi, np.pi, (28,))
