"""The user's motion as their file has it, before an import smooths it and plants its feet."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from handspring.motion import formats, rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip, place
from handspring.motion.formats.animations import choose_skeleton
from handspring.motion.formats.source_motion import SourceMotion
from handspring.motion.measures.quality import tracking_quality
from handspring.motion.measures.soles import TOUCHING
from handspring.motion.retarget.options import ImportOptions

FILE_KEYS = "file_local_error_m", "file_world_error_m", "file_foot_slide_mps", "file_jitter_mps2"
_SAME_POSE = 0.003  # m: a keyframed cycle ends so near to how it began, and a capture never does
_NEARLY_SAME, _NEAR_SHARE = 0.04, 0.1  # m, and of how far the pose gets in between
_SHORTEST_CYCLE, _LONGEST_STRIDE = 0.3, 4.0  # s
_ADDED_TRAVEL = 0.15  # m: more than planting the feet ever moves the root


@dataclass(frozen=True)
class Original:
    """A capture file."""

    motion: SourceMotion
    options: ImportOptions
    character: Character
    clip: Clip
    """Its frames on the character, with nothing cleaned."""

    @classmethod
    def read(cls, path: Path, character: Character, options: ImportOptions) -> Self | None:
        """None for a single pose, and for a robot, which only a cleaned motion can be put on."""
        from handspring.motion.bodies.creature import Creature  # these bring SciPy
        from handspring.motion.bodies.fitting import filed_clip
        from handspring.motion.retarget.humanoid import Humanoid, misfit
        from handspring.motion.retarget.posing import retarget
        from handspring.motion.retarget.rigs.rig import analyse_rig

        if not character.is_from_rig and (misfit(character) or options.limb_map):
            return None
        motion = choose_skeleton(formats.read_motion(path, options.take), options.skeleton)
        if character.is_from_rig:
            clip = filed_clip(Creature.of(motion, options, character), character)
            return cls(motion, options, character, clip) if len(motion.poses.pos) > 1 else None
        humanoid = Humanoid(character, str(path))
        rig = analyse_rig(motion, humanoid.leg_length, options)
        if len(qpos := retarget(rig, humanoid)) < 2:
            return None
        clip = Clip(str(path), rig.frame_time * np.arange(len(qpos)), qpos, loop=False)
        return cls(motion, options, character, clip)

    @property
    def is_cycle(self) -> bool:
        """Whether its last frame repeats its first, but for any travel.

        A short, lively one may miss by more, as it does when it is exported at another frame rate.
        """
        pace = np.sqrt(self.character.scale)
        is_short = self.clip.duration <= _LONGEST_STRIDE * pace
        poses = self.clip.qpos if is_short else self.clip.qpos[[0, -1]]
        joints = forward_kinematics(self.character, poses).joint_pos
        joints -= joints[:, :1] * [1, 1, 0]
        apart = rotations.length(joints - joints[0]).max(axis=1) / self.character.scale
        is_closed = apart[-1] < np.clip(_NEAR_SHARE * apart.max(), _SAME_POSE, _NEARLY_SAME)
        return bool(is_closed and self.clip.duration >= _SHORTEST_CYCLE * pace)

    def carriers(self) -> dict[str, str]:
        """By the name of each bone, the character's body that carries it."""
        from handspring.motion.bodies.creature import body_names

        rig, bodies = self.rig(), self.character.bodies
        if self.character.is_from_rig:
            own = {bone: name for bone, name in enumerate(body_names(rig.motion)) if name in bodies}
        else:
            roles, body = rig.bones, rig.body
            chest = body.fork(roles["left_shoulder"], roles["right_shoulder"])
            spine = body.between(body.fork(roles["left_hip"], roles["right_hip"]), chest)
            own = dict.fromkeys(spine[len(spine) // 2 :], "chest")
            own |= dict.fromkeys(body.between(chest, roles.get("head", chest)), "neck")
            own |= {bone: role for role, bone in roles.items() if role in bodies}
        return {
            name: [bodies[0], *(own[up] for up in rig.body.lineage(bone) if up in own)][-1]
            for bone, name in enumerate(self.motion.names)
        }

    def turn_into(self, imported: Clip) -> np.ndarray:
        """The rotation from the file's axes to those of a clip that was imported from it."""
        own = self.clip.poses_within(self.character, imported.times)
        return rotations.multiply(
            rotations.about(2, turn_between(own, imported.qpos)), self.rig().turn
        )

    def rig(self) -> Any:
        """A `Creature` for a body that is built from it, and otherwise a `Rig`."""
        from handspring.motion.bodies.creature import Creature
        from handspring.motion.retarget.humanoid import Humanoid
        from handspring.motion.retarget.rigs.rig import analyse_rig

        if self.character.is_from_rig:
            return Creature.of(self.motion, self.options, self.character)
        humanoid = Humanoid(self.character, self.motion.source)
        return analyse_rig(self.motion, humanoid.leg_length, self.options)

    def import_cycle(self, start: float, end: float) -> Clip:
        """Those seconds as a loop, whose feet are planted across the seam."""
        from handspring.motion.retarget.importer import retarget_motion

        options = replace(self.options, start=start, end=end)
        return retarget_motion(self.motion, self.character, options, is_cycle=True).clip


def compare(
    character: Character, poses: np.ndarray, reference: np.ndarray, dt: float, filed: Clip | None
) -> dict[str, float | None]:
    """The take's errors from `filed`, and that motion's own slide and jitter.

    `filed` starts when the take does. It is first put where the import put `reference`.
    """
    if filed is None:
        return dict.fromkeys(FILE_KEYS)
    frames = len(poses) if filed.loop else min(len(poses), int(filed.duration / dt + 0.05) + 1)
    own = aligned(character, filed.poses(character, dt * np.arange(frames)), reference[:frames])
    found = tracking_quality(character, poses[:frames], own, dt)
    errors = found.local_error_m, found.world_error_m
    values = *errors, found.reference_foot_slide_mps, found.reference_jitter_mps2
    return dict(zip(FILE_KEYS, values, strict=True))


def turn_between(own: np.ndarray, reference: np.ndarray) -> float:
    """The angle about Z from the poses `own` to the same poses as they were imported."""
    turns = rotations.multiply(reference[:, 3:7], rotations.inverse(own[:, 3:7]))
    return float(np.angle(np.exp(1j * rotations.heading(turns)).sum()))


def aligned(character: Character, own: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """A walk on the spot is given the import's steady travel, or it would count as slide."""
    turn = np.full(len(own), turn_between(own, reference))
    apart = reference[:, :3] - rotations.turn(own[:, :3], turn)
    shift = np.tile(np.median(apart, axis=0), (len(own), 1))
    if np.ptp(apart[:, :2], axis=0).max() > _ADDED_TRAVEL * character.scale:
        steady = np.c_[np.ones(len(own)), np.arange(len(own))]
        shift[:, :2] = steady @ np.linalg.lstsq(steady, apart[:, :2])[0]
    lowest = forward_kinematics(character, reference).clearance.min(axis=1)
    shift[:, 2] = np.median(apart[lowest < lowest.min() + TOUCHING, 2])
    return place(own, shift, turn)
