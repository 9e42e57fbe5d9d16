"""Agent JSON files, with their overrides and named networks."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from handspring.agents.configs.base import AgentConfig
from handspring.agents.registry import AGENTS
from handspring.motion.errors import InputError, suggest
from handspring.motion.files import MAX_CONFIG_BYTES, MAX_NESTING, find_file, parse_json, read_json
from handspring.motion.validation import validate
from handspring.nets.spec import NetSpec
from handspring.paths import DATA_ROOT


def load_agent(name: str, overrides: Sequence[str], folders: Sequence[Path]) -> AgentConfig:
    path = find_file(name, folders)
    document = read_json(path, MAX_CONFIG_BYTES)
    return parse_agent(document, str(path), overrides, [*folders, *path.resolve().parents])


def parse_agent(
    document: dict[str, Any],
    source: str,
    overrides: Sequence[str] = (),
    folders: Sequence[Path] = (),
) -> AgentConfig:
    document = _resolve_nets(document, source, folders)
    for override in overrides:
        key, value = parse_assignment(override, "--set")
        document = _resolve_nets(_with(document, key.split("."), value), "--set", folders)
    source += " with --set" if overrides else ""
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
        raise InputError(f"{source}: {prefix}AgentType: {problem}. {suggest(written, types)}")
    kind = kinds[written.strip().lower()]
    return validate(AGENTS[kind].config, document | {key: kind}, source, prefix)


def named_nets() -> dict[str, Path]:
    return {path.stem: path for path in sorted((DATA_ROOT / "args" / "nets").glob("*.json"))}


def _resolve_nets(document: dict[str, Any], source: str, folders: Sequence[Path]) -> dict[str, Any]:
    resolved = dict(document)
    for key, name in document.items():
        if key.lower() == "learner" and isinstance(name, dict):
            resolved[key] = _resolve_nets(name, source, folders)
        if not (key.lower().endswith("net") and isinstance(name, str)):
            continue
        nets = named_nets()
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


def parse_assignment(word: str, flag: str) -> tuple[str, Any]:
    """From `Key=Value`, where the value is JSON or a bare word."""
    key, equals, text = word.partition("=")
    if not (key and equals) or key.count(".") >= MAX_NESTING:
        raise InputError(f"{flag} {word[:80]}: write Key=Value, with no spaces around the =.")
    try:
        return key, parse_json(text, f"{flag} {text[:80]}")
    except InputError:
        if text.startswith(("{", "[")):
            raise
        return key, {"True": True, "False": False, "None": None}.get(text, text)
