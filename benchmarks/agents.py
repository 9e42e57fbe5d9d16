"""Trains the Gymnasium rows of docs/results.md on one rank, and prints JSON for each run.

Rows are named by their recipes, with a suffix where they depart from them.
"""

import argparse
import json
import shlex
from pathlib import Path

import handspring
from agents.registry import AGENTS
from handspring.cli import main as command
from handspring.logs import read_log

_CHEETAH = "--env HalfCheetah-v5 --max_samples 1e6 --agent_files args/agents"
_BESIDE_SB3 = (
    "--env HalfCheetah-v5 --max_samples 30000 --set NumEnvs=1 BatchSize=50 InitSamples=10000 "
    "MiniBatchSize=256 Discount=0.99 RewardScale=1 TargetTau=0.005 NormalizerSamples=0 "
    "NormalizerClip=1e30 ActorStepsize=3e-4 CriticStepsize=3e-4 ActorNet.Layers=[256,256] "
    "CriticNet.Layers=[256,256] OutputIters=1000 TestEpisodes=0"
)
_PUSH = (
    "her --env Handspring/Push-v0 --max_samples 600000 --set Discount=0.98 UpdatesPerSample=0.05"
)
ROWS = {name.lower(): name.lower() for name in AGENTS if name not in ("PPO", "AMP")} | {
    "trpo_bits": "trpo --env Handspring/BitFlip-v0 --max_samples 1e6 --set Discount=0.9 "
    "StepsizeAnnealSamples=0",
    "her_push": _PUSH,
    "ddpg_push": f"{_PUSH} HindsightRatio=0",
    "ppo_cheetah": f"pg {_CHEETAH}/ppo_gym.json",
    "trpo_cheetah": f"pg {_CHEETAH}/trpo_gym.json",
    "npg_cheetah": f"pg {_CHEETAH}/npg_gym.json",
    "td3_cheetah": f"td3 {_BESIDE_SB3}",
    "sac_cheetah": f"sac {_BESIDE_SB3} InitTemperature=1",
    "metappo_frozen": "metappo --set MetaStepsize=0",
}
_EVALUATION_SEED = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other keys go to train.")
    parser.add_argument("rows", nargs="+", choices=ROWS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--folder", type=Path, default=Path("output/benchmarks"))
    arguments, extra = parser.parse_known_args()
    for row in arguments.rows:
        for seed in arguments.seeds:
            recipe, *words = shlex.split(ROWS[row])
            run = arguments.folder / f"{row}_{seed}"
            words += ["--arg_file", f"args/{recipe}.txt", "--seed", str(seed), *extra]
            command(["train", *words, "--output_path", str(run), "--resume", str(run.exists())])
            last = read_log(run / "log.csv")[-1]
            result = {"row": row, "seed": seed, "samples": int(last["samples"])}
            result["seconds"] = float(last["wall_seconds"])
            report = handspring.evaluate(run, arguments.episodes, _EVALUATION_SEED)
            report = {key: value for key, value in report.items() if not key.startswith("env")}
            print(json.dumps(result | report), flush=True)


if __name__ == "__main__":
    main()
