"""Fills an options model from what the user gave, whether as words or as Python values."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from os import PathLike
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import numpy as np

from handspring.base.errors import InputError, suggest
from handspring.base.validation import Model, validate

REPEATED = "repeated"
"""Annotates a list whose flag is given once for each item, as in `-o a.glb -o b.html`."""


class Words(list[str]):
    """What follows a flag on the command line or in an arg file."""


class Argument(NamedTuple):
    value: Any
    source: str
    """Where it was given, for messages."""


def keywords(values: Mapping[str, Any], source: str) -> dict[str, Argument]:
    """A function's keyword arguments, of which None means that one was left out."""
    return {key: Argument(value, source) for key, value in values.items() if value is not None}


def require_known(arguments: Mapping[str, Argument], keys: Collection[str]) -> None:
    for key, argument in arguments.items():
        if key not in keys:
            advice = suggest(f"--{key}", [f"--{known}" for known in keys] or ["--help"])
            raise InputError(f"{argument.source}: unknown key --{key[:80]}. {advice}")


def build(model: type[Model], arguments: Mapping[str, Argument]) -> Model:
    """A `model` from those of `arguments` that it has fields for."""
    kinds = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    values = {key: _value(key, kinds[key], *arguments[key]) for key in kinds if key in arguments}
    try:
        return validate(model, values, "", "--")
    except InputError as error:
        # Messages lead with the key at fault; say where that key was written.
        problem = str(error).removeprefix(": ")
        key = problem.removeprefix("--").replace(".", ":").replace(" ", ":").split(":")[0]
        source = arguments[key].source if key in arguments else "the arguments"
        raise InputError(f"{source}: {problem}") from None


def bare(kind: Any) -> Any:
    """A field's type, without its constraints and its `| None`."""
    return bare(get_args(kind)[0]) if get_origin(kind) in (Union, UnionType, Annotated) else kind


def _value(key: str, kind: Any, value: Any, source: str) -> Any:
    """`value` in a form that pydantic takes for a `kind`."""
    kind = bare(kind)
    if isinstance(value, Words) and get_origin(kind) not in (list, tuple):
        value = True if kind is bool and not value else _one_word(key, value, source)
    elif isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if get_origin(kind) is list:
        return [_value(key, get_args(kind)[0], item, source) for item in _items(key, value)]
    if isinstance(value, PathLike) or (kind is str and isinstance(value, (int, float))):
        value = str(value)  # a body or a take may be named by its number
    if kind is int and isinstance(value, str) and "e" in value.lower():
        with suppress(ValueError):  # a count may be written as 3e6
            return float(value)
    return value.lower() if key == "scene" and ".py:" not in value else value


def _one_word(key: str, words: Words, source: str) -> str:
    if not words:
        raise InputError(f"{source}: --{key} needs a value.")
    if len(words) > 1:
        given = " ".join(words)[:80]
        raise InputError(
            f"{source}: --{key} takes one value, not {given!r}. Quote a path with spaces."
        )
    return words[0]


def _items(key: str, value: Any) -> Collection[Any]:
    if not isinstance(value, dict):
        return value if isinstance(value, (list, tuple, range)) else [value]
    if key != "env_kwargs":
        return value.items()
    try:  # a checkpoint keeps these as text
        return [f"{name}={json.dumps(setting)}" for name, setting in value.items()]
    except TypeError as error:
        raise InputError(f"env_kwargs must be values that JSON can hold: {error}.") from None
