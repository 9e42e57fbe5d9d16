"""Describes the built-in terms, for the manual and for the JSON Schema of scene files."""

import inspect
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from handspring.envs.entities.prop import PropSpec
from handspring.envs.scene.scene_file import CharacterKeys, SceneFile
from handspring.envs.terms.entries import KINDS, Kind, keys_model

Schema = dict[str, Any]


def summary(maker: Callable[..., Any]) -> str:
    return " ".join(str(inspect.getdoc(maker)).split())


def own_keys(kind: Kind, name: str) -> dict[str, Schema]:
    """The keys that this term takes, besides those of every entry of its kind."""
    keys = keys_model(kind, kind.built_in[name]).model_json_schema()["properties"]
    shared = {field.alias for field in kind.keys.model_fields.values()}
    return {
        key: {part: value for part, value in schema.items() if part != "title"}
        for key, schema in keys.items()
        if key not in shared
    }


def scene_schema(schema_of: Callable[[type[BaseModel]], Schema]) -> Schema:
    """An entry may leave out any key, since the scene that it edits may supply it."""
    schema = schema_of(SceneFile)
    sections = schema["properties"] | {
        f"Observations.{group}": part
        for group, part in schema["$defs"]["Observations"]["properties"].items()
    }
    for section, kind in KINDS.items():
        shared = f"#/$defs/{kind.keys.__name__}"
        keys = schema_of(kind.keys)["properties"]
        schema["$defs"][kind.keys.__name__] = {"type": ["object", "null"], "properties": keys}
        sections[section]["additionalProperties"] = {"$ref": shared}
        sections[section]["properties"] = {
            name: {"description": summary(maker), "$ref": shared}
            | ({"properties": own} if (own := own_keys(kind, name)) else {})
            for name, maker in kind.built_in.items()
        }
    kinds = [schema_of(CharacterKeys), schema_of(PropSpec)]
    sections["Entities"]["additionalProperties"] = {"anyOf": kinds}
    return schema
