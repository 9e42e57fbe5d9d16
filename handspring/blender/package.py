"""The add-on as an extension: a .zip of its modules and a manifest, which Blender installs."""

import zipfile
from importlib.metadata import version
from pathlib import Path

_SOURCE = Path(__file__).with_name("addon")
_MANIFEST = """\
schema_version = "1.0.0"
id = "handspring"
name = "Handspring"
version = "{version}"
tagline = "Make a character's animation physical"
maintainer = "Handspring"
type = "add-on"
tags = ["Animation", "Physics"]
license = ["SPDX:MIT"]
blender_version_min = "4.2.0"

[permissions]
files = "Runs Handspring on temporary files"
"""


def write_extension(path: Path, program: str | None) -> None:
    """`program` is the `handspring` command that the add-on tries before it searches PATH."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("blender_manifest.toml", _MANIFEST.format(version=version("handspring")))
        archive.writestr("program.txt", program or "")
        for module in sorted(_SOURCE.glob("*.py")):
            archive.writestr(module.name, module.read_bytes())
