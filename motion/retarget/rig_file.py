"""Writing a motion as BVH or GLB, on a file's rig or on the character's own skeleton."""

from dataclasses import dataclass, replace
from pathlib import Path

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.part import Part
from handspring.motion.formats import read_motion
from handspring.motion.formats.animations import choose_skeleton
from handspring.motion.formats.bvh_writer import write_bvh
from handspring.motion.formats.gltf.skin import outline
from handspring.motion.formats.gltf.writer import with_bare_model, write_glb
from handspring.motion.retarget.back import Followed, find_followed, over_capture, over_one_pose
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
    options: ImportOptions = ImportOptions()  # noqa: RUF009 - it is frozen
    """How to read it."""
    is_reference: bool = False
    """Whether the motion is known to follow this file's own take, from `options.start`."""
    source: "RigFile | None" = None
    """The capture file that the motion came from, if that is another one."""
    part: Part | None = None
    """All of the motion that is new, if the rest is this file's own."""

    def prepare(self, output: Path) -> Rig:
        """Reads all that `write` needs. Call it before the work, to have any fault reported."""
        rig = self._analyse()
        if model := rig.motion.model:
            outline(model.skeleton)
            if output.suffix.lower() == ".glb":
                model.skeleton.document.embed_images()
        return rig

    def write(self, clip: Clip, reference: Clip, path: Path) -> None:
        rig, humanoid = self.prepare(path), Humanoid(self.character, str(self.path))
        if followed := self._followed(rig, humanoid, reference):
            motion, changed = over_capture(followed, humanoid, clip, reference, self.part)
        else:
            if source := self.source:
                followed = source._followed(source._analyse(), humanoid, reference)
            motion, changed = over_one_pose(rig, humanoid, clip, followed)
        y_up, metres = arc(rotations.rotate(rotations.inverse(rig.turn), Z), Y), rig.metres
        del rig, followed  # they hold a second copy of every pose
        if path.suffix.lower() != ".glb":
            write_bvh(motion, path)
        elif motion.model:
            write_glb(motion, path, changed)
        else:
            write_glb(with_bare_model(motion, y_up, metres), path)

    def _analyse(self) -> Rig:
        leg_length = Humanoid(self.character, str(self.path)).leg_length
        motion = choose_skeleton(read_motion(self.path, self.options.take), self.options.skeleton)
        # The way back is at the rig's own stride, whatever the import's was.
        return analyse_rig(motion, leg_length, replace(self.options, units=None))

    def _followed(self, rig: Rig, humanoid: Humanoid, reference: Clip) -> Followed | None:
        start = self.options.start if self.is_reference else None
        return find_followed(rig, humanoid, reference, start)
