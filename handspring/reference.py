"""Generates the JSON Schemas and the configuration page from the models that check the input.

After changing a key, run `python -m handspring.reference` in a checkout.
"""

import json
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from handspring.agents.registry import AGENTS
from handspring.base.paths import DATA_ROOT
from handspring.config import options
from handspring.config.agent_file import named_nets
from handspring.config.descriptions import descriptions
from handspring.config.direction import Direction
from handspring.envs.gym.options import GymOptions
from handspring.envs.scene.config import SceneConfig
from handspring.envs.tasks.configs import TASK_CONFIGS, SceneKeys
from handspring.envs.terms import schema as terms
from handspring.envs.terms.entries import KINDS
from handspring.envs.terrain.keys import TerrainKeys
from handspring.motion.characters.robot import JointKeys, RobotFile
from handspring.nets.spec import NetSpec

AGENT_SCHEMA, NET_SCHEMA = "agent.schema.json", "net.schema.json"
SCENE_SCHEMA = "scene.schema.json"
Schema = dict[str, Any]

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_LINK = {"$schema": {"type": "string", "description": "Where an editor finds this schema."}}
_NET = {"$ref": "#/$defs/NetSpec"}
_GROUP_TITLES: dict[type[BaseModel], str] = {
    options.RunOptions: "The run",
    options.CaptureOptions: "Reading motion capture",
    options.ReplayOptions: "Replays",
    GymOptions: "Gymnasium environments",
    options.DemoOptions: "Demonstrations",
    TerrainKeys: "Terrain",
    SceneConfig: "Scenes",
    options.BulletOptions: "Other DeepMimic keys",
}
_TYPE_NAMES = {"string": "text", "boolean": "flag"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_INTRODUCTION = """\
# Configuration

<!-- Written by `python -m handspring.reference`. Edit the models, not this page. -->

`handspring train` takes the [train keys](#train-keys) from the command line and from `--arg_file`.
The file named by `--agent_files` holds the [agent keys](#agent-keys), and `--set Key=Value`
overrides them. Keys match in any letter case, and an unknown key is an error. A flag is `true` or
`false`. The defaults below apply to a key that is left out; the shipped recipes set their own.

## Editing a recipe

    handspring list
    handspring init mine
    handspring train --arg_file mine/args/ppo.txt

`list` shows the shipped recipes, nets and clips. `init` copies the recipes, agent files, nets and
datasets to `mine/args/`, and overwrites nothing. The copies name one another, so an edit to any of
them takes effect. Their `$schema` keys give completion and checks in an editor; for files of your
own, the schemas are [{agent}](schemas/{agent}) and
[{net}](schemas/{net}).
"""
_TERMS_INTRODUCTION = f"""\
## Terms

A [scene file](terms.md) lists these terms by name, and its schema is
[{SCENE_SCHEMA}](schemas/{SCENE_SCHEMA}). Each key's default is in brackets. A task's command takes
the task's keys above, so `--tar_speed` is written `TarSpeed`. `Frame` chooses the axes: the
`world`'s, the `heading`'s (the world's, turned to where the character faces) or the `root`'s.
A reward with a `Scale` is e^(-`Scale` x error).
"""


class _Described(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # a title would only respell its key

    def model_schema(self, schema: Any) -> Schema:
        described = super().model_schema(schema)
        for key, text in descriptions(schema["cls"]).items():
            described["properties"][key]["description"] = text
        return described


def agent_schema() -> Schema:
    """One schema for every agent file, whose `AgentType` chooses the rest of its keys."""
    definitions = _definitions(entry.config for entry in AGENTS.values())
    names = {"type": "string", "enum": list(named_nets())}
    path = {"type": "string", "pattern": r"\.\w+$"}
    for definition in definitions.values():
        for key in definition["properties"].values():
            forms = key.get("anyOf", [{"$ref": key.get("$ref")}])
            if _NET in forms:
                key.pop("$ref", None)
                key["anyOf"] = [names, path, *forms]
    cases, own = [], {"type": "string", "pattern": r"\.py:\w+$"}
    for kind, entry in AGENTS.items():
        definitions[entry.config.__name__]["properties"] |= _LINK
        chosen = {"properties": {"AgentType": {"const": kind}}, "required": ["AgentType"]}
        cases.append({"if": chosen, "then": {"$ref": f"#/$defs/{entry.config.__name__}"}})
    return {
        "$schema": _DIALECT,
        "title": "Handspring agent file",
        "type": "object",
        "properties": {"AgentType": {"anyOf": [{"enum": list(AGENTS)}, own]}},
        "required": ["AgentType"],
        "allOf": cases,
        "$defs": definitions,
    }


def net_schema() -> Schema:
    schema = _schema_of(NetSpec)
    schema["properties"] |= _LINK
    return {"$schema": _DIALECT, **schema, "title": "Handspring net spec"}


def scene_schema() -> Schema:
    schema = terms.scene_schema(_schema_of)
    schema["properties"] |= _LINK
    return {"$schema": _DIALECT, **schema, "title": "Handspring scene file"}


def direction_schema() -> Schema:
    schema = _schema_of(Direction)
    schema["properties"] |= _LINK
    return {"$schema": _DIALECT, **schema, "title": "Handspring direction"}


def schema_files() -> dict[str, str]:
    schemas = {AGENT_SCHEMA: agent_schema(), NET_SCHEMA: net_schema(), SCENE_SCHEMA: scene_schema()}
    schemas["direction.schema.json"] = direction_schema()
    return {name: _compact(schema) + "\n" for name, schema in schemas.items()}


def configuration_page() -> str:
    parts = [_INTRODUCTION.format(agent=AGENT_SCHEMA, net=NET_SCHEMA), "## Train keys\n"]
    listed: set[str] = set()
    scenes: list[type[BaseModel]] = [TerrainKeys, SceneConfig, *TASK_CONFIGS]
    for group in chain(*(scenes if g is SceneKeys else [g] for g in options.GROUPS.values())):
        schema = _schema_of(group)
        keys = {f"--{k}": value for k, value in schema["properties"].items() if k not in listed}
        listed |= set(() if group in TASK_CONFIGS else schema["properties"])
        title = _GROUP_TITLES.get(group, group.__name__.removesuffix("Config"))
        parts.append(_section(title, schema.get("description", ""), keys))
    parts.append(
        "## Agent keys\n\nAn agent takes the keys of each table whose heading covers it.\n"
    )
    parts += [_section(title, "", keys) for title, keys in _agent_tables().items()]
    parts.append("## Nested keys\n")
    configs = {entry.config.__name__: entry.config for entry in AGENTS.values()}
    for name, schema in _definitions(configs.values()).items():
        if name not in configs:
            parts.append(_section(name, schema.get("description", ""), schema["properties"]))
    parts.append(
        "## Robot files\n\n`--robot_file` names a [robot file](robots.md#another-robot).\n"
    )
    for title, model in (("The robot", RobotFile), ("A joint", JointKeys)):
        parts.append(_section(title, "", _schema_of(model)["properties"]))
    return "\n".join([*parts, *_term_tables()])


def generated_files() -> dict[Path, str]:
    docs = DATA_ROOT / "docs"
    schemas = {docs / "schemas" / name: text for name, text in schema_files().items()}
    return schemas | {docs / "configuration.md": configuration_page()}


def _definitions(models: Iterable[type[BaseModel]]) -> dict[str, Schema]:
    _, schema = models_json_schema([(m, "validation") for m in models], schema_generator=_Described)
    return schema["$defs"]


def _compact(node: Any, indent: str = "") -> str:
    """JSON with one line for each key of a config, so that a change reads well in a diff."""
    if isinstance(node, list) and node and isinstance(node[0], dict):
        lines, brackets = [json.dumps(item) for item in node], "[]"
    elif isinstance(node, dict):
        lines, brackets = [], "{}"
        for key, value in node.items():
            whole = isinstance(value, dict) and "description" in value and "properties" not in value
            text = json.dumps(value) if whole else _compact(value, indent + "  ")
            lines.append(f"{json.dumps(key)}: {text}")
    else:
        return json.dumps(node)
    body = ",\n".join(f"{indent}  {line}" for line in lines)
    return f"{brackets[0]}\n{body}\n{indent}{brackets[1]}"


def _term_tables() -> list[str]:
    parts = [_TERMS_INTRODUCTION]
    for title in ("Commands", "Observations", "Rewards", "Terminations", "Events"):
        kind = KINDS[title.replace("Observations", "Observations.Actor")]
        shared = _schema_of(kind.keys)["properties"]
        shared["Term"]["default"] = None
        lines = ["| Term | Its own keys | Meaning |", "|---|---|---|"]
        for name, maker in kind.built_in.items():
            keys = [
                f"`{k}` ({_default(k, v) or 'none'})" for k, v in terms.own_keys(kind, name).items()
            ]
            lines.append(f"| `{name}` | {', '.join(keys)} | {terms.summary(maker)} |")
        parts += [_section(title, "Every entry takes these keys.", shared), "\n".join(lines) + "\n"]
    return parts


def _agent_tables() -> dict[str, dict[str, Schema]]:
    """Each key once, under the agents that take it with that type, default and meaning."""
    takers: dict[tuple[str, str], list[str]] = {}
    for kind, entry in AGENTS.items():
        for key, schema in _schema_of(entry.config)["properties"].items():
            takers.setdefault((key, json.dumps(schema)), []).append(kind)
    tables: dict[str, dict[str, Schema]] = {}
    for (key, text), kinds in takers.items():
        title = "Every agent" if len(kinds) == len(AGENTS) else ", ".join(kinds)
        tables.setdefault(title, {})[key] = json.loads(text)
    return tables


def _schema_of(model: type[BaseModel]) -> Schema:
    return model.model_json_schema(schema_generator=_Described)


def _section(title: str, description: str, keys: dict[str, Schema]) -> str:
    lines = [f"### {title}", "", *([description, ""] if description else [])]
    lines += ["| Key | Type | Default | Meaning |", "|---|---|---|---|"]
    for key, schema in keys.items():
        meaning = schema["description"].replace("|", r"\|")
        lines.append(f"| `{key}` | {_type(schema)} | {_default(key, schema)} | {meaning} |")
    return "\n".join(lines) + "\n"


def _type(schema: Schema) -> str:
    if "anyOf" in schema:
        return " or ".join(_type(form) for form in schema["anyOf"] if form != {"type": "null"})
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{choice}`" for choice in schema.get("enum") or [schema["const"]])
    if "prefixItems" in schema:
        return f"list of {len(schema['prefixItems'])} numbers"
    if schema["type"] == "array":
        count = schema.get("minItems") if schema.get("minItems") == schema.get("maxItems") else None
        return f"list of {f'{count} x ' if count else ''}{_type(schema['items'])}"
    bounds = [f"{sign} {_number(schema[key])}" for key, sign in _BOUNDS.items() if key in schema]
    return f"{_TYPE_NAMES.get(schema['type'], schema['type'])} {', '.join(bounds)}".strip()


def _default(key: str, schema: Schema) -> str:
    if "default" not in schema:
        return "required"
    value = schema["default"]
    if value in (None, []):
        return ""
    if isinstance(value, dict):  # a net's other keys have their own defaults
        value = {"Layers": value["Layers"]} if "Layers" in value else value
    if isinstance(value, list) and key.startswith("--"):
        value = " ".join(map(str, value))
    if type(value) in (int, float):
        value = _number(value)
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _number(value: float) -> str:
    short = re.sub(r"e\+?(-?)0?", r"e\1", f"{value:g}")
    return short if float(short) == value else str(value)


if __name__ == "__main__":
    for target, content in generated_files().items():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(content, encoding="utf-8")
        print(f"Wrote {target}")
