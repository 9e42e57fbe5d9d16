import json

import pytest
from jsonschema import Draft202012Validator

from handspring.agents.registry import AGENTS
from handspring.base.errors import InputError
from handspring.base.paths import DATA_ROOT
from handspring.config.agent_file import parse_agent
from handspring.config.options import KEYS
from handspring.reference import (
    AGENT_SCHEMA,
    NET_SCHEMA,
    configuration_page,
    generated_files,
    schema_files,
)


@pytest.fixture(scope="module")
def validators():
    schemas = {name: json.loads(text) for name, text in schema_files().items()}
    for schema in schemas.values():
        Draft202012Validator.check_schema(schema)
    return {name: Draft202012Validator(schema) for name, schema in schemas.items()}


@pytest.mark.slow
def test_committed_files_are_current():
    for path, text in generated_files().items():
        assert path.read_text(encoding="utf-8") == text, "run python -m handspring.reference"


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "schema"), [("agents", AGENT_SCHEMA), ("nets", NET_SCHEMA)])
def test_shipped_files_fit_their_schema(validators, folder, schema):
    paths = list((DATA_ROOT / "args" / folder).glob("*.json"))
    assert paths
    for path in paths:
        validators[schema].validate(json.loads(path.read_text()))


@pytest.mark.parametrize(
    ("keys", "valid"),
    [
        ({"$schema": "agent.schema.json"}, True),
        ({"ActorNet": "fc_2layers_tanh_64units"}, True),
        ({"ActorNet": "args/nets/fc_2layers_tanh_64units.json"}, True),
        ({"ActorNet": {"Layers": [8], "GoalGating": {"Units": 4}}}, True),
        ({"ActorNet": "no_such_net"}, False),
        ({"ActorNet": {"Layers": [0]}}, False),
        ({"DiscBatchSize": 8}, False),
        ({"DiscBatchSize": 8, "AgentType": "AMP"}, True),
        ({"AgentType": "Nobody"}, False),
        ({"Discount": 1}, False),
    ],
)
def test_schema_and_loader_agree(validators, keys, valid):
    document = {"AgentType": "PPO"} | keys
    assert validators[AGENT_SCHEMA].is_valid(document) == valid
    if valid:
        parse_agent(document, "test", folders=[DATA_ROOT])
    else:
        with pytest.raises(InputError):
            parse_agent(document, "test", folders=[DATA_ROOT])


@pytest.mark.slow
def test_page_gives_every_key_a_meaning():
    lines = [line for line in configuration_page().splitlines() if line.startswith("| `")]
    keys = [line.split("`")[1] for line in lines]
    agent_keys = {f.alias for entry in AGENTS.values() for f in entry.config.model_fields.values()}
    assert set(keys) >= agent_keys | {f"--{key}" for key in KEYS}
    assert keys.count("AgentType") == 1
    assert [line for line in lines if line.endswith("|  |")] == []
