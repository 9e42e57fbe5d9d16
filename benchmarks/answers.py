"""How long `--help`, and each kind of bad input, takes to get its answer."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.jobs import train_command

_FILES = {
    "agent.json": '{"AgentType": "PPO", "ActorStepsize": }',
    "net.json": '{"Layers": [0]}',
    "clip.txt": json.dumps({"Loop": "wrap", "Frames": [[0.1, 0, 1], [0, 0, 1]]}),
    "dataset.txt": json.dumps({"Motions": [{"File": "builtin:walk"}, {"File": "absent.txt"}]}),
    "motion.bvh": "HIERARCHY\nROOT Hips\n{\nOFFSET 0 0\n",
    "robot.xml": '<mujoco><worldbody><body><geom size="1"/></body></worldbody></mujoco>',
    "controller.txt": '{"UpdateRate": -30}',
    "run.safetensors": "not a checkpoint",
}
_CASES = {
    "An unknown key": "--sceen imitate",
    "A scene key out of range": "--physics_rate -1",
    "An agent file that is not JSON": "--agent_files agent.json",
    "An unknown agent key": "--set Discont=0.9",
    "A bad net spec": "--set ActorNet=net.json",
    "A missing clip": "--motion_file absent.txt",
    "A clip for another character": "--motion_file clip.txt",
    "A dataset with a missing clip": "--motion_file dataset.txt",
    "A broken BVH file": "--motion_file motion.bvh",
    "An MJCF model with a fixed root": "--character_files robot.xml",
    "A bad controller": "--char_ctrl_files controller.txt",
    "An unknown fall body": "--fall_contact_bodies tail",
    "A damaged checkpoint": "--model_files run.safetensors",
    "An agent that does not fit the scene": "--agent_files args/agents/amp.json",
    "An unknown Gymnasium id": "--arg_file args/trpo.txt --env Hoper-v5",
    "An agent that does not fit the environment": "--arg_file args/sac.txt --env CartPole-v1",
}


def seconds_to_answer(command: list[str], folder: str, status: int) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done.stderr
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=5, help="of which the median is given")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, text in _FILES.items():
            Path(folder, name).write_text(text)
        for case, words in ({"--help": "--help"} | _CASES).items():
            recipe = "" if "--arg_file" in words else "--arg_file args/ppo.txt"
            command = train_command(arguments.ranks, *f"{recipe} {words}".split())
            status = 2 if case in _CASES else 0
            times = [seconds_to_answer(command, folder, status) for _ in range(arguments.repeats)]
            print(f"{statistics.median(times):.2f} s  {case}")


if __name__ == "__main__":
    main()
