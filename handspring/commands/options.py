"""What every command's options model is built on."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field
from pydantic.fields import FieldInfo

from handspring.base.errors import InputError
from handspring.base.files import user_path
from handspring.base.outputs import reserve
from handspring.config.arguments import Argument, build, require_known
from handspring.config.effects import report_idle
from handspring.config.options import KEYS, Options, OptionsModel, resolve_options

UserPath = Annotated[Path, AfterValidator(user_path)]


class Output:
    """Annotates a field that names a file to write, which is checked before any work is done."""

    def __init__(self, *suffixes: str, or_folder: bool = False) -> None:
        """With `or_folder`, the command itself checks a name that is a folder's."""
        self.suffixes, self.or_folder = suffixes, or_folder


def flag_of(key: str) -> str:
    return "-o" if key == "output" else f"--{key}"


class CommandOptions(OptionsModel):
    positional: ClassVar[str] = ""
    """The field that is typed with no flag before it."""
    shares: ClassVar[frozenset[str]] = frozenset()
    """The keys of `train` that the command takes besides its own fields."""
    _shared: Options

    @property
    def shared(self) -> Options:
        """Those keys, with the contents of any arg file."""
        return self._shared

    @classmethod
    def flags(cls) -> dict[str, FieldInfo]:
        """The command's own fields, by the name that a user gives each."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @classmethod
    def fill(cls, arguments: Mapping[str, Argument], command: str) -> Self:
        """Refuses any argument that `command`, as messages call it, does not take."""
        fields = cls.flags()
        shared = {key: argument for key, argument in arguments.items() if key not in fields}
        report_idle(shared.keys() & KEYS.keys() - cls.shares, f"on {command}")
        require_known(arguments, [*fields, *sorted(cls.shares)])
        for key, field in fields.items():
            if field.is_required() and key not in arguments:
                wanted = key.upper() if key == cls.positional else flag_of(key)
                raise InputError(f"{command} needs {wanted}. See its --help.")
        options = build(cls, arguments)
        options._shared = resolve_options(shared)
        for key in fields.keys() & arguments:
            for output in (mark for mark in fields[key].metadata if isinstance(mark, Output)):
                named = getattr(options, key)
                for path in named if isinstance(named, list) else [named]:
                    if not (output.or_folder and os.path.isdir(path)):  # noqa: PTH112, never raises
                        reserve(path, flag_of(key), output.suffixes)
        return options


class Reporting(CommandOptions):
    as_json: bool = Field(False, alias="json")  # pydantic has a `json` of its own
    """Print one JSON object and nothing else."""


class OnCheckpoint(CommandOptions):
    positional = "checkpoint"
    checkpoint: str
    """A run folder, a checkpoint file, or the name of a shipped policy such as `walk`."""
