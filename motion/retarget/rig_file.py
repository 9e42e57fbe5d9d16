"""Putting a motion on a file's rig or on the character's own skeleton."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.part import Part
from handspring.motion.formats import read_motion
from handspring.motion.formats.animations import choose_skeleton
from handspring.motion.formats.gltf.skin import outline
from handspring.motion.formats.source_motion import SourceMotion, check_length
from handspring.motion.retarget.back import Followed, find_followed, over_capture, over_one_pose
from handspring.motion.retarget.character_motion import character_motion
from handspring.motion.retarget.geometry import Y, Z, arc
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.options import ImportOptions
from handspring.motion.retarget.posed import SCENE_WRITERS, Posed
from handspring.motion.retarget.rigs.rig import Rig, analyse_rig, dropped_frames, frame_time_of


def on_own_skeleton(clip: Clip, character: Character) -> Posed:
    motion = character_motion(clip, character)
    return Posed(motion, None, arc(Y, Z), 1.0, 1.0, {character.bodies[0]: 0})


def write_skeleton(clip: Clip, character: Character, path: Path) -> None:
    on_own_skeleton(clip, character).write(path)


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
    pace: tuple[np.ndarray, np.ndarray] | None = None
    """If the motion is retimed: some of its seconds, and those of the file's that they show."""

    def paced(self, seconds: np.ndarray, shown: np.ndarray) -> Self:
        """For a motion whose `seconds` show those others of the clip that it follows."""
        source = self.source and self.source.paced(seconds, shown)
        return replace(self, source=source, pace=(seconds, shown) if self.is_reference else None)

    def prepare(self, output: Path) -> None:
        """Reads all that `output` needs. Call it before the work, to have any fault reported."""
        if model := self._analyse().motion.model:
            outline(model.skeleton)
            if output.suffix.lower() in SCENE_WRITERS:
                model.skeleton.document.embed_images()

    def posed(self, clip: Clip, reference: Clip) -> Posed:
        rig, humanoid, lead = self._analyse(), Humanoid(self.character, str(self.path)), 0
        if followed := self._followed(rig, humanoid, reference):
            motion, changed = over_capture(followed, humanoid, clip, reference, self.part)
            if self.part or not (round(followed.start / rig.frame_time) or clip.loop):
                lead = len(rig.motion.poses.pos) - len(rig.poses.pos)
        else:
            if source := self.source:
                followed = source._followed(source._analyse(), humanoid, reference)
            motion, changed = over_one_pose(rig, humanoid, clip, followed)
        bones = {self.character.bodies[0]: rig.top}
        bones |= {hip: rig.bones[hip] for hip in ("left_hip", "right_hip")}
        changed = None if self.pace else changed
        return Posed(motion, changed, rig.turn, rig.metres, rig.scale, bones, lead)

    def _motion(self) -> SourceMotion:
        motion = choose_skeleton(read_motion(self.path, self.options.take), self.options.skeleton)
        if np.isnan(motion.frame_time):  # the file states no rate, but what is written must
            motion = replace(motion, frame_time=frame_time_of(motion, self.options))
        if not self.pace:
            return motion
        seconds, shown = (times / frame_time_of(motion, self.options) for times in self.pace)
        first = dropped_frames(motion, self.options)
        first += round(self.options.start / frame_time_of(motion, self.options))
        frames = np.r_[:first, first + np.interp(np.arange(round(seconds[-1]) + 1), seconds, shown)]
        check_length(motion.source, len(frames), len(motion.names))
        return replace(motion, poses=motion.poses.between(motion.parents, frames))

    def _analyse(self) -> Rig:
        leg_length = Humanoid(self.character, str(self.path)).leg_length
        # The way back is at the rig's own stride, whatever the import's was.
        return analyse_rig(self._motion(), leg_length, replace(self.options, units=None))

    def _followed(self, rig: Rig, humanoid: Humanoid, reference: Clip) -> Followed | None:
        start = self.options.start if self.is_reference else None
        return find_followed(rig, humanoid, reference, start)
