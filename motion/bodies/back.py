"""From the motion of a rig's own body back to the rig.

Each simulated bone is turned by as much as its body differs from the file's own pose. A merged bone
is carried along by its parent, and so keeps its animation.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from handspring.motion import rotations
from handspring.motion.bodies.creature import Creature, bones_of
from handspring.motion.bodies.fitting import fit_poses
from handspring.motion.bodies.importing import hidden_travel
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip, place
from handspring.motion.formats.source_motion import Poses, check_length
from handspring.motion.retarget import back
from handspring.motion.retarget.geometry import to_local
from handspring.motion.retarget.posed import SCENE_WRITERS, Posed
from handspring.motion.retarget.rig_file import RigFile
from handspring.motion.retarget.rigs import seams
from handspring.motion.retarget.rigs.turning import turn_bones
from handspring.motion.rotations import inverse, multiply


@dataclass(frozen=True)
class OwnRigFile(RigFile):
    """A file that has the bones which the character was built from."""

    def prepare(self, output: Path) -> None:
        if (model := self._read().motion.model) and output.suffix.lower() in SCENE_WRITERS:
            model.skeleton.document.embed_images()

    def posed(self, clip: Clip, reference: Clip) -> Posed:
        creature, lead = self._read(), 0
        if self.is_reference:
            motion, changed = self._over_own_motion(creature, clip, reference)
            if self.part or not (round(self.options.start / creature.frame_time) or clip.loop):
                lead = creature.dropped
        else:
            motion, changed = self._over_one_pose(creature, clip)
        bones = zip(self.character.bodies, bones_of(self.character, motion), strict=True)
        joints = {name: bone for name, bone in bones if bone >= 0}
        changed = None if self.pace else changed
        return Posed(motion, changed, creature.turn, creature.scale, creature.scale, joints, lead)

    def _read(self) -> Creature:
        return Creature.of(self._motion(), self.options, self.character)

    def _over_own_motion(self, creature: Creature, clip: Clip, reference: Clip) -> back.Returned:
        character, start, dropped = self.character, self.options.start, creature.dropped
        count, frame_time = len(creature.poses.pos), creature.frame_time
        frames = back.frames_followed(count, frame_time, start, clip, self.part)
        times, poses = frame_time * np.arange(count)[frames] - start, creature.poses.at(frames)
        old, travel = (
            fit_poses(creature, character, poses),
            np.outer(times, hidden_travel(creature)),
        )
        new, target = (back.sample(own, character, times) for own in (clip, reference))

        # The import turned the motion, moved it to the origin, and may have given it travel.
        filed, imported = (
            forward_kinematics(character, qpos).joint_pos[..., :2] @ [1, 1j]
            for qpos in (old, target)
        )
        filed += travel @ [[1], [1j]]
        turn = np.angle(np.vdot(imported - imported.mean(), filed - filed.mean()))
        shift = filed.mean() - np.exp(1j * turn) * imported.mean()
        new = place(new, np.array([shift.real, shift.imag, 0]), np.full(len(new), turn))
        new[:, :2] -= travel

        def repose(moving: Poses) -> set[int]:
            return self._repose(creature, moving, old, new)

        return back.rejoin(creature, dropped, frames, repose, clip, self.part, times)

    def _over_one_pose(self, creature: Creature, clip: Clip) -> back.Returned:
        """For a motion that is not the file's. It starts where and as the rig stands."""
        motion, frames = creature.motion, len(clip.times)
        check_length(motion.source, frames, len(motion.names))
        pose = motion.rest if creature.stands_at_rest else creature.poses.at(slice(1))
        old, new = fit_poses(creature, self.character, pose), clip.qpos.copy()
        new[:, :2] -= new[0, :2]
        new = place(new, old[0, :3] * [1, 1, 0], np.full(frames, rotations.heading(old[0, 3:7])))
        poses = Poses(*(values.repeat(frames, axis=0) for values in pose))
        self._repose(creature, poses, old.repeat(frames, axis=0), new)
        if clip.loop:
            seams.close(creature, poses, clip.cycle()[1])
        return back.Returned(replace(motion, poses=poses, frame_time=float(clip.times[1])), None)

    def _repose(
        self, creature: Creature, poses: Poses, old: np.ndarray, new: np.ndarray
    ) -> set[int]:
        """Changes `poses` in place, as the body changes from `old` to `new`. Returns the bones that
        no longer just follow their parents in the file."""
        body, to_file = creature.body, inverse(creature.turn)
        bones = bones_of(self.character, creature.motion)
        before, after = (
            multiply(to_file, forward_kinematics(self.character, qpos).body_quat)
            for qpos in (old, new)
        )
        turns = dict(zip(bones, multiply(after, inverse(before)).swapaxes(0, 1), strict=True))
        turns.pop(-1, None)
        turn_bones(body, poses, turns)
        shift = to_local(creature.turn, new[:, :3] - old[:, :3]) / creature.scale
        poses.pos[:, body.below(creature.mover)] += shift[:, None]
        rehung = (
            b for b, parent in enumerate(body.parents) if parent != creature.motion.parents[b]
        )
        return {creature.mover, *turns, *rehung}
