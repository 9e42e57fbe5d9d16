"""The kinds of flag that commands declare."""

import argparse
from collections.abc import Collection, Sequence
from typing import Any

from handspring.motion.errors import log
from handspring.outputs import reserve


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
