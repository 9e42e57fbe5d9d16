"""`handspring blender`."""

import shutil
import sysconfig
from pathlib import Path
from typing import Annotated

from handspring.base.outcome import Outcome
from handspring.base.outputs import writing
from handspring.commands.options import CommandOptions, Output, UserPath


class BlenderOptions(CommandOptions):
    output: Annotated[UserPath, Output(".zip")] = Path("handspring-blender.zip")
    """The file to write."""


def build_addon(options: BlenderOptions) -> Outcome:
    """Build the Blender add-on, which simulates an armature with one button.

    The add-on is told where this Handspring is, so on this machine it needs no setting up.
    """
    from handspring.blender.package import write_extension

    program = shutil.which("handspring", path=sysconfig.get_path("scripts"))
    with writing(options.output, "-o", (".zip",)) as draft:
        write_extension(draft, program or shutil.which("handspring"))
    return Outcome(
        text=f"Drag {options.output} into Blender 4.2 or later. Then select an armature, and open "
        "the Handspring tab of the 3D view's sidebar."
    )
