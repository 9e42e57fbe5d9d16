"""Finding any robot's legs and arms from the shape of its model, whatever they are called."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from handspring.base.errors import InputError, suggest
from handspring.base.files import MAX_CONFIG_BYTES, read_json
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.retarget.robots.shapes import outline_of

BIPED_FEET, HANDS = ("left_foot", "right_foot"), ("left_hand", "right_hand")
QUADRUPED_FEET = tuple(f"{end}_{foot}" for end in ("front", "back") for foot in BIPED_FEET)
_LOW, _OFF_CENTRE, _WHEELBASE = 0.12, 0.04, 0.3  # shares of the height
_SOLE_DEPTH = 0.012  # m


@dataclass(frozen=True, eq=False)
class Limb:
    """Its points are in the world, with the model at rest."""

    end: int
    """MuJoCo's id of its last body."""
    base: int
    """That of the trunk's body which carries it."""
    bend: int
    """That of its knee's or elbow's joint."""
    lower_body: int
    """That of the body which this joint moves."""
    top: np.ndarray
    middle: np.ndarray
    tip: np.ndarray
    """An ankle, or the centre of a hand or of a foot that has no ankle."""
    sole: np.ndarray
    """[4, 3] the corners of a foot's underside, relative to `tip`."""

    @property
    def lengths(self) -> np.ndarray:
        return rotations.length(np.diff([self.top, self.middle, self.tip], axis=0))


class Skeleton:
    """A model at rest, which must stand with Z up and face +X."""

    def __init__(self, character: Character) -> None:
        self.character, self.model = character, character.model
        self.data = mujoco.MjData(self.model)
        mujoco.mj_kinematics(self.model, self.data)

    def lineage(self, body: int) -> list[int]:
        """The bodies from the root down to `body`."""
        return [*self.lineage(self.model.body_parentid[body]), int(body)] if body else []

    def below(self, body: int) -> list[int]:
        """This body, any that are fixed to it, and all that those carry."""
        top = self.model.body_weldid[body]
        return [other for other in range(1, self.model.nbody) if top in self.lineage(other)]

    def fork(self, bodies: Sequence[int]) -> int:
        return max(set.intersection(*(set(self.lineage(body)) for body in bodies)))


def find_limbs(character: Character, limb_map: Path | None = None) -> dict[str, Limb]:
    """By `QUADRUPED_FEET`, or by `BIPED_FEET` and any `HANDS`. Empty if the model is neither."""
    skeleton = Skeleton(character)
    if limb_map:
        ends = {
            role: int(character.body_ids[index])
            for role, index in read_ends(limb_map, character.bodies).items()
        }
    else:
        ends = _guess_ends(skeleton)
    limbs = {}
    for role, end in ends.items():
        twin = ends[
            role.replace("left", "right") if "left" in role else role.replace("right", "left")
        ]
        base = skeleton.fork([end, twin])
        chain = [body for body in skeleton.lineage(end) if body > base]
        joints = np.flatnonzero(np.isin(skeleton.model.jnt_bodyid, chain))
        if len(joints) >= 2:
            limbs[role] = _measure(skeleton, end, base, joints, role not in HANDS)
        elif limb_map:
            raise InputError(
                f"{limb_map}: {role} has under two joints of its own. Name its last body."
            )
        else:
            return {}
    return limbs


def read_ends(path: Path, names: list[str]) -> dict[str, int]:
    """A file that names the last body or bone of each limb. The values index `names`."""
    written = {key.strip().lower(): name for key, name in read_json(path, MAX_CONFIG_BYTES).items()}
    if set(written) not in ({*BIPED_FEET}, {*BIPED_FEET, *HANDS}, {*QUADRUPED_FEET}):
        raise InputError(
            f"{path}: its keys must be {', '.join(BIPED_FEET + HANDS)} (the hands may be left "
            f"out), or else {', '.join(QUADRUPED_FEET)}."
        )
    known = {name.lower(): index for index, name in enumerate(names)}
    for role, name in written.items():
        if str(name).strip().lower() not in known:
            raise InputError(
                f"{path}: {role}: nothing is called {str(name)[:60]}. {suggest(str(name), names)}"
            )
    return {role: known[str(name).strip().lower()] for role, name in written.items()}


