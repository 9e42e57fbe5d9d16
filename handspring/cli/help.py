"""`--help`, written from the commands' docstrings and those of their options."""

import inspect
import shutil
import textwrap
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from handspring.commands import COMMANDS, find_command
from handspring.config.arguments import bare
from handspring.config.descriptions import descriptions
from handspring.config.options import GROUPS, KEYS

_TITLES = {
    "run": "what to run",
    "capture": "reading motion capture",
    "limits": "when to stop",
    "replay": "replays",
    "gym": "the environment",
    "demos": "demonstrations",
    "scene": "character scenes",
    "bullet": "DeepMimic's flags, which are accepted but have no effect",
}


def overview() -> str:
    summaries = {name: str(find_command(name)[0].__doc__).partition("\n")[0] for name in COMMANDS}
    return (
        "usage: handspring COMMAND [--flag value ...]\n\n"
        "Teach simulated characters to move like motion capture.\n\n"
        f"{_section('commands', summaries, 17)}\n\n"
        "Run handspring COMMAND --help to see a command's flags, and --version for the version."
    )


def command_help(name: str) -> str:
    command, model = find_command(name)
    usage = ["usage: handspring", name]
    own: dict[str, str] = {}
    for key, text in descriptions(model).items():
        field = model.flags()[key]
        if key == model.positional:
            own = {key.upper(): _explained(text, field)} | own
            usage.insert(2, key.upper() if field.is_required() else f"[{key.upper()}]")
        else:
            own["-o, " * (key == "output") + f"--{key}"] = _explained(text, field)
            usage += [f"--{key} FILE"] * field.is_required()
    sections, waiting = {"arguments": own}, set(model.shares)
    for group, title in _TITLES.items():
        texts = {key: text for key, text in descriptions(GROUPS[group]).items() if key in waiting}
        sections[title] = {f"--{key}": _explained(text, KEYS[key]) for key, text in texts.items()}
        waiting -= texts.keys()
    listed = [_section(title, entries, 28) for title, entries in sections.items() if entries]
    usage += ["[--flag value ...]"] * bool(listed)
    return "\n\n".join([" ".join(usage), str(inspect.getdoc(command)), *listed])


def _explained(text: str, field: FieldInfo) -> str:
    if get_origin(kind := bare(field.annotation)) is Literal and "`" not in text:
        text += f" Choose from: {', '.join(get_args(kind))}."
    if field.is_required() or field.default in (None, []):
        return text
    words = " ".join(
        map(str, field.default if isinstance(field.default, list) else [field.default])
    )
    return f"{text} (default: {words.lower() if kind is bool else words})"


def _section(title: str, entries: dict[str, str], indent: int) -> str:
    width, lines = max(shutil.get_terminal_size().columns - 2, 60), [f"{title}:"]
    for name, text in entries.items():
        lines += textwrap.wrap(
            text,
            width,
            initial_indent=f"  {name} ".ljust(indent),
            subsequent_indent=" " * indent,
            break_on_hyphens=False,
        )
    return "\n".join(lines)
