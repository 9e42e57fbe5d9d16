"""Trains one Stable-Baselines3 agent, in that library's own environment, and prints JSON.

Arguments: ppo, td3, sac or scene; steps; seed. The settings equal those in `peers.py` and
`agents.py`; for the scene, the batches and nets equal those of `args/ppo.txt`.
"""

import json
import sys
import time

import gymnasium
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise

ENV, SCENE, WARM_UP = "HalfCheetah-v5", "handspring:Handspring/Imitate-v0", 10_000


def main(agent: str, steps: int, seed: int) -> None:
    torch.set_num_threads(1)
    if agent == "ppo":
        model, untimed = sb3.PPO("MlpPolicy", ENV, seed=seed), 2048
    elif agent == "scene":
        scenes = make_vec_env(lambda: gymnasium.make(SCENE), 16)
        nets = {"net_arch": [256, 128], "activation_fn": torch.nn.ReLU, "log_std_init": -2.0}
        sizes = {"n_steps": 256, "batch_size": 1024, "n_epochs": 2}
        model, untimed = sb3.PPO("MlpPolicy", scenes, policy_kwargs=nets, seed=seed, **sizes), 4096
    else:
        noise = NormalActionNoise(np.zeros(6), np.full(6, 0.1)) if agent == "td3" else None
        model = getattr(sb3, agent.upper())(
            "MlpPolicy", ENV, learning_rate=3e-4, learning_starts=WARM_UP, batch_size=256,
            train_freq=50, gradient_steps=50, action_noise=noise, seed=seed,
            policy_kwargs={"net_arch": [256, 256]},
        )  # fmt: skip
        untimed = WARM_UP + 100
    model.learn(untimed)
    started, before = time.perf_counter(), model.num_timesteps
    model.learn(steps - before, reset_num_timesteps=False)
    rate = (model.num_timesteps - before) / (time.perf_counter() - started)
    score, _ = evaluate_policy(model, model.get_env(), n_eval_episodes=10)
    print(json.dumps({"version": sb3.__version__, "return": float(score), "steps_per_s": rate}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
