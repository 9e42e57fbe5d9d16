"""Replays in Gymnasium environments, which draw themselves."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import gymnasium
import numpy as np

from handspring.base.errors import InputError
from handspring.base.outputs import writing
from handspring.base.progress import progress
from handspring.evaluation.trained import Trained
from handspring.factories.gym import GymFactory
from handspring.replay.display import video
from handspring.replay.display.window import NO_DISPLAY


def replay_gym(
    trained: Trained, factory: GymFactory, seed: int, seconds: float | None, path: Path | None
) -> None:
    if not video.has_display():
        if not path:
            raise InputError(f"{NO_DISPLAY} Write a file with --video F.mp4.")
        os.environ.setdefault("MUJOCO_GL", "egl")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    env = factory.adapt(lambda: _make(factory, "rgb_array" if path else "human"), 1)
    policy = trained.policy_for(env)
    fps = env.envs[0].metadata.get("render_fps", 30)
    if path and type(env.envs[0].unwrapped).__module__.startswith("gymnasium.envs.mujoco"):
        video.open_gl().free()  # for its message, where there is no OpenGL

    def images() -> Iterator[np.ndarray]:
        observation, _ = env.reset(seed=seed)
        steps = range(max(round(seconds * fps), 1)) if seconds else itertools.count()
        for _ in progress(steps, "Drawing the video") if path else steps:
            observation, _, terminated, truncated, _ = env.step(policy.act(observation))
            policy.reset(terminated | truncated)
            if path:
                yield _picture(env.envs[0], factory.name)

    try:
        if path:
            with writing(path, "--video", video.SUFFIXES) as draft:
                video.write_video(images(), fps, draft)
        else:
            list(images())
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"{factory.name} cannot draw itself: {error}") from None
    finally:
        env.close()


def _make(factory: GymFactory, mode: str) -> gymnasium.Env:
    try:
        return factory.make(render_mode=mode)
    except TypeError as error:
        if "render_mode" not in str(error):
            raise
        raise InputError(f"{factory.name} cannot draw itself: it must take render_mode.") from None


def _picture(env: gymnasium.Env, name: str) -> np.ndarray:
    image = np.asarray(env.render() if getattr(env, "render_mode", "") == "rgb_array" else None)
    if image.shape[2:] != (3,):
        raise InputError(f'{name} cannot draw itself: it needs the render mode "rgb_array".')
    return image.astype(np.uint8)
