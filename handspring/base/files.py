"""Finding and reading the files that users bring."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from handspring.base.errors import InputError
from handspring.base.inputs import note_input

MAX_DATA_BYTES = 256 * 2**20
MAX_CONFIG_BYTES = 2**20
MAX_NESTING = 32

# An unclosed string or comment matches to its end, so that the scan stays linear.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(_STRING + r"|(//[^\n]*|\#[^\n]*|/\*[\s\S]*?(?:\*/|\Z)|\xa0)")
_TRAILING_COMMA = re.compile(_STRING + r"|(,)(?=\s*+[\]}])")


def user_path(name: str | Path) -> Path:
    """`name` with a leading `~` expanded, which a shell does not do after `=` or in a file."""
    return Path(os.path.expanduser(name))  # noqa: PTH111, as pathlib's raises for "~draft.txt"


def find_file(name: str, folders: Sequence[Path]) -> Path:
    """The first file called `name` under `folders`. Backslashes may separate its parts."""
    spellings = dict.fromkeys([name, name.replace("\\", "/")])
    tried: list[Path] = []
    try:
        paths = (folder / user_path(text) for text in spellings for folder in folders)
        for path in dict.fromkeys(paths):
            if path.is_file():
                note_input(path)
                return path
            tried.append(path)
    except OSError as error:
        raise InputError(f"{name[:200]}: not a usable path ({type(error).__name__}).") from None
    raise InputError(f"{name}: no such file. Tried {', '.join(map(str, tried))}.")


def read_bytes(path: Path, max_bytes: int = MAX_DATA_BYTES) -> bytes:
    note_input(path)
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes // 2**20} MB.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None


def read_text(path: Path, max_bytes: int = MAX_DATA_BYTES) -> str:
    """UTF-8, -16 or -32 text, with or without a byte-order mark, with Unix line ends."""
    data = read_bytes(path, max_bytes)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path, max_bytes: int = MAX_DATA_BYTES) -> dict[str, Any]:
    """A file that holds one JSON object."""
    document = parse_json(read_text(path, max_bytes), str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected a JSON object, in braces.")
    return document


def parse_json(text: str, source: str) -> Any:
    """JSON, which may have comments, trailing commas and no-break spaces, but no repeated keys."""

    def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        seen = set()
        for key, _ in pairs:
            if key.lower() in seen:
                raise InputError(f"{source}: the key {key} appears twice. Keep one.")
            seen.add(key.lower())
        return dict(pairs)

    too_deep = InputError(f"{source}: nested deeper than the limit of {MAX_NESTING} levels.")
    plain = _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, text))
    try:
        document = json.loads(plain, object_pairs_hook=unique_keys)
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        found = repr(plain[error.pos : error.pos + 12]) if plain[error.pos :] else "the end"
        place = f"{source}, line {error.lineno}, column {error.colno}"
        raise InputError(f"{place}: not valid JSON. {error.msg}; found {found}.") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{source}: holds a number with thousands of digits.") from None
    if _nesting(document) > MAX_NESTING:
        raise too_deep
    return document


def _blank(match: re.Match[str]) -> str:
    """Spaces in place of the captured text, which keeps line and column numbers true."""
    return match[0] if match[1] is None else re.sub(r"[^\n]", " ", match[0])


def _nesting(document: Any) -> int:
    level, depth = [document], 0
    while level := [item for item in level if isinstance(item, (dict, list))]:
        depth += 1
        level = [v for item in level for v in (item.values() if isinstance(item, dict) else item)]
    return depth
