"""Loads the demonstrations that `--demo_file` names, in any of their formats."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from handspring.agents.common.demonstrations import Demonstrations
from handspring.agents.configs.base import AgentConfig
from handspring.base.errors import InputError
from handspring.base.files import find_file
from handspring.base.user_code import load_by_path, locate_code
from handspring.config.options import Options
from handspring.demos.episodes import Episode, check_episodes, join_episodes
from handspring.demos.minari_dataset import find_minari, read_minari
from handspring.demos.npz import demo_arrays, read_demo_npz, split_episodes
from handspring.demos.pickles import read_pickle
from handspring.demos.recording import MOST_ENVS, play_episodes
from handspring.envs.protocols import EnvSpec
from handspring.factories.choosing import EnvFactory

EXPERT = "builtin:expert"
_EXPERT_EPISODES = 25
_ZIP_MAGIC = b"PK"


def demonstrations_for(
    agent: AgentConfig, options: Options, factory: EnvFactory, spec: EnvSpec
) -> Demonstrations | None:
    if not agent.needs_demonstrations:
        if "demo_file" in options.typed:
            raise InputError(f"--demo_file: this {agent.agent_type} agent uses none. Leave it out.")
        return None
    if not options.demos.demo_file:
        raise InputError(
            f"{agent.agent_type} learns from demonstrations. Name them with --demo_file."
        )
    shown = load_demonstrations(options, factory, spec, options.run.seed)
    if agent.needs_transitions and not (shown.has_next | shown.terminated).any():
        raise InputError(
            f"{options.demos.demo_file}: {agent.agent_type} needs an episode with a second "
            "observation."
        )
    return shown


def load_demonstrations(
    options: Options, factory: EnvFactory, spec: EnvSpec, seed: int
) -> Demonstrations:
    keys, name = options.demos, str(options.demos.demo_file)
    if name.lower() == EXPERT:
        episodes = _scripted(
            factory, spec, keys.demo_episodes or _EXPERT_EPISODES, keys.demo_noise, seed
        )
    else:
        episodes = islice(_read(name, options), keys.demo_episodes)
    checked = check_episodes(episodes, spec, name)
    if keys.demo_transform:
        checked = check_episodes(
            _transformed(checked, keys.demo_transform, options, seed), spec, keys.demo_transform
        )
    return join_episodes(checked)


def _read(name: str, options: Options) -> Iterator[Episode]:
    if dataset := find_minari(name, options.folders):
        return read_minari(dataset)
    path = find_file(name, options.folders)
    try:
        with path.open("rb") as file:
            is_archive = file.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None
    return read_demo_npz(path) if is_archive or path.suffix.lower() == ".npz" else read_pickle(path)


def _scripted(
    factory: EnvFactory, spec: EnvSpec, episodes: int, noise: float, seed: int
) -> Iterable[Episode]:
    if not spec.rules.expert_action:
        raise InputError(
            f"--demo_file {EXPERT}: this environment has no scripted expert. Name a file, such as "
            "one from handspring record."
        )
    env = factory.make_env(min(episodes, MOST_ENVS))
    return split_episodes(
        demo_arrays(play_episodes(env, spec.rules.expert_action, episodes, seed, noise))
    )


def _transformed(episodes: list[Episode], name: str, options: Options, seed: int) -> Iterator[Any]:
    if ".py:" not in name:
        raise InputError(f"--demo_transform {name}: write it as file.py:function.")
    transform, rng = load_by_path(locate_code(name, options.folders)), np.random.default_rng(seed)
    for episode in episodes:
        results = transform(episode, rng)
        yield from results if isinstance(results, (list, tuple)) else [results]
