"""A motion on the bones of a rig, and the files that it can be written as."""

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from handspring.motion.clips.clip import Clip
from handspring.motion.formats.bvh_writer import write_bvh
from handspring.motion.formats.fbx.writer import write_fbx
from handspring.motion.formats.gltf.root_motion import with_root_motion
from handspring.motion.formats.gltf.writer import with_bare_model, write_glb
from handspring.motion.formats.source_motion import SourceMotion
from handspring.motion.retarget.geometry import Y, Z, arc, to_local

SCENE_WRITERS = {".glb": write_glb, ".fbx": write_fbx}
"""For the files that hold meshes as well as bones."""


class Posed(NamedTuple):
    motion: SourceMotion
    """In the file's own units and axes."""
    changed: set[int] | None
    """If it has all of the file's frames, the bones whose animation is new."""
    turn: np.ndarray
    """The rotation that brings the file's axes to Z up."""
    metres: float
    """The length of the file's unit."""
    scale: float
    """How many of the simulation's metres stand for that unit."""
    bones: dict[str, int]
    """The bone at the joint of each of some bodies of the character, with the root's first."""
    lead: int = 0
    """How many frames of `motion` come before the simulation's first."""

    def write(self, path: Path, root_motion: bool = False) -> None:
        if not (write := SCENE_WRITERS.get(path.suffix.lower())):
            write_bvh(self.motion, path)
            return
        motion, changed, up = self.motion, self.changed, to_local(self.turn, Z)
        hips = next(iter(self.bones.values()))
        if not motion.model:
            motion, changed = with_bare_model(motion, arc(up, Y), self.metres), None
            assert motion.model
            hips = motion.model.skeleton.nodes.index(hips)
        if root_motion:
            motion, changed = with_root_motion(motion, changed, hips, up)
        write(motion, path, changed)


class Rigged(Protocol):
    """A rig that a character's motion can be put on."""

    def prepare(self, output: Path) -> object:
        """Reads all that `output` needs. Call it before the work, to have any fault reported."""

    def paced(self, seconds: np.ndarray, shown: np.ndarray) -> "Rigged":
        """For a motion whose `seconds` show those others of the clip that it follows."""

    def posed(self, clip: Clip, reference: Clip) -> Posed:
        """`clip` is evenly spaced, and follows `reference`."""
