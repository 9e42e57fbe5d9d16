"""Splits `--key value` arguments, from the command line and from DeepMimic-style arg files."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from handspring.base.errors import InputError, suggest
from handspring.base.files import MAX_CONFIG_BYTES, read_text

COMMAND_LINE = "the command line"
_ALIASES = {"character_file": "character_files"}
_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d"}
_DASHES = "-\u2013\u2014\u2212"
_WORD = re.compile(
    r""""[^"]*"(?!\S)|'[^']*'(?!\S)|\u201c[^\u201d]*\u201d|(?:#|//\s).*|[^\s=]*="[^"]*"(?!\S)|\S+"""
)


class Argument(NamedTuple):
    words: list[str]
    source: str
    """Where it was written, for messages."""


def parse_command_line(words: Sequence[str], keys: Collection[str]) -> dict[str, Argument]:
    return _group(((word, COMMAND_LINE) for word in words), keys)


def read_arg_file(path: Path, keys: Collection[str]) -> dict[str, Argument]:
    arguments = _group(_words(read_text(path, MAX_CONFIG_BYTES), path, keys), keys)
    if "arg_file" in arguments:
        raise InputError(f"{arguments['arg_file'].source}: an arg file cannot name another.")
    return arguments


def _words(text: str, path: Path, keys: Collection[str]) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(text.split("\n"), start=1):
        source = f"{path}, line {number}"
        # A trailing backslash is left over from a shell command.
        for position, word in enumerate(_WORD.findall(line.rstrip().removesuffix(" \\"))):
            if word.startswith(("#", "// ", "//\t")):
                break
            if position == 0 and _key_of(word) in keys and not word.startswith("--"):
                raise InputError(f"{source}: write --{_key_of(word)}, with two plain dashes.")
            if word[0] in _QUOTES:
                if len(word) < 2 or word[-1] != _QUOTES[word[0]]:
                    raise InputError(f"{source}: a quote is opened and not closed.")
                word = word[1:-1]
            yield re.sub(r'^(--[^=]*=)"(.*)"$', r"\1\2", word), source


def _key_of(word: str) -> str:
    key = word.lstrip(_DASHES).partition("=")[0].lower().replace("-", "_")
    return _ALIASES.get(key, key)


def _group(words: Iterable[tuple[str, str]], keys: Collection[str]) -> dict[str, Argument]:
    found: list[tuple[str, Argument]] = []
    for word, source in words:
        key = _key_of(word)
        if word.startswith("--"):
            if key not in keys:
                flags = [f"--{known}" for known in keys]
                raise InputError(f"{source}: unknown key {word[:80]}. {suggest(f'--{key}', flags)}")
            found.append((key, Argument(word.split("=", 1)[1:], source)))
        elif found and not (key in keys and word[0] in _DASHES):
            found[-1][1].words.append(word)
        elif key in keys:
            raise InputError(f"{source}: write --{key}, with two plain dashes.")
        else:
            raise InputError(
                f"{source}: expected a --key, not {word[:80]!r}. Quote a path with spaces."
            )

    arguments: dict[str, Argument] = {}
    for key, argument in found:
        earlier = arguments.setdefault(key, argument)
        if key == "set" and earlier is not argument:
            earlier.words.extend(argument.words)
        elif earlier.words != argument.words:
            raise InputError(f"{argument.source}: --{key} is given twice. Keep one.")
    return arguments
