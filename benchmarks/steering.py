"""Ten minutes of random steering, its speed on one core, and the largest push that is survived."""

import argparse
import time

import numpy as np
import threadpoolctl

from benchmarks.jobs import ask
from handspring.config.options import parse_options
from handspring.envs.scene.scene import CharacterScene, EvalSettings
from handspring.envs.terms.clips.steering import MatchedClip
from handspring.envs.terms.general import push
from handspring.envs.terms.goals.heading import Heading
from handspring.evaluation.trained import Trained, open_trained
from handspring.replay.steering import DEFAULT_POLICY
from handspring.replay.steering.player import stand_at, steerable

_TRIALS, _SETTLING_SECONDS = 50, 3.0


def pushed(trained: Trained, speed: float, seconds: float) -> tuple[float, float]:
    """The shares that stay up and that end up, when pushed once while they move at 0 to 3 m/s."""
    scene: CharacterScene = trained.make_env(_TRIALS, EvalSettings(np.inf, measured=False))
    scene.reset(seed=1000)
    stand_at(scene, np.zeros((_TRIALS, 2)), np.zeros(_TRIALS))
    scene.command(Heading).speed[:] = np.linspace(0, 3, _TRIALS)
    policy, clip = trained.policy_for(scene), scene.command(MatchedClip)
    for step in range(round((_SETTLING_SECONDS + seconds) / scene.dt)):
        if step == round(_SETTLING_SECONDS / scene.dt):
            push(scene, np.arange(_TRIALS), speed)
        scene.simulate(policy.act(scene.observer.observe()))
    return float(np.mean(clip.falls == 0)), float(np.mean(~clip.is_down))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", metavar="CLIPS")
    parser.add_argument("--policy", default=DEFAULT_POLICY)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--pushes", type=float, nargs="*", default=[1.2, 1.4, 1.6, 1.8, 1.99])
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        started = time.perf_counter()
        words = ["--policy", arguments.policy, "--seed", seed, "--seconds", 600]
        report = ask("steer", arguments.clips, *words)
        print(f"Seed {seed}: {report}, {600 / (time.perf_counter() - started):.1f} times real time")

    options = parse_options(["--motion_file", arguments.clips])
    trained = steerable(open_trained(arguments.policy, options))
    with threadpoolctl.threadpool_limits(1):
        for speed in arguments.pushes:
            stayed, ended = pushed(trained, speed, 3.0 if speed < 2 else 12.0)
            print(
                f"A push of {speed:g} m/s: {stayed:.0%} stay up, and {ended:.0%} end on their feet"
            )


if __name__ == "__main__":
    main()
