"""Splits `--key value` arguments, from the command line and from DeepMimic-style arg files."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import get_args, get_origin

from pydantic.fields import FieldInfo

from handspring.base.errors import InputError
from handspring.base.files import MAX_CONFIG_BYTES, read_text
from handspring.config.arguments import REPEATED, Argument, Words, bare, require_known

Fields = Mapping[str, FieldInfo]
_TRUTHS = ("true", "false", "yes", "no", "on", "off", "1", "0")
_ALIASES = {"character_file": "character_files", "o": "output"}
_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d"}
_DASHES = "-\u2013\u2014\u2212"
_WORD = re.compile(
    r""""[^"]*"(?!\S)|'[^']*'(?!\S)|\u201c[^\u201d]*\u201d|(?:#|//\s).*|[^\s=]*="[^"]*"(?!\S)|\S+"""
)


def parse_command_line(
    words: Sequence[str], fields: Fields, positional: str = ""
) -> dict[str, Argument]:
    """`positional` names the field that is given with no flag before it, if there is one."""
    return _merged(
        _split(((word, "the command line") for word in words), fields, positional), fields
    )


def read_arg_file(path: Path, fields: Fields) -> dict[str, Argument]:
    words = _words(read_text(path, MAX_CONFIG_BYTES), path, fields)
    arguments = _merged(_split(words, fields), fields)
    require_known(arguments, fields)
    if "arg_file" in arguments:
        raise InputError(f"{arguments['arg_file'].source}: an arg file cannot name another.")
    if not arguments:
        raise InputError(f"{path}: holds no keys. Write one --key value on each line.")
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


def _split(
    words: Iterable[tuple[str, str]], fields: Fields, positional: str = ""
) -> Iterator[tuple[str, Argument]]:
    """Each flag with its words, which go on growing until the next flag is yielded."""
    flag, values, unflagged = "", Words(), Words()
    for word, source in words:
        key = _key_of(word)
        if word.startswith("--") or word.partition("=")[0] == "-o":
            flag, values = key, Words(word.split("=", 1)[1:])
            yield flag, Argument(values, source)
        elif key in fields and word[0] in _DASHES:
            raise InputError(f"{source}: write --{key}, with two plain dashes.")
        elif flag and (flag not in fields or _takes_more(fields[flag], values, word)):
            values.append(word)
        elif positional and (not unflagged or _takes_more(fields[positional], unflagged, word)):
            if not unflagged:
                yield positional, Argument(unflagged, source)
            flag = ""
            unflagged.append(word)
        elif key in fields and not positional:
            raise InputError(f"{source}: write --{key}, with two plain dashes.")
        elif flag and (values or not positional):
            values.append(word)  # one too many, which is reported if the value is ever used
        elif positional:
            raise InputError(
                f"{source}: this command takes one {positional}, but got {unflagged[0][:80]!r} and "
                f"{word[:80]!r}. Run it once for each, or quote them if they are one path."
            )
        else:
            raise InputError(f"{source}: expected a --key, not {word[:80]!r}.")


def _takes_more(field: FieldInfo, values: Words, word: str) -> bool:
    kind = bare(field.annotation)
    kind = bare(get_args(kind)[0]) if REPEATED in field.metadata else kind
    if kind is bool:
        return not values and word.lower() in _TRUTHS
    count = len(get_args(kind)) if get_origin(kind) is tuple else 1
    return get_origin(kind) is list or len(values) < count


def _merged(found: Iterable[tuple[str, Argument]], fields: Fields) -> dict[str, Argument]:
    arguments: dict[str, Argument] = {}
    for key, argument in list(found):
        if key in fields and REPEATED in fields[key].metadata:
            arguments.setdefault(key, Argument([], argument.source)).value.append(argument.value)
        elif (earlier := arguments.setdefault(key, argument)) is not argument and key == "set":
            earlier.value.extend(argument.value)
        elif earlier.value != argument.value:
            raise InputError(f"{argument.source}: --{key} is given twice. Keep one.")
    return arguments
