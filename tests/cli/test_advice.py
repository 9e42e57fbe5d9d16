"""A flag that a message advises is accepted by every command that can give the message."""

import ast
import re

import pytest

from handspring.commands import COMMANDS
from tests.cli.test_flags import MODELS
from tests.support import TESTS, refusal, toy

_PLAYING = {"train", "replay", "steer", "motion view"}
_WITH_STORED_CLIPS = {"train", "eval", "replay", "record", "export"}
_WITH_POLICY = _WITH_STORED_CLIPS | {"simulate", "steer"}
_READING_CLIPS = _WITH_POLICY | {"sim2sim", "motion import", "motion check", "motion view"}
# The commands that can reach each part of the source. The longest path that fits a file counts.
SPEAKERS = {
    "motion": _READING_CLIPS,
    "motion/clips/cached.py": _WITH_STORED_CLIPS,
    "motion/clips/editing.py": {"motion import"},
    "motion/gaits/style.py": {"train"},
    "motion/formats/gltf/writer.py": _PLAYING | {"simulate"},
    "handspring/replay/display/video.py": _PLAYING | {"simulate"},
    "envs": {"train"},
    "agents": {"train"},
    "handspring/config": {"train"},
    "handspring/demos": {"train"},
    "handspring/deploy/export": {"export"},
    "handspring/deploy/sim2sim": {"sim2sim"},
    "handspring/evaluation": {"eval"},
    "handspring/factories": {"train"},
    "handspring/factories/entities.py": _WITH_POLICY,
    "handspring/replay": _PLAYING,
    "handspring/replay/exports.py": _PLAYING - {"motion view"} | {"simulate"},
    "handspring/replay/commentary.py": _PLAYING - {"motion view"},  # which has no physics
    "handspring/replay/steering": {"steer"},
    "handspring/run": {"train"},
    "handspring/storage": {"train"},
    "handspring/storage/stored_clips.py": _WITH_STORED_CLIPS,
    "handspring/takes": {"simulate"},
}
_ADVICE = re.compile(
    r"\b(with|as|to|use|try|set|give|add|pass|choose|change|raise|another) +(a |an )?--", re.I
)


def messages(path):
    tree = ast.parse(path.read_text())
    skipped = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        if id(node) not in skipped:
            skipped |= set(map(id, parts))
            texts = (part.value if isinstance(part, ast.Constant) else "?" for part in parts)
            yield "".join(text for text in texts if isinstance(text, str))


def refused_advice(message, speakers):
    """The (command, flag) pairs for which following `message` would bring another refusal."""
    _, *sentences = re.split(r"[.;] ", message) if ". " in message else ["", message]
    for sentence in filter(_ADVICE.search, sentences):
        named = {name for name in COMMANDS if f"handspring {name}" in sentence}
        named |= {"train"} if re.search(r"\b(re)?train\b", sentence, re.I) else set()
        for key in re.findall(r"--([a-z]\w+)", sentence):
            for command in named or speakers:
                if key not in {*MODELS[command].flags(), *MODELS[command].shares}:
                    yield command, key


def test_the_check_sees_advice_that_would_be_refused():
    def refused(message):
        return list(refused_advice(message, ["plot"]))

    assert refused("It has no rate. Give it as --motion_fps.") == [("plot", "motion_fps")]
    assert not refused("It has no rate. Give it to handspring simulate as --motion_fps.")
    assert not refused("--motion_fps is wrong. Leave it out.")


@pytest.mark.slow
@pytest.mark.parametrize("part", SPEAKERS)
def test_every_flag_that_a_message_advises_is_accepted(part):
    def part_of(path):
        return max((p for p in SPEAKERS if path.is_relative_to(TESTS.parent / p)), key=len)

    root = TESTS.parent / part
    paths = [path for path in [root, *root.rglob("*")] if path.suffix == ".py"]
    assert paths
    refused = {
        (path.name, message): pairs
        for path in paths
        if part_of(path) == part
        for message in messages(path)
        if (pairs := sorted(refused_advice(message, SPEAKERS[part])))
    }
    assert not refused


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["steer --json --policy", "simulate builtin:walk --policy", "eval", "replay"]
)
def test_a_checkpoint_asks_for_its_code_only_where_that_can_be_named(command, tiny_run, capsys):
    run = tiny_run("args/pg.txt", env=toy("Echo"), max_iters=0)
    message = refusal(capsys, *command.split(), run)
    assert ("add --env" in message) == ("env" in MODELS[command.split()[0]].shares)
