"""What retargeting needs to know about the character."""

import itertools

import mujoco
import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.retarget.geometry import Y, Z, unit
from handspring.motion.retarget.rigs.names import ARM, LEG, SIDES

_BALL, _HINGE = mujoco.mjtJoint.mjJNT_BALL, mujoco.mjtJoint.mjJNT_HINGE


class Humanoid:
    """A character with DeepMimic's humanoid joints, in any proportions."""

    def __init__(self, character: Character, source: str) -> None:
        if problem := misfit(character):
            raise InputError(
                f"{source}: this needs builtin:humanoid or a character with its joints, such as "
                f"DeepMimic's humanoid3d.txt, but {problem}. Change --character_files."
            )
        self.character, self.model = character, character.model
        self.thigh, self.shin = (-self.model.body(f"left_{name}").pos[2] for name in LEG[1:])
        self.leg_length = float(self.thigh + self.shin)

    def columns(self, joint: str) -> slice:
        """Where `qpos` holds a ball's quaternion or a hinge's angle."""
        start = self.model.joint(joint).qposadr[0]
        return slice(start, start + len(self.model.joint(joint).qpos0))

    def within_range(self, hinge: str, angles: np.ndarray) -> np.ndarray:
        joint = self.model.joint(hinge)
        return np.clip(angles, *joint.range) if joint.limited[0] else angles

    def hip_position(self, side: str, qpos: np.ndarray) -> np.ndarray:
        return qpos[:, :3] + rotations.rotate(qpos[:, 3:7], self.model.body(f"{side}_hip").pos)

    def leg_span(self, bend: np.ndarray) -> np.ndarray:
        """[N, 3] from the hip to the ankle, in the thigh's frame."""
        return -self.thigh * Z - self.shin * rotations.rotate(rotations.about(1, bend), Z)

    def sole(self, side: str) -> np.ndarray:
        """[8, 3] the corners of the foot, in the ankle's frame."""
        geom = self.model.geom(self.model.body(f"{side}_ankle").geomadr[0])
        corners = np.array(list(itertools.product((-1, 1), repeat=3))) * geom.size
        return geom.pos + rotations.rotate(geom.quat, corners)


def misfit(character: Character) -> str:
    model = character.model
    kinds = {"chest": _BALL, "neck": _BALL}
    parents = {"chest": model.body(1).name, "neck": "chest"}
    for side in SIDES:
        hip, knee, ankle, shoulder, elbow, wrist = (f"{side}_{name}" for name in LEG + ARM)
        kinds |= {hip: _BALL, knee: _HINGE, ankle: _BALL, shoulder: _BALL, elbow: _HINGE}
        parents |= {hip: parents["chest"], knee: hip, ankle: knee}
        parents |= {shoulder: "chest", elbow: shoulder, wrist: elbow}
    for name, kind in kinds.items():
        if name not in character.joints or model.joint(name).type[0] != kind:
            return f"this one has no {'ball' if kind == _BALL else 'hinge'} joint {name}"
        if kind == _HINGE and not np.allclose(model.joint(name).axis, -Y):
            return f"this one's {name} turns about another axis"
    for name, parent in parents.items():
        if name not in character.bodies or model.body(model.body(name).parentid[0]).name != parent:
            return f"this one has no body {name} on {parent}"
        body = model.body(name)
        hangs = not name.endswith(LEG[1:] + ARM[1:]) or unit(body.pos)[2] < -0.999
        if not hangs or abs(body.quat[0]) < 0.9999:
            return f"this one's {name} is not at rest with the limbs hanging straight down"
        if name.endswith("ankle") and (
            body.geomnum[0] != 1 or model.geom_type[body.geomadr[0]] != mujoco.mjtGeom.mjGEOM_BOX
        ):
            return f"this one's {name} is not one box"
    return ""
