"""Trains Stable-Baselines3's PPO on the T-maze or from pixels, and prints JSON.

Arguments: memory or pixels; steps; seed. The nets and settings equal those of `args/ppo_memory.txt`
and `args/ppo_pixels.txt`, and the task is the same batched one, so only the learners differ.
"""

import json
import sys
import time
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from handspring.envs.gym.small.registry import make_batch

ENVS, BATCH = 64, 2048


class Batched(VecEnv):
    def __init__(self, name: str, seed: int) -> None:
        self._task, self._seed = make_batch(name, ENVS), seed
        seen = self._task.single_observation_space
        if picture := self._task.picture:
            seen = spaces.Box(0, 255, picture.shape[::-1], np.uint8)
        super().__init__(ENVS, seen, self._task.single_action_space)

    def reset(self) -> np.ndarray:
        return self._shaped(self._task.reset(seed=self._seed)[0])

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, ...]:
        seen, rewards, terminated, truncated, info = self._task.step(self._actions)
        finals = zip(self._shaped(info["final_obs"]), truncated, strict=True)
        infos = [{"terminal_observation": last, "TimeLimit.truncated": cut} for last, cut in finals]
        return self._shaped(seen), rewards, terminated | truncated, infos

    def _shaped(self, seen: Any) -> np.ndarray:
        picture = self._task.picture
        return seen.reshape(-1, *picture.shape).transpose(0, 3, 1, 2) if picture else seen

    def get_attr(self, *_: Any) -> list[None]:
        return [None] * ENVS

    def env_is_wrapped(self, *_: Any) -> list[bool]:
        return [False] * ENVS

    def close(self, *_: Any) -> None:
        """There is nothing to close, to set or to call."""

    set_attr = env_method = close


class Convolutions(BaseFeaturesExtractor):
    def __init__(self, seen: spaces.Box) -> None:
        super().__init__(seen, 32 * 6 * 6)
        first, second = nn.Conv2d(3, 16, 4, 2), nn.Conv2d(16, 32, 4, 2)
        self.layers = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), nn.Flatten())

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.layers(pictures)


def main(task: str, steps: int, seed: int) -> None:
    torch.set_num_threads(1)
    name = "Handspring/TMaze-v0" if task == "memory" else "Handspring/PixelChase-v0"
    shared = {"env": Batched(name, seed), "n_steps": BATCH // ENVS, "seed": seed}
    if task == "memory":
        model = RecurrentPPO(
            "MlpLstmPolicy", learning_rate=3e-3, batch_size=512, n_epochs=4, ent_coef=0.01,
            policy_kwargs={"lstm_hidden_size": 32, "net_arch": [32]}, **shared,
        )  # fmt: skip
    else:
        nets = {"features_extractor_class": Convolutions, "share_features_extractor": False}
        model = PPO(
            "CnnPolicy", learning_rate=1e-3, batch_size=256, n_epochs=3, ent_coef=0.02, gamma=0.9,
            gae_lambda=0.8, policy_kwargs=nets | {"net_arch": [128], "activation_fn": nn.ReLU},
            **shared,
        )  # fmt: skip
    model.learn(BATCH)
    started, before = time.perf_counter(), model.num_timesteps
    model.learn(steps - before, reset_num_timesteps=False)
    rate = (model.num_timesteps - before) / (time.perf_counter() - started)
    success, _ = evaluate_policy(model, Batched(name, 1000), n_eval_episodes=2 * ENVS, warn=False)
    print(json.dumps({"return": float(success), "steps_per_s": rate}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
