"""The flags of `handspring simulate` that are about the set."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from handspring.base.errors import InputError
from handspring.commands.options import CommandOptions, Output, UserPath
from handspring.config.arguments import REPEATED
from handspring.config.effects import report_idle

if TYPE_CHECKING:
    from handspring.takes.stage import SetRequest


class SetOptions(CommandOptions):
    props: str = "auto"
    """The set. With `auto`, steps and seats are put wherever the clip rests on one. `none` is a
    bare floor. Or name a glTF, OBJ or MJCF file of your own meshes, placed as the clip is."""
    props_axes: Literal["clip", "gltf", "mujoco"] | None = None
    """The units and axes of a set's file: those of the clip's file, of the take's `.glb`, or of
    `--states`. Without this flag, a glTF file is in `gltf` and any other in `clip`."""
    prop_mass: Annotated[list[str], REPEATED] = Field([])
    """Give an object of your set a mass in kilograms, as in `crate=4`, which makes it loose. With 0
    it is fixed. Repeat the flag for several."""
    hold: Annotated[list[str], REPEATED] = Field([])
    """Have a body carry an object of your set that has a mass, as in `sword=right_wrist`."""
    save_props: Annotated[UserPath | None, Output(".glb", ".obj")] = None
    """Write the set to this `.glb` or `.obj`, which `--props` reads back."""

    def typed_set_keys(self) -> list[str]:
        """Those that ask for more than a bare floor."""
        keys = self.model_fields_set & SetOptions.model_fields.keys()
        return [key for key in keys if key != "props" or self.props != "none"]

    def set_request(self) -> "SetRequest":
        from handspring.takes.stage import FOUND, NONE, SetRequest

        if self.props in (FOUND, NONE):
            idle = [key for key in ("prop_mass", "hold") if getattr(self, key)]
            idle += ["props_axes"] * bool(self.props_axes and not self.save_props)
            report_idle(idle, "unless --props names a file")
        masses = {}
        for name, text in _pairs(self.prop_mass, "--prop_mass", "crate=4").items():
            try:
                masses[name] = float(text)
            except ValueError:
                raise InputError(f"--prop_mass {name}={text}: give kilograms, as in 4.5.") from None
        holders = _pairs(self.hold, "--hold", "sword=right_wrist")
        return SetRequest(self.props, self.props_axes, masses, holders, self.save_props)


def _pairs(words: list[str], flag: str, example: str) -> dict[str, str]:
    parts = [word.rpartition("=") for word in words]
    for word, (name, _, value) in zip(words, parts, strict=True):
        if not (name and value):
            raise InputError(f"{flag} {word}: name an object and its value, as in {example}.")
    return {name: value for name, _, value in parts}
