"""The motion of any body with two legs, in the terms that all such bodies share."""

from typing import NamedTuple

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.retarget.contacts import Foot
from handspring.motion.retarget.rigs.names import SIDES
from handspring.motion.retarget.robots.ik import Marker
from handspring.motion.retarget.robots.limbs import Limb, Skeleton
from handspring.motion.retarget.robots.shapes import Outline, outline_of

_PAD = 0.4  # of a shin or a forearm: shapes this near to a knee or an elbow are part of it


class Performer(NamedTuple):
    """Its arrays have a row for each frame, and are by the names in `markers_of`."""

    limbs: dict[str, Limb]
    places: dict[str, np.ndarray]
    quats: dict[str, np.ndarray]
    """How each is turned from the way that it is at rest."""
    heights: dict[str, np.ndarray]
    """Of the lowest point of each of `pads_of`."""

    @classmethod
    def of(cls, character: Character, limbs: dict[str, Limb], qpos: np.ndarray) -> "Performer":
        markers, pads = markers_of(limbs), pads_of(Skeleton(character), limbs)
        paths = follow_markers(character, [*markers.values()], [*pads.values()], qpos)
        places, quats, heights = (
            dict(zip(names, path.swapaxes(0, 1), strict=True))
            for names, path in zip(([*markers], [*markers], [*pads]), paths, strict=True)
        )
        return cls(limbs, places, quats, heights)

    def foot(self, role: str) -> Foot:
        """The box that has the foot's sole, and that reaches as low as the foot does."""
        ankle, quat, sole = self.places[role], self.quats[role], self.limbs[role].sole
        corners = rotations.rotate(quat[:, None], sole)
        corners[..., 2] += (self.heights[role] - ankle[:, 2] - corners[..., 2].min(axis=1))[:, None]
        return Foot(ankle, quat, corners)


def follow_markers(
    character: Character, markers: list[Marker], pads: list[Outline], qpos: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The markers' [F, M, 3] places and [F, M, 4] turns, and the pads' [F, P] heights."""
    data, bodies = Skeleton(character).data, [marker.body for marker in markers]
    undo = rotations.inverse(data.xquat[bodies])
    offsets = np.array([marker.at_rest for marker in markers]) - data.xpos[bodies]
    poses, heights = np.empty((len(qpos), len(bodies), 7)), np.empty((len(qpos), len(pads)))
    for frame, data.qpos[:] in enumerate(qpos):
        mujoco.mj_kinematics(character.model, data)
        poses[frame, :, :3], poses[frame, :, 3:] = data.xpos[bodies], data.xquat[bodies]
        heights[frame] = [pad.height(data) for pad in pads]
    quats = rotations.multiply(poses[..., 3:], undo)
    return poses[..., :3] + rotations.rotate(quats, offsets), quats, heights


def markers_of(limbs: dict[str, Limb]) -> dict[str, Marker]:
    left, right = (limbs[f"{side}_foot"] for side in SIDES)
    markers = {"pelvis": Marker(left.base, (left.top + right.top) / 2, 3, 1.5)}
    for side in SIDES:
        leg = limbs[f"{side}_foot"]
        markers[f"{side}_foot"] = Marker(leg.end, leg.tip, 20, 1.5)
        markers[f"{side}_knee"] = Marker(leg.lower_body, leg.middle, 0, 0.15)
        if arm := limbs.get(f"{side}_hand"):
            markers["chest"] = Marker(arm.base, arm.top, 0, 1.5)
            markers[f"{side}_shoulder"] = Marker(arm.base, arm.top)
            markers[f"{side}_elbow"] = Marker(arm.lower_body, arm.middle, 2)
            markers[f"{side}_hand"] = Marker(arm.end, arm.tip, 2)
    return markers


def pads_of(skeleton: Skeleton, limbs: dict[str, Limb]) -> dict[str, Outline]:
    """The shapes with which the feet, knees, hands and elbows meet the floor, if they have any."""
    pads = {}
    for role, limb in limbs.items():
        side, _, end = role.partition("_")
        first = next(body for body in skeleton.lineage(limb.end) if body > limb.base)
        whole = outline_of(skeleton.model, skeleton.below(first))
        reach = rotations.length(whole.places(skeleton.data) - limb.middle) - whole.radii
        is_near = reach < _PAD * limb.lengths[1]
        past = limb.end if end == "foot" else limb.lower_body
        is_end = np.isin(whole.bodies, skeleton.below(past)) & ((end == "foot") | ~is_near)
        pads[role] = whole.only(is_end)
        pads[f"{side}_{'knee' if end == 'foot' else 'elbow'}"] = whole.only(is_near)
    return {name: pad for name, pad in pads.items() if pad.bodies.size or name.endswith("foot")}