def _guess_ends(skeleton: Skeleton) -> dict[str, int]:
    character, model, places = skeleton.character, skeleton.model, skeleton.data.xipos
    clearance = forward_kinematics(character, model.qpos0[None]).clearance[0]
    floor = clearance.min()
    height = places[1:, 2].max() - floor
    ends = model.body_weldid[character.body_ids[character.end_indices]].tolist()

    def is_low(end: int) -> bool:
        own = clearance[model.body_weldid[character.body_ids] == end]
        return bool(min(own.min(), places[end, 2]) - floor < _LOW * height)

    feet: dict[str, int] = {}
    hands: dict[str, int] = {}
    for side, sign in (("left", 1), ("right", -1)):
        own = [e for e in ends if sign * (places[e, 1] - places[1, 1]) > _OFF_CENTRE * height]
        if not (low := sorted(filter(is_low, own), key=lambda end: -places[end, 0])):
            return {}
        if places[low[0], 0] - places[low[-1], 0] > _WHEELBASE * height:
            feet |= {f"front_{side}_foot": low[0], f"back_{side}_foot": low[-1]}
            continue
        feet[f"{side}_foot"] = skeleton.fork(low)
        if high := [end for end in own if end not in low]:
            hands[f"{side}_hand"] = max(high, key=lambda end: len(skeleton.lineage(end)))
    if set(feet) != {*BIPED_FEET}:
        return feet if set(feet) == {*QUADRUPED_FEET} else {}
    if len(hands) < 2:
        return feet
    chest = skeleton.fork(list(hands.values()))
    for role, finger in hands.items():  # a hand is where the fingers meet
        arm = next(body for body in skeleton.lineage(finger) if body >= chest + 1 or body == finger)
        hands[role] = skeleton.fork([end for end in ends if arm in skeleton.lineage(end)])
    return feet | hands


def _measure(skeleton: Skeleton, end: int, base: int, joints: np.ndarray, is_leg: bool) -> Limb:
    model, data = skeleton.model, skeleton.data
    anchors, axes = data.xanchor[joints], data.xaxis[joints]
    axes = axes * (model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_HINGE)[:, None]
    outline = outline_of(model, skeleton.below(end))
    points = outline.undersides(data) if outline.bodies.size else data.xipos[[end]]
    underside = points[points[:, 2] < points[:, 2].min() + _SOLE_DEPTH]
    tip = underside.mean(axis=0) if is_leg else data.xipos[end]

    def lever(point: np.ndarray) -> np.ndarray:
        away = point - anchors
        return rotations.length(away - axes * np.sum(away * axes, axis=1, keepdims=True))

    # The knee or the elbow is the joint that does most to change the limb's length.
    bend = 1 + int(np.argmax((lever(anchors[0]) * lever(tip))[1:]))
    top = _meeting_point(anchors[:bend], axes[:bend])
    if is_leg:
        if bend + 1 < len(joints):
            tip = _meeting_point(anchors[bend + 1 :], axes[bend + 1 :])
        elif outline.bodies.size:  # a round foot rolls about its centre
            tip = tip + np.array([0, 0, outline.radii[points[:, 2].argmin()]])
        top[1] = tip[1]  # the point from which the foot hangs straight down
    (back, right, low), (front, left, _) = underside.min(axis=0), underside.max(axis=0)
    sole = np.array([[x, y, low] for x in (back, front) for y in (right, left)]) - tip
    return Limb(
        end,
        base,
        int(joints[bend]),
        int(model.jnt_bodyid[joints[bend]]),
        top,
        anchors[bend].copy(),
        tip.copy(),
        sole,
    )


def _meeting_point(anchors: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The point nearest to all of these lines. Where that is not one point, near their anchors."""
    across = 1.01 * np.eye(3) - axes[:, :, None] * axes[:, None]
    return np.linalg.solve(across.sum(axis=0), np.einsum("jab,jb->a", across, anchors))
