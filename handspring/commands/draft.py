"""`handspring draft`."""

from typing import Annotated

from handspring.base.outcome import Outcome
from handspring.base.outputs import writing
from handspring.commands.options import CommandOptions, Output, UserPath


class DraftOptions(CommandOptions):
    positional = "model"
    shares = frozenset({"data_root", "limb_map"})
    model: str
    """The robot's model, as MJCF (`.xml`) or URDF (`.urdf`)."""
    output: Annotated[UserPath | None, Output(".json")] = None
    """The robot file to write. Without it, the file is printed."""


def draft(options: DraftOptions) -> Outcome:
    """Draft a robot file, with gains and a standing pose, from a robot's model.

    Its comments say what to check against the maker's figures. Give it to `train` as --robot_file.
    """
    from handspring.motion.drafting.robot_file import draft_robot_file
    from handspring.motion.loading import load_character
    from handspring.motion.retarget.robots.limbs import find_limbs

    character = load_character(options.model, options.shared.folders)
    limbs = find_limbs(character, options.shared.import_options.limb_map)
    text = draft_robot_file(character, limbs, options.model)
    if not options.output:
        return Outcome(text=text.rstrip())
    with writing(options.output, "-o") as path:
        path.write_text(text, encoding="utf-8")
    return Outcome(text="Its comments say what to check against the maker's figures.")
