"""Agent JSON files, with their overrides and named networks."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from handspring.agents.configs.base import AgentConfig
from handspring.agents.registry import AGENTS
from handspring.base.errors import InputError, suggest
from handspring.base.files import MAX_CONFIG_BYTES, MAX_NESTING, find_file, parse_json, read_json
from handspring.base.paths import DATA_ROOT
from handspring.base.user_code import locate_code
from handspring.base.validation import validate
from handspring.config.own_agent import names_code, own_config_class
from handspring.nets.spec import NetSpec

Assignment = str | tuple[str, Any]
"""`Key=Value` from the command line, or a key and its value from Python."""


def load_agent(
    name: str, overrides: Sequence[Assignment], folders: Sequence[Path], device: str = "cpu"
) -> AgentConfig:
    """The agent file `name`. One that names a user's own agent starts TensorFlow on `device`."""
    path = find_file(name, folders)
    document, folders = read_json(path, MAX_CONFIG_BYTES), [*folders, *path.resolve().parents]
    return parse_agent(document, str(path), overrides, folders, device)


def stored_agent(
    document: dict[str, Any],
    overrides: Sequence[Assignment] = (),
    folders: Sequence[Path] = (),
    device: str = "cpu",
) -> AgentConfig:
    """A checkpoint's agent. It may come from anyone, so only `overrides` can name code to run."""
    name = str(document.get(_spelled(document, "AgentType")))
    overridden = [parse_assignment(word, "--set")[0].lower() for word in overrides]
    if names_code(name) and "agenttype" not in overridden:
        raise InputError(
            f"This checkpoint was trained with the agent in {name}, which is not run unless you "
            "name it. If you trust it, give the run's --agent_files again, or add "
            f"--set AgentType={name}"
        )
    return parse_agent(document, "the checkpoint", overrides, folders, device)


def parse_agent(
    document: dict[str, Any],
    source: str,
    overrides: Sequence[Assignment] = (),
    folders: Sequence[Path] = (),
    device: str = "cpu",
) -> AgentConfig:
    document = _resolve_nets(document, source, folders)
    for override in overrides:
        key, value = parse_assignment(override, "--set")
        document = _resolve_nets(_with(document, key.split("."), value), "--set", folders)
    source += " with --set" if overrides else ""
    key = _spelled(document, "AgentType")
    if names_code(name := str(document.get(key)).strip()):
        name = locate_code(name, folders)
        config = validate(own_config_class(name, device), document | {key: name}, source)
    else:
        config = _typed(document, AGENTS, source)
    if not config.learners:
        return config
    # Resolved in full, so that a checkpoint does not depend on later defaults.
    written, shared = config.model_dump()["Learner"], config.shared_with_learner()
    for key in shared:
        if _spelled(written, key) in written:
            raise InputError(f"{source}: Learner.{key}: set this key outside Learner.")
    written = {_spelled(written, "AgentType"): config.learners[0]} | written
    learner = _typed(written | shared, config.learners, source, "Learner.").model_dump()
    return config.model_copy(
        update={"learner": {k: v for k, v in learner.items() if k not in shared}}
    )


def _typed(
    document: dict[str, Any], types: Collection[str], source: str, prefix: str = ""
) -> AgentConfig:
    kinds = {kind.lower(): kind for kind in types}
    key = _spelled(document, "AgentType")
    written = str(document.get(key, ""))
    if written.strip().lower() not in kinds:
        problem = (
            f"no agent {'here ' * bool(prefix)}is called {written!r}"
            if written
            else "this key is required"
        )
        is_file = ".py" in written and not prefix
        advice = "Name your own as file.py:ClassName." if is_file else suggest(written, types)
        raise InputError(f"{source}: {prefix}AgentType: {problem}. {advice}")
    kind = kinds[written.strip().lower()]
    return validate(AGENTS[kind].config, document | {key: kind}, source, prefix)


def named_nets(folders: Sequence[Path] = ()) -> dict[str, Path]:
    """The nets in `args/nets/` under each of `folders`, in order, and then the shipped ones.

    The shipped ones come last even where their checkout is the working directory.
    """
    nets: dict[str, Path] = {}
    own = [folder for folder in folders if folder.resolve() != DATA_ROOT.resolve()]
    for folder in [*own, DATA_ROOT]:
        for path in sorted(folder.glob("args/nets/*.json")):
            nets.setdefault(path.stem.lower(), path)
    return nets


def _resolve_nets(document: dict[str, Any], source: str, folders: Sequence[Path]) -> dict[str, Any]:
    resolved = dict(document)
    for key, name in document.items():
        if key.lower() == "learner" and isinstance(name, dict):
            resolved[key] = _resolve_nets(name, source, folders)
        if not (key.lower().endswith("net") and isinstance(name, str)):
            continue
        nets = named_nets(folders)
        if name.lower() not in nets and not Path(name).suffix:
            raise InputError(f"{source}: {key}: no net is called {name!r}. {suggest(name, nets)}")
        path = nets.get(name.lower()) or find_file(name, folders)
        resolved[key] = validate(NetSpec, read_json(path, MAX_CONFIG_BYTES), str(path)).model_dump()
    return resolved


def _spelled(document: dict[str, Any], key: str) -> str:
    """`key` in the letter case that `document` uses for it."""
    return next((written for written in document if written.lower() == key.lower()), key)


def _with(document: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        return value
    document = document if isinstance(document, dict) else {}
    key = _spelled(document, keys[0])
    return document | {key: _with(document.get(key), keys[1:], value)}


def parse_assignment(word: Assignment, flag: str) -> tuple[str, Any]:
    """From `Key=Value`, where the value is JSON or a bare word."""
    if isinstance(word, tuple):
        return word
    key, equals, text = word.partition("=")
    if not (key and equals) or key.count(".") >= MAX_NESTING:
        raise InputError(f"{flag} {word[:80]}: write Key=Value, with no spaces around the =.")
    try:
        return key, parse_json(text, f"{flag} {text[:80]}")
    except InputError:
        if text.startswith(("{", "[")):
            raise
        return key, {"True": True, "False": False, "None": None}.get(text, text)
