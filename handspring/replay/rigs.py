"""Choosing the rig that an exported motion is put on."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from handspring.base.errors import InputError
from handspring.base.files import find_file
from handspring.config.options import Options
from handspring.motion.characters.character import Character
from handspring.motion.formats import is_capture

if TYPE_CHECKING:
    from handspring.motion.retarget.rig_file import RigFile

RIG_SUFFIXES = (".bvh", ".glb")
_NO_RIG = "none"


def check_outputs(rig: str | None, outputs: Sequence[Path]) -> None:
    if rig is not None and not any(path.suffix.lower() in RIG_SUFFIXES for path in outputs):
        raise InputError("--rig has no effect unless a .bvh or .glb file is written. Leave it out.")


def find_rig(
    options: Options, character: Character, in_step: bool, or_own: bool = False
) -> "RigFile | None":
    """The file that `--rig` names, or else with `or_own` any capture file that the clip is.

    Args:
        in_step: Whether the motion follows the clip from its first frame, at its pace.
    """
    name, own = options.replay.rig, None
    with suppress(InputError):  # it may be a name such as builtin:walk, or a folder
        own = find_file(options.run.motion_file, options.folders)
    if name == _NO_RIG or (name is None and not (or_own and own and is_capture(own))):
        return None
    from handspring.motion.retarget.rig_file import RigFile  # brings SciPy, which is slow to import

    path = find_file(name or options.run.motion_file, options.folders)
    is_own = own is not None and path.samefile(own)
    return RigFile(path, character, options.run.take if is_own else None, is_own and in_step)
