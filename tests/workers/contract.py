"""Trains every registered agent in one process.

Arguments: a folder, then jobs as name:iterations, or name:iterations:agent for one agent alone.
"""

import sys
from pathlib import Path

from handspring.agents.registry import AGENTS
from tests.support import train_tiny

folder, *jobs = sys.argv[1:]
for agent in AGENTS:
    for job in jobs:
        name, iterations, *only = job.split(":")
        if only and only != [agent]:
            continue
        run = Path(folder) / agent / name
        # Rank 0 alone reads the arguments, so it does not matter what the others find here.
        train_tiny(f"args/{agent.lower()}.txt", run, max_iters=iterations, resume=run.exists())
