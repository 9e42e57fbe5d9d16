"""The checkpoint file: a tree of arrays and JSON in one checksummed safetensors file.

docs/checkpoints.md describes the format.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from handspring.base.errors import InputError, suggest
from handspring.base.inputs import note_input
from handspring.base.outputs import replacing
from handspring.storage.migration import FORMAT_VERSION, migrate

SUFFIX = ".safetensors"
_FILE_KEYS = ("scene_file", "int_output_path", "source")
_TREE, _ARRAY = "tree.json", "$array"

Tree = dict[str, Any]


class DamagedCheckpoint(InputError):
    """The file was cut short or changed."""


def write_checkpoint(tree: Tree, path: Path) -> None:
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_lift_arrays(tree, "", arrays))
    arrays[_TREE] = np.frombuffer(text.encode(), dtype=np.uint8)
    header = {
        "format": "handspring",
        "format_version": str(FORMAT_VERSION),
        "sha256": digest(arrays),
    }
    with replacing(path) as draft:
        try:
            # Straight from the arrays, so that a large buffer is never held twice.
            safetensors.numpy.save_file(arrays, draft, header)
        except safetensors.SafetensorError as error:
            reason = str(error).rpartition(": ")[2].partition(" (os error")[0]
            raise OSError(None, reason, str(path)) from None


def read_checkpoint(path: Path) -> Tree:
    """The tree in the current format. Its `format_version` is the one that the file has."""
    damaged = f"{path}: damaged, or not a Handspring checkpoint"
    if path.suffix.lower() == ".onnx":
        raise InputError(
            f"{path}: an ONNX file is for other programs to run, and Handspring does not read one. "
            f"Name the run that it came from, or an export of that run as {SUFFIX}."
        )
    note_input(path)
    try:
        with safetensors.safe_open(path, framework="np") as file:
            header = file.metadata() or {}
            version = header.get("format_version", "")
            if header.get("format") != "handspring" or not version.isdecimal():
                raise DamagedCheckpoint(f"{damaged} (its header is wrong). Use another one.")
            if int(version) > FORMAT_VERSION:
                raise InputError(f"{path}: has format {version}. Upgrade Handspring to open it.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError):
        raise DamagedCheckpoint(f"{damaged} (cut short or garbled). Use another one.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error}).") from None
    if digest(arrays) != header.get("sha256") or _TREE not in arrays:
        raise DamagedCheckpoint(f"{damaged} (its checksum is wrong). Use another one.")

    def restore(node: dict[str, Any]) -> Any:
        return arrays[node[_ARRAY]] if _ARRAY in node else node

    tree = json.loads(arrays[_TREE].tobytes(), object_hook=restore)
    return migrate(tree, int(version)) | {"format_version": int(version)}


def policy_only(tree: Tree) -> Tree:
    """The light form, for sharing: enough to act, evaluate and replay."""
    kept = {key: tree[key] for key in ("config", "environment", "progress") if key in tree}
    kept = _without_folders(kept)
    if "teams" in tree:
        return kept | {"teams": {team: policy_only(own) for team, own in tree["teams"].items()}}
    agent, partners = tree["agent"], {"partners": tree["partners"]} if "partners" in tree else {}
    networks = {name: agent["networks"][name] for name in agent["policy"]["networks"]}
    light = {"actions": agent["actions"], "policy": agent["policy"], "networks": networks}
    return kept | partners | {"agent": light}


def _without_folders(node: Any, key: str = "") -> Any:
    """Files by their names alone, as a folder may give away its owner's name."""
    if isinstance(node, dict):
        return {name: _without_folders(value, name) for name, value in node.items()}
    is_file = isinstance(node, str) and (key in _FILE_KEYS or re.search(r"\.py:\w+$", node))
    return Path(node).name if is_file else node


def team_of(tree: Tree, team: str | None, name: str) -> Tree:
    """One agent's checkpoint, with the others' policies as `partners`. `name` is for messages."""
    teams = tree.get("teams", {})
    if team is None and not teams:
        return tree
    if team is None:
        examples = " or ".join(f"{name.rstrip('/')}/{label}" for label in list(teams)[:2])
        raise InputError(f"{name}: holds {len(teams)} agents. Name one, such as {examples}.")
    if team not in teams:
        raise InputError(f"{name}: has no agent called {team}. {suggest(team, teams)}")
    environment = tree["environment"] | {"team": team}
    shared = {"environment": environment, "format_version": tree["format_version"]}
    partners = {label: policy_only(own)["agent"] for label, own in teams.items() if label != team}
    return teams[team] | shared | {"partners": partners}


def environment_summary(tree: Tree) -> tuple[str, list[str]]:
    """The name of its scene or environment, and those of its clips or of their large library."""
    stored = tree["environment"]
    if "env" in stored:
        return stored["env"], []
    clips = next(iter(stored["characters"].values()))["clips"]
    names = [clips["source"]] if "library" in clips else [clip["name"] for clip in clips.values()]
    return stored["scene"]["scene"], names


def weights_sha256(agent: Tree) -> str:
    """Of every network's weights and normalizers."""
    return digest(dict(arrays_in(agent["networks"])))


def arrays_in(tree: Tree, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from arrays_in(value, f"{prefix}{key}/")
        elif isinstance(value, (np.ndarray, np.generic)):
            yield prefix + key, np.asarray(value)


def digest(arrays: dict[str, np.ndarray]) -> str:
    sha = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        sha.update(f"{name}|{array.dtype}|{list(array.shape)}|".encode())
        sha.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return sha.hexdigest()


def _lift_arrays(node: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """`node` with each array moved into `arrays`, and its name left in its place."""
    if isinstance(node, dict):
        return {key: _lift_arrays(value, f"{name}/{key}", arrays) for key, value in node.items()}
    if isinstance(node, (np.ndarray, np.generic)):
        arrays[name[1:]] = np.array(node, order="C", copy=None)
        return {_ARRAY: name[1:]}
    return node
