"""A motion as an .fbx file. It is written as glTF, which Blender then converts."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from handspring.base.errors import InputError
from handspring.motion.formats.gltf.writer import write_glb
from handspring.motion.formats.source_motion import SourceMotion

BLENDER_VARIABLE = "HANDSPRING_BLENDER"
_SCRIPT = Path(__file__).with_name("from_gltf.py")
_INSTALLED = {
    "/Applications": "Blender*.app/Contents/MacOS/Blender",
    "C:/Program Files/Blender Foundation": "Blender*/blender.exe",
}
_REMEDY = (
    f"Install Blender 4.2 or later, and put it on PATH or set {BLENDER_VARIABLE} to the program, "
    "or to a Python that has bpy. Or write a .glb, which needs nothing more."
)


def require_blender() -> None:
    """Refuses unless a Blender that can write FBX starts on this machine."""
    _try(_find_blender())


def write_fbx(motion: SourceMotion, path: Path, changed: Collection[int] | None = None) -> None:
    """Takes what `write_glb` does."""
    program = _find_blender()
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "take.glb"), Path(folder, "take.fbx")
        write_glb(motion, source, changed)
        if problem := _run(program, str(source), repr(1 / motion.frame_time), str(result)):
            raise InputError(
                f"{motion.source}: Blender could not convert it to FBX ({problem}). Write a .glb."
            )
        path.write_bytes(result.read_bytes())


def _find_blender() -> str:
    if named := os.environ.get(BLENDER_VARIABLE):
        if not (found := shutil.which(named)):
            raise InputError(f"{BLENDER_VARIABLE} is {named}, which is not a program. {_REMEDY}")
        return str(found)
    installed = (p for folder, name in _INSTALLED.items() for p in sorted(Path(folder).glob(name)))
    programs = [
        shutil.which("blender"),
        *reversed([*installed]),
        find_spec("bpy") and sys.executable,
    ]
    if not any(programs):
        raise InputError(f"Blender writes .fbx files for Handspring, and was not found. {_REMEDY}")
    return str(next(filter(None, programs)))


@cache
def _try(program: str) -> None:
    if problem := _run(program):
        raise InputError(f"{program} cannot write .fbx files ({problem}). {_REMEDY}")


def _run(program: str, *arguments: str) -> str | None:
    """Runs the script in Blender, and returns what went wrong."""
    flags = ["--background", "--factory-startup", "--python-exit-code", "1", "--python"]
    if Path(program).name.lower().startswith("python"):
        flags = ["-I"]  # keeps the script's own folder off the path
    command = [program, *flags, str(_SCRIPT), "--", *arguments]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as error:
        return error.strerror
    lines = done.stderr.decode(errors="replace").strip().splitlines()
    said = next((line for line in reversed(lines) if "Error: " in line), lines[-1] if lines else "")
    return (said[:200] or f"exit status {done.returncode}") if done.returncode else None
