"""The flags that commands share with `train`, which come from the models in `config/options.py`."""

import argparse
import shutil
import textwrap
from collections.abc import Collection, Sequence
from typing import Any, get_origin

from handspring.config.arguments import bare
from handspring.config.descriptions import descriptions
from handspring.config.options import GROUPS, KEYS

_TITLES = {
    "RunOptions": "what to run",
    "Limits": "when to stop",
    "ReplayOptions": "replays",
    "GymOptions": "the environment",
    "DemoOptions": "demonstrations",
    "BulletOptions": "DeepMimic's flags, which are accepted but have no effect",
}
_INDENT = 28


class _Collect(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        word = f"{option_string}={values}" if values is not None else option_string
        namespace.key_words = [*namespace.key_words, word]


def takes_one_value(key: str) -> bool:
    kind = bare(KEYS[key].annotation)
    return kind is not bool and (get_origin(kind) is not list or key == "agent_files")


def declare_values(parser: argparse.ArgumentParser) -> None:
    """Keeps argparse from taking a key's value for the checkpoint, when the key is typed first.

    Checking is left to `parse_options`, which also gets every word that argparse does not know.
    """
    parser.set_defaults(key_words=[])
    for key in filter(takes_one_value, KEYS):
        parser.add_argument(
            f"--{key}", action=_Collect, nargs="?", dest="key_words", help=argparse.SUPPRESS
        )


def key_help(keys: Collection[str]) -> str:
    """The part of `--help` that lists `keys`, under the heading of each one's group."""
    width, waiting, lines = max(shutil.get_terminal_size().columns - 2, 60), set(keys), []
    for group in GROUPS.values():
        texts = {key: text for key, text in descriptions(group).items() if key in waiting}
        waiting -= texts.keys()
        if texts:
            lines += ["", _TITLES.get(group.__name__, "character scenes") + ":"]
        for key, text in texts.items():
            lines += textwrap.wrap(
                text + _default(key),
                width,
                initial_indent=f"  --{key} ".ljust(_INDENT),
                subsequent_indent=" " * _INDENT,
                break_on_hyphens=False,
            )
    return "\n".join(lines) + "\n"


def _default(key: str) -> str:
    default = KEYS[key].default
    if default in (None, []):
        return ""
    words = " ".join(map(str, default)) if isinstance(default, list) else str(default)
    return f" (default: {words.lower() if isinstance(default, bool) else words})"
