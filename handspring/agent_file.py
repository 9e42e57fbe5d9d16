"""Agent JSON files, with their overrides and named networks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agents.config import AgentConfig
from agents.registry import AGENTS
from handspring.packages import DATA_ROOT
from motion.errors import InputError, suggest
from motion.files import MAX_CONFIG_BYTES, MAX_NESTING, find_file, parse_json, read_json
from motion.validation import validate
from nets.spec import NetSpec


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
        key, equals, text = override.partition("=")
        if not (key and equals) or key.count(".") >= MAX_NESTING:
            raise InputError(
                f"--set {override[:80]}: write Key=Value, with no spaces around the =."
            )
        document = _resolve_nets(
            _with(document, key.split("."), _parse_value(text)), "--set", folders
        )
    source += " with --set" if overrides else ""

    kinds = {kind.lower(): kind for kind in AGENTS}
    key = _spelled(document, "AgentType")
    written = str(document.get(key, ""))
    if written.strip().lower() not in kinds:
        problem = f"no agent is called {written!r}" if written else "this key is required"
        raise InputError(f"{source}: AgentType: {problem}. {suggest(written, AGENTS)}")
    kind = kinds[written.strip().lower()]
    return validate(AGENTS[kind].config, document | {key: kind}, source)


def named_nets() -> dict[str, Path]:
    return {path.stem: path for path in sorted((DATA_ROOT / "args" / "nets").glob("*.json"))}


def _resolve_nets(document: dict[str, Any], source: str, folders: Sequence[Path]) -> dict[str, Any]:
    resolved = dict(document)
    for key, name in document.items():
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


def _parse_value(text: str) -> Any:
    try:
        return parse_json(text, f"--set {text[:80]}")
    except InputError:
        if text.startswith(("{", "[")):
            raise
        return text
