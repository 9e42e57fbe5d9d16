"""Writing a motion as BVH or GLB, on a file's rig or on the character's own skeleton."""

from dataclasses import dataclass
from pathlib import Path

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.motion.formats import read_motion
from handspring.motion.formats.bvh_writer import write_bvh
from handspring.motion.formats.gltf.writer import with_bare_model, write_glb
from handspring.motion.retarget.back import onto_rig
from handspring.motion.retarget.character_motion import character_motion
from handspring.motion.retarget.geometry import Y, Z, arc
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.options import ImportOptions
from handspring.motion.retarget.rigs.rig import Rig, analyse_rig


def write_skeleton(clip: Clip, character: Character, path: Path) -> None:
    motion = character_motion(clip, character)
    if path.suffix.lower() == ".glb":
        write_glb(with_bare_model(motion, rotations.IDENTITY, 1.0), path)
    else:
        write_bvh(motion, path)


@dataclass(frozen=True)
class RigFile:
    """A capture or character file, onto whose bones the humanoid's motion can be put."""

    path: Path
    character: Character
    take: str | None = None
    is_reference: bool = False
    """Whether the motion is known to follow this file's own take, from its first frame."""

    def prepare(self, output: Path) -> Rig:
        """Reads all that `write` needs. Call it before the work, to have any fault reported."""
        leg_length = Humanoid(self.character, str(self.path)).leg_length
        motion = read_motion(self.path, self.take)
        if motion.model and output.suffix.lower() == ".glb":
            motion.model.skeleton.document.embed_images()
        return analyse_rig(motion, leg_length, ImportOptions())

    def write(self, clip: Clip, reference: Clip, path: Path) -> None:
        rig, humanoid = self.prepare(path), Humanoid(self.character, str(self.path))
        motion, changed = onto_rig(rig, humanoid, clip, reference, self.is_reference)
        y_up, metres = arc(rotations.rotate(rotations.inverse(rig.turn), Z), Y), rig.metres
        del rig  # it holds a second copy of every pose
        if path.suffix.lower() != ".glb":
            write_bvh(motion, path)
        elif motion.model:
            write_glb(motion, path, changed)
        else:
            write_glb(with_bare_model(motion, y_up, metres), path)
