"""A pose in which a robot can stand: knees bent, feet flat, and its weight over their middle."""

import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.retarget.geometry import Z, unit
from handspring.motion.retarget.robots.ik import Aim, Aims, Marker, Solver
from handspring.motion.retarget.robots.limbs import QUADRUPED_FEET, Limb

# The hips' height over the ankles, as a share of the straight leg. On two legs the knees then bend
# by about 0.35 rad, and on four by 1.8.
_BIPED_HEIGHT, _QUADRUPED_HEIGHT = 0.985, 0.62
_UPPER_ARM, _FOREARM = (-0.25, 0.2, -1), (0.35, 0.15, -1)  # directions, on the left
_SETTLING_FRAMES = 20


def find_stand(character: Character, limbs: dict[str, Limb]) -> np.ndarray:
    """[nq] with the trunk upright, on a floor at height 0."""
    legs = {role: limb for role, limb in limbs.items() if role.endswith("foot")}
    arms = {role: limb for role, limb in limbs.items() if role not in legs}
    is_biped = set(legs) != set(QUADRUPED_FEET)
    first, hips = next(iter(legs.values())), np.mean([leg.top for leg in legs.values()], axis=0)
    share = _BIPED_HEIGHT if is_biped else _QUADRUPED_HEIGHT
    height = share * min(leg.lengths.sum() for leg in legs.values()) - first.sole[0, 2]
    middle = np.mean([leg.top + leg.sole.mean(axis=0) for leg in legs.values()], axis=0)

    markers = {"hips": Marker(first.base, hips, 20, 5)}
    for role, leg in legs.items():
        markers[role] = Marker(leg.end, leg.tip, 20, 5 * is_biped)
    for role, arm in arms.items():
        markers["chest"] = Marker(arm.base, arm.top, 0, 5)
        markers[f"{role} top"] = Marker(arm.base, arm.top)
        markers[f"{role} middle"] = Marker(arm.lower_body, arm.middle, 2)
        markers[role] = Marker(arm.lower_body, arm.tip, 2)
    solver = Solver(character, list(limbs.values()), markers)

    def aim(_: int) -> Aims:
        aims: Aims = {"hips": Aim(height * Z, rotations.IDENTITY)}
        under_weight = solver.data.subtree_com[1, 0] - middle[0]
        for role, leg in legs.items():
            place = [leg.top[0] + under_weight, leg.top[1] - hips[1], -leg.sole[0, 2]]
            aims[role] = Aim(np.array(place), rotations.IDENTITY)
        for role, arm in arms.items():
            directions = unit(
                np.array([_UPPER_ARM, _FOREARM]) * [1, -1 if "right" in role else 1, 1]
            )
            spans = np.cumsum(directions * arm.lengths[:, None], axis=0)
            elbow, hand = solver.position(f"{role} top") + spans
            aims |= {f"{role} middle": Aim(elbow), role: Aim(hand)}
            aims["chest"] = Aim(None, rotations.IDENTITY)
        return aims

    root = character.model.qpos0[:7] + np.r_[height * Z - hips, np.zeros(4)]
    return solver.follow(aim, root, _SETTLING_FRAMES, 1 / 60)[-1]
