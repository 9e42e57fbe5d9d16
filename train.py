"""The same as `handspring train`."""

import importlib.util
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # Started by a Python that lacks the dependencies: use the one that `make setup` built.
    environment = Path(__file__).resolve().parent / ".venv"
    ready = all(map(importlib.util.find_spec, ["mujoco", "tensorflow", "mpi4py"]))
    if not ready and environment.is_dir() and Path(sys.prefix) != environment:
        os.execv(environment / "bin/python", [str(environment / "bin/python"), *sys.argv])

    from handspring.cli import main

    main(["train", *sys.argv[1:]])
