"""The `mocap:` clips, which are DeepMimic's motion capture for the humanoid."""

import importlib.util
from pathlib import Path

from handspring.motion.errors import InputError, suggest

MOCAP = "mocap:"


def mocap_files() -> dict[str, Path]:
    """DeepMimic's humanoid clips as PyBullet ships them; none without the `mocap` extra."""
    spec = importlib.util.find_spec("pybullet_data")
    if spec is None or spec.origin is None:
        return {}
    paths = sorted((Path(spec.origin).parent / "data" / "motions").glob("humanoid3d_*.txt"))
    return {MOCAP + path.stem.removeprefix("humanoid3d_"): path for path in paths}


def mocap_file(name: str) -> Path:
    files = mocap_files()
    if not files:
        raise InputError(
            f'{name} needs the mocap extra: run pip install ".[mocap]" in the checkout.'
        )
    if name not in files:
        raise InputError(f"{name}: no such clip. {suggest(name, files)}")
    return files[name]
