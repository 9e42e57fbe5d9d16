"""The parser of a command, and the kinds of flag that commands declare."""

import argparse
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from handspring.base.errors import InputError, log
from handspring.base.outputs import reserve


class CommandParser(argparse.ArgumentParser):
    """Refuses any word that the command has not declared."""

    keys: str | None = None
    """Names the command's entry in `COMMAND_KEYS`, if it shares flags with `train`.

    Its arguments then hold those flags' words as `key_words`, for `commands.options_of`.
    """

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if not self.keys:
            arguments, rest = super().parse_known_args(args, namespace)
            if rest:
                self.error(f"unexpected {' '.join(rest)}")
            return arguments, []
        from handspring.cli.key_flags import declare_values  # imports every model, so only now

        declare_values(self)
        arguments, rest = super().parse_known_args(args, namespace)
        arguments.command, arguments.key_words = self.keys, rest + arguments.key_words
        return arguments, []

    def format_help(self) -> str:
        if not self.keys:
            return super().format_help()
        from handspring.cli.key_flags import key_help
        from handspring.config.effects import COMMAND_KEYS
        from handspring.config.options import KEYS

        listed = KEYS if self.keys == "train" else COMMAND_KEYS[self.keys]
        return super().format_help() + key_help(listed)


def count(low: int, high: int) -> Callable[[str], int]:
    """The type of a flag that takes a whole number within these bounds."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"expected a whole number from {low} to {high}")
        return int(text)

    return parse


def number(low: float, high: float) -> Callable[[str], float]:
    """The type of a flag that takes any number within these bounds."""

    def parse(text: str) -> float:
        with suppress(ValueError):
            if low <= float(text) <= high:
                return float(text)
        raise argparse.ArgumentTypeError(f"expected a number from {low:g} to {high:g}")

    return parse


class Output(argparse.Action):
    """A flag that names a file to write: `add_argument("-o", action=Output, suffixes=[".png"])`.

    The name is checked and reserved as it is parsed, before any work, and the command gets a path
    to pass to `outputs.writing`. With `several=True` the flag may be repeated, and gives a list.
    """

    def __init__(
        self, *names: Any, suffixes: Collection[str] = (), several: bool = False, **settings: Any
    ) -> None:
        settings.setdefault("metavar", "FILE")
        super().__init__(*names, **settings)
        self.suffixes, self.several = suffixes, several

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        flag, earlier = self.option_strings[0], getattr(namespace, self.dest)
        path = reserve(str(values), flag, self.suffixes)
        if earlier not in (None, path) and not self.several:
            log.warning(f"{flag} {earlier} has no effect, because a later {flag} replaces it.")
        setattr(namespace, self.dest, [*(earlier or []), path] if self.several else path)
