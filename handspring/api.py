"""The functions of the public API. Their keyword options are the flags of `handspring train`."""

import json
import os
import signal
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from handspring.agents.policy import Policy, policy_from_state
from handspring.base.errors import InputError
from handspring.base.inputs import guarding_inputs
from handspring.config.effects import EVALUATE, MAKE_ENV, report_scene_keys, report_unused
from handspring.config.options import Options, parse_options
from handspring.evaluation.opening import open_for
from handspring.evaluation.seeds import over_seeds
from handspring.gym_scenes import make_batch, make_single
from handspring.run.failures import reporting
from handspring.run.stopping import Stop
from handspring.run.training import Callback, run_training
from handspring.solvers.communicator import join
from handspring.storage.folder import open_agent

if TYPE_CHECKING:
    from handspring.takes.take import Take

PathLike = str | os.PathLike[str]


def train(
    arg_file: PathLike | None = None, *, callback: Callback | None = None, **options: Any
) -> Path:
    """Train an agent, as `handspring train` does, and return the run folder.

    Under `mpiexec`, call this on every rank. An error on any rank then ends the whole job. Ctrl-C
    saves the run and raises `KeyboardInterrupt`; SIGTERM saves it and raises `SystemExit`.

    Args:
        arg_file: A recipe, which is a file of `--key value` pairs, such as `"args/amp.txt"`.
        callback: Called on rank 0 after each iteration, with that iteration's row of `log.csv` as
            a dict. If it returns `True`, the run is saved and stops. With `seeds`, the dict also
            holds `seed`, and a stop moves on to the next seed.
        options: The flags of `handspring train`. `set` takes a dict of the agent's keys. `seeds`
            takes a list, and the folder that is returned then holds one run for each seed.
    """
    if callback is not None and not callable(callback):
        raise InputError("callback must be a function that takes one row of the log, as a dict.")
    comm = join()
    with reporting(comm) if comm.size > 1 else nullcontext(), guarding_inputs():
        parsed = comm.on_root(lambda: _parse(arg_file, options), (InputError,))
        folder, stop = run_training(parsed, comm, callback)
    if stop is Stop.SIGINT:
        raise KeyboardInterrupt
    if stop is Stop.SIGTERM:
        raise SystemExit(128 + signal.SIGTERM)
    return folder


def load_policy(checkpoint: PathLike) -> Policy:
    """The policy in a checkpoint, a run folder or a shipped file. It runs without TensorFlow."""
    return policy_from_state(open_agent(os.fspath(checkpoint))["agent"])


def evaluate(
    checkpoint: PathLike, episodes: int = 32, seed: int = 0, **options: Any
) -> dict[str, float]:
    """The figures that `handspring eval --json` prints, with NaN in place of its null.

    For a folder of seeds, each figure is a mean, and `KEY_seed_std` is its standard deviation.
    """
    parsed = _parse(None, options)
    report_unused(parsed, EVALUATE, "evaluate()")

    def evaluate_one(name: str) -> dict[str, float]:
        return open_for(EVALUATE, name, parsed).evaluate(episodes, seed)

    return over_seeds(os.fspath(checkpoint), parsed.folders, evaluate_one)


def simulate(
    clip: PathLike,
    policy: PathLike = "tracker",
    *,
    search: bool = True,
    refine_minutes: float = 0,
    seconds: float | None = None,
    seed: int = 0,
    scene_file: PathLike | None = None,
    take: str | int | None = None,
    fit: bool = False,
    rig: PathLike | None = None,
) -> "Take":
    """Make a physical take of a clip, as `handspring simulate` does.

    The take has `qpos`, the simulated poses; `dt`, the seconds between them; `report()`, the
    figures that the command prints; and `write(path)`, which writes any format that `-o` takes.
    """
    from handspring.takes.command import simulate_clip  # brings the renderers

    names = os.fspath(clip), os.fspath(policy)
    flags = {"seed": seed, "scene_file": scene_file or None, "take": take, "fit": fit, "rig": rig}
    with guarding_inputs() as read:
        result = simulate_clip(*names, search, refine_minutes, seconds, flags)
    result.guard = partial(guarding_inputs, read)
    return result


def make_env(
    arg_file: PathLike | None = None, *, render_mode: str | None = None, **options: Any
) -> gymnasium.Env:
    """One Gymnasium environment, as training with the same recipe and flags would see it.

    A scene takes its `ActionMode` from the agent file, if there is one. With the `render_mode`
    `"rgb_array"`, its `render` method returns a picture.
    """
    return make_single(_environment(arg_file, options), render_mode)


def make_vector_env(
    num_envs: int, arg_file: PathLike | None = None, render_mode: str | None = None, **options: Any
) -> gymnasium.vector.VectorEnv:
    """What `gymnasium.make_vec` calls for a scene: `num_envs` characters, simulated together."""
    return make_batch(_environment(arg_file, options), num_envs, render_mode)


def _environment(arg_file: PathLike | None, options: dict[str, Any]) -> Options:
    parsed = _parse(arg_file, options)
    report_unused(parsed, MAKE_ENV, "an environment that is made without training")
    if parsed.run.env:
        report_scene_keys(parsed, MAKE_ENV)
    return parsed


def _parse(arg_file: PathLike | None, options: dict[str, Any]) -> Options:
    words = []
    for key, value in ({"arg_file": arg_file} | options).items():
        if isinstance(value, dict):
            value = [f"{name}={json.dumps(setting)}" for name, setting in value.items()]
        if value is not None:
            values = value if isinstance(value, (list, tuple, range, np.ndarray)) else [value]
            words += [f"--{key}", *map(str, values)]
    return parse_options(words)
