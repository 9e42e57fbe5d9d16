"""The functions of the public API. Their keyword options are the flags of the same command.

Those that take a while have a `progress` option: a function that is called with a `Progress` as the
work advances. If it returns True, the work is given up and `Cancelled` is raised.
"""

import os
import signal
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium

from handspring.agents.policy import Policy, policy_from_state
from handspring.base.errors import InputError, log
from handspring.base.inputs import guarding_inputs
from handspring.base.progress import Cancelled, Listener, Progress, asks_to_stop, listening
from handspring.commands import find_command
from handspring.commands.options import CommandOptions
from handspring.config.arguments import keywords
from handspring.config.effects import MAKE_ENV, REPLAY_KEYS, report_scene_keys
from handspring.config.options import KEYS, Options
from handspring.gym_scenes import make_batch, make_single
from handspring.motion.clips.clip import Clip
from handspring.run.failures import reporting
from handspring.run.stopping import Stop
from handspring.run.training import run_training
from handspring.solvers.communicator import join
from handspring.storage.folder import open_agent

if TYPE_CHECKING:
    from handspring.replay.outputs import Recording
    from handspring.takes.batch import Batch
    from handspring.takes.take import Take

PathLike = str | os.PathLike[str]
Callback = Callable[[Mapping[str, float]], object]


class _Training(CommandOptions):
    shares = frozenset(KEYS) - REPLAY_KEYS


class _Environment(CommandOptions):
    shares = MAKE_ENV


def train(
    arg_file: PathLike | None = None,
    *,
    callback: Callback | None = None,
    progress: Listener | None = None,
    **options: Any,
) -> Path:
    """Train an agent, as `handspring train` does, and return the run folder.

    Under `mpiexec`, call this on every rank. An error on any rank then ends the whole job. Ctrl-C
    saves the run and raises `KeyboardInterrupt`; SIGTERM saves it and raises `SystemExit`.

    Args:
        arg_file: A recipe, which is a file of `--key value` pairs, such as `"args/amp.txt"`.
        callback: Called on rank 0 after each iteration, with that iteration's row of `log.csv` as
            a dict. If it returns `True`, the run is saved and stops. With `seeds`, the dict also
            holds `seed`, and a stop moves on to the next seed.
        progress: If it cancels training, the run is saved first.
        options: The flags of `handspring train`. `set` takes a dict of the agent's keys, and
            `motion_file` may be a `Clip`. `seeds` takes a list, and the folder that is returned
            then holds one run for each seed.
    """
    comm, given = join(), keywords(options | {"arg_file": arg_file}, "train()")
    with (
        listening(_listener(progress, callback)),
        reporting(comm) if comm.size > 1 else nullcontext(),
        guarding_inputs(),
    ):
        filled = comm.on_root(partial(_Training.fill, given, "train()"), (InputError,))
        outcome = run_training(filled.shared, comm)
    if outcome.failure:
        log.warning(outcome.failure)
    folder, stop = outcome.result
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
    return _run("eval", "evaluate()", checkpoint, episodes=episodes, seed=seed, **options)


def import_clip(file: PathLike | Clip, **options: Any) -> Clip:
    """Turn a motion capture file into a clip, as `handspring motion import` does.

    A `Clip` is cut, mirrored or looped as the options say.
    """
    if options.get("fit") and not options.get("output"):
        raise InputError(
            "import_clip(): a Clip does not hold the fitted body. Add output='clip.npz' and use "
            "that file, or give fit=True and the capture itself to simulate() or train()."
        )
    return _run("motion import", "import_clip()", file, **options)


def simulate(
    clip: PathLike | Clip, policy: PathLike | None = None, *, search: bool = True, **options: Any
) -> "Take | Batch":
    """Make a physical take of a clip, as `handspring simulate` does.

    The take has `qpos`, the simulated poses; `dt`, the seconds between them; `clip`, both as a
    `Clip`; `report()`, the figures that the command prints, with a `failure` if it lost the clip;
    and `write(path)`, which writes any format that `-o` takes. It shows itself in a notebook.
    The keyword for `--with` is `partner`, and the take's `partner` is then the other's take.

    For a folder, a glob, an archive, a dataset or `take="all"`, the result has the batch's
    `report()`. Its `takes` are the takes by name, unless `output` names a folder for them.
    """
    options = {"policy": policy} | ({} if search else {"no_search": True}) | options
    options |= {"with": options.pop("partner")} if "partner" in options else {}
    return _run("simulate", "simulate()", clip, recorded=True, **options)


def make_replay(checkpoint: PathLike, **options: Any) -> "Recording":
    """Play a policy, as `handspring replay` does, but with no window.

    The result has `qpos`, `dt`, `clip` and `write(path)`, and shows itself in a notebook.
    """
    return _run("replay", "make_replay()", checkpoint, recorded=True, **options)


def view_clip(clip: PathLike | Clip, **options: Any) -> "Recording":
    """Play a clip with no physics, as `handspring motion view` does, but like `make_replay`."""
    return _run("motion view", "view_clip()", clip, recorded=True, **options)


def make_env(
    arg_file: PathLike | None = None, *, render_mode: str | None = None, **options: Any
) -> gymnasium.Env:
    """One Gymnasium environment, as training with the same recipe and flags would see it.

    A scene takes its `ActionMode` from the agent file, if there is one. It has `vector_physics` and
    `restart_every` only if you pass them. With the `render_mode` `"rgb_array"`, its `render` method
    returns a picture.
    """
    return make_single(_environment(arg_file, options), render_mode)


def make_vector_env(
    num_envs: int, arg_file: PathLike | None = None, render_mode: str | None = None, **options: Any
) -> gymnasium.vector.VectorEnv:
    """What `gymnasium.make_vec` calls for a scene: `num_envs` characters, simulated together."""
    return make_batch(_environment(arg_file, options), num_envs, render_mode)


def _environment(arg_file: PathLike | None, values: dict[str, Any]) -> Options:
    given = keywords(values | {"arg_file": arg_file}, "make_env()")
    options = _Environment.fill(given, "an environment that is made without training").shared
    if options.run.env:
        report_scene_keys(options, MAKE_ENV)
    return options


def _run(name: str, caller: str, first: object, /, recorded: bool = False, **values: Any) -> Any:
    """A command's result. One that is `recorded` is returned, for the caller to show or write."""
    command, model = find_command(name)
    with listening(_listener(values.pop("progress", None))), guarding_inputs() as read:
        options = model.fill(keywords(values | {model.positional: first}, caller), caller)
        outcome = command(options, recorded=True) if recorded else command(options)
    for warning in filter(None, [*outcome.warnings, outcome.failure]):
        log.warning(warning)
    if recorded:
        outcome.result.guard = partial(guarding_inputs, read)
    return outcome.result


def _listener(progress: Listener | None, callback: Callback | None = None) -> Listener:
    for name, function in {"progress": progress, "callback": callback}.items():
        if function is not None and not callable(function):
            raise InputError(f"{name} must be a function that takes one argument.")

    def listen(update: Progress) -> object:
        if progress and asks_to_stop(progress(update)):
            raise Cancelled(f"{update.stage} was cancelled.")
        return callback and update.row and callback(update.row)

    return listen
