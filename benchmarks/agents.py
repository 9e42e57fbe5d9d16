"""Trains the Gymnasium rows of docs/results.md on one rank, and prints JSON for each run.

Rows are named by their recipes, with a suffix where they depart from them.
"""

import argparse
import json
import shlex
import statistics
from pathlib import Path

import handspring
from benchmarks.jobs import EVALUATION_SEED
from handspring.agents.registry import AGENTS
from handspring.cli import main as command
from handspring.storage.logs import read_log

_CHEETAH = "--env HalfCheetah-v5 --max_samples 1e6 --agent_files args/agents"
_DELAYED = "--env HalfCheetah-v5 --reward_delay 20 --max_samples 2e5 --agent_files args/agents"
_DOOR = (
    "--env AdroitHandDoorSparse-v1 --horizon 300 --demo_transform benchmarks/door_jitter.py:jitter"
)
_DAPG_DOOR = f"dapg {_DOOR} --max_samples 1440000 --agent_files args/agents/dapg_door.json"
_HOPPER = "--env Hopper-v5 --agent_files args/agents"
_REACHER = "--env Reacher-v5 --agent_files args/agents"
_BESIDE_SB3 = (
    "--env HalfCheetah-v5 --max_samples 30000 --set NumEnvs=1 BatchSize=50 InitSamples=10000 "
    "MiniBatchSize=256 Discount=0.99 RewardScale=1 TargetTau=0.005 NormalizerSamples=0 "
    "NormalizerClip=1e30 ActorStepsize=3e-4 CriticStepsize=3e-4 ActorNet.Layers=[256,256] "
    "CriticNet.Layers=[256,256] ActorNet.Activation=relu CriticNet.Activation=relu "
    "OutputIters=1000 TestEpisodes=0"
)
ROWS = {name.lower(): name.lower() for name in AGENTS if name not in ("PPO", "AMP")} | {
    "trpo_bits": "trpo --env Handspring/BitFlip-v0 --max_samples 1e6 --set Discount=0.9 "
    "StepsizeAnnealSamples=0",
    "her_push": "her_push",
    "ddpg_push": "her_push --set HindsightRatio=0",
    "ppo_cheetah": f"pg {_CHEETAH}/ppo_gym.json",
    "trpo_cheetah": f"pg {_CHEETAH}/trpo_gym.json",
    "npg_cheetah": f"pg {_CHEETAH}/npg_gym.json",
    "td3_cheetah": f"td3 {_BESIDE_SB3}",
    "sac_cheetah": f"sac {_BESIDE_SB3} InitTemperature=1",
    "dapg_door": _DAPG_DOOR,
    "npg_door": f"{_DAPG_DOOR} --set CloneEpochs=0 DemoWeight=0",
    "bc_door": f"bc {_DOOR} --max_samples 1440000 --set ActorNet=fc_2layers_tanh_64units "
    "CloneEpochs=1 TestEpisodes=0",
    "ppo_hopper": f"pg {_HOPPER}/ppo_hopper.json --max_samples 4e5",
    "gail_hopper": f"gail {_HOPPER}/gail_hopper.json --max_samples 4e5",
    "airl_hopper": f"airl {_HOPPER}/airl_hopper.json --max_samples 4e5",
    "npg_point": "npg --env Handspring/PointMass-v0 --agent_files args/agents/npg_small.json "
    "--max_samples 1e5",
    "npg_reacher": f"npg {_REACHER}/npg_small.json --max_samples 5e5 --set InitLogStd=-1.5",
    "mbnpg_reacher": f"mbnpg {_REACHER}/mbnpg_reacher.json --max_samples 2e4",
    "ppo_memory": "ppo_memory",
    "ppo_forgetful": "ppo_memory --set ActorNet.Memory=null CriticNet.Memory=null",
    "ppo_pixels": "ppo_pixels",
    "metappo_frozen": "metappo --set MetaStepsize=0",
    "ppo_delayed": f"pg {_DELAYED}/ppo_gym.json --set StepsizeAnnealSamples=250000",
    "metappo_delayed": f"pg {_DELAYED}/metappo_gym.json",
}


def best_mean(runs: list[Path]) -> float:
    """Tianshou's measure: the greatest, over training, of the runs' mean evaluation return."""
    curves = [
        [float(row["return_mean"]) for row in read_log(run / "log.csv") if row.get("return_mean")]
        for run in runs
    ]
    return max(map(statistics.fmean, zip(*curves, strict=True)))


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
            report = handspring.evaluate(run, arguments.episodes, EVALUATION_SEED)
            report = {key: value for key, value in report.items() if not key.startswith("env")}
            print(json.dumps(result | report), flush=True)
        if _CHEETAH in ROWS[row]:
            runs = [arguments.folder / f"{row}_{seed}" for seed in arguments.seeds]
            print(json.dumps({"row": row, "best_mean_over_training": best_mean(runs)}), flush=True)


if __name__ == "__main__":
    main()
