"""Checking parsed input against a pydantic model, with one clear message on failure."""

from collections.abc import Iterator
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_pascal

from handspring.base.errors import InputError, suggest

Model = TypeVar("Model", bound=BaseModel)


class DataFile(BaseModel):
    """Part of a DeepMimic data file. These carry keys for other programs, which are ignored."""

    model_config = ConfigDict(alias_generator=to_pascal, allow_inf_nan=False, frozen=True)


def validate(model: type[Model], data: Any, source: str, key_prefix: str = "") -> Model:
    """`data` as a `model`. Keys and choices match in any letter case."""
    try:
        return model.model_validate(_match_spelling(data, model, source, key_prefix))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        if first["type"] == "missing":
            problem = "this key is required; add it"
        elif place and first["type"] != "value_error":
            problem += f", not {str(first['input'])[:60]!r}"
        where = f"{source}: {key_prefix}{place}" if place else source
        raise InputError(f"{where}: {problem}.") from None


def _match_spelling(data: Any, annotation: Any, source: str, prefix: str) -> Any:
    if isinstance(data, list):
        return [_match_spelling(item, annotation, source, prefix) for item in data]
    if isinstance(data, dict) and get_origin(annotation) is dict:  # whose keys are the user's own
        kind = get_args(annotation)[1]
        return {k: _match_spelling(v, kind, source, f"{prefix}{k}.") for k, v in data.items()}
    for kind in _leaf_types(annotation):
        if isinstance(data, str) and get_origin(kind) is Literal:
            choices = {str(choice).lower(): choice for choice in get_args(kind)}
            return choices.get(data.strip().lower(), data)
        if isinstance(data, dict) and isinstance(kind, type) and issubclass(kind, BaseModel):
            return _match_keys(data, kind, source, prefix)
    return data


def _match_keys(
    data: dict[str, Any], model: type[BaseModel], source: str, prefix: str
) -> dict[str, Any]:
    types = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    by_lower = {key.lower(): key for key in types}
    matched = {}
    for written, value in data.items():
        if key := by_lower.get(written.strip().lower()):
            matched[key] = _match_spelling(value, types[key], source, f"{prefix}{key}.")
        elif model.model_config.get("extra") == "forbid" and written != "$schema":
            raise InputError(f"{source}: unknown key {prefix}{written}. {suggest(written, types)}")
    return matched


def _leaf_types(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Literal or not get_args(annotation):
        yield annotation
    else:
        for argument in get_args(annotation):
            yield from _leaf_types(argument)
