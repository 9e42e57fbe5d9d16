"""Trains a user's agent in one launch and in two, on ranks that have not yet seen its file."""

import sys
from pathlib import Path

from tests.support import TESTS, train_tiny

folder = Path(sys.argv[1])
keys = {"AgentType": f"{TESTS / 'own_agents.py'}:PenalisedPPO", "Penalty": 3}
options = {"env": "InvertedPendulum-v5", "set": keys}
train_tiny("args/ppo.txt", folder / "whole", max_iters=2, **options)
train_tiny("args/ppo.txt", folder / "parts", max_iters=1, **options)
train_tiny("args/ppo.txt", folder / "parts", max_iters=2, resume=True, **options)
assert sys.modules["tensorflow"].config.threading.get_intra_op_parallelism_threads() == 1
