"""FBX files. Another process turns each into glTF, which is then read as any glTF file is."""

import subprocess
import sys
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import read_bytes
from handspring.motion.formats.gltf.document import Document
from handspring.motion.formats.gltf.reader import motion_of
from handspring.motion.formats.source_motion import SourceMotion
from handspring.motion.retarget.geometry import Y, arc

_CONVERTER = "handspring.motion.formats.fbx.to_gltf"
_BAD_INPUT = 2


def read(path: Path, take: str | None = None) -> SourceMotion:
    document = Document.parse(_convert(read_bytes(path), str(path), take), str(path))
    facts = document.tree["asset"].pop("extras")
    document.losses = facts["losses"]
    # The motion is taken before the scene is wrapped, so it stays in the file's own units and axes.
    motion = motion_of(document, None, facts["frame_time"], facts["warnings"])
    document.wrap(arc(np.array(facts["up"]), Y), facts["metres"])
    return replace(motion, takes=dict(enumerate(facts["takes"], start=1)))


@lru_cache(maxsize=1)  # one command reads its file for the import, and again for each output
def _convert(content: bytes, source: str, take: str | None) -> bytes:
    # The converter gets the bytes, so it opens no file. -P keeps the working folder off its path.
    command = [sys.executable, "-P", "-m", _CONVERTER, source, *([] if take is None else [take])]
    done = subprocess.run(command, input=content, capture_output=True, check=False)
    said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if done.returncode == _BAD_INPUT:
        raise InputError(said)
    if done.returncode:
        cause = said[:200] or "the FBX library crashed"
        raise InputError(f"{source}: could not be read ({cause}). Export it again, or as .glb.")
    return done.stdout
