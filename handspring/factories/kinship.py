"""Carries a policy from one robot with two legs to another, as a start for training.

How to keep one's balance is much the same for all of them. Each joint takes the weights of the one
that has its place and its axis, and lengths are scaled to the robot's height.
"""

from typing import Any

import mujoco
import numpy as np

from handspring.envs.entities.physics import MAIN
from handspring.envs.scene.scene import CharacterScene
from handspring.envs.scene.scene_file import ACTOR, CRITIC, with_code
from handspring.envs.terms.clips.outline import find_feet
from handspring.factories.matching import Block, blocks_of
from handspring.motion.retarget.robots.limbs import BIPED_FEET, Limb, Skeleton, find_limbs
from handspring.storage.checkpoint import Tree

_AXES = "roll", "pitch", "yaw"
_BY_JOINT = ("reference_angles", "reference_speeds", "joint_errors", "joint_speed_errors",
             "last_target")  # fmt: skip
_BY_END = {"contacts": 1, "end_effector_heights": 2}
"""The values that each has for an end effector. Robots differ in those, so they are left out."""
_LENGTHS = ("root_height", "com_velocity", "com_velocity_error")
# For a robot whose right foot comes first, where the left foot's values are.
_SWAPPED = {
    "foot_offsets": [3, 4, 5, 0, 1, 2],
    "foot_velocities": [3, 4, 5, 0, 1, 2],
    "reference_outline": [0, 1, 2, 3, 7, 8, 9, 4, 5, 6, 11, 10],
}
_TURNING_RATE, _FOOT_HEIGHT = 3, 6  # columns of an outline


def carried(tree: Tree, scene: CharacterScene) -> Tree | None:
    """`tree` for the scene's robot. None unless both have two legs and observe the same things.

    A shipped policy has no model, so its joints must be named as Unitree names the G1's.
    """
    stored, agent = tree["environment"], tree["agent"]
    theirs, now = stored["characters"][MAIN]["actuators"], with_code(scene.scene_spec.terms)
    if not (
        scene.actuators.is_robot and theirs["anchor"] and "left_knee_joint" in theirs["joints"]
    ):
        return None
    limbs = find_limbs(scene.character)
    if not set(BIPED_FEET) <= set(limbs):
        return None

    kin, networks = _Kin(scene, limbs, theirs["joints"]), {}
    for name, section in (("actor", ACTOR), ("critic", CRITIC)):
        had = blocks_of(stored["terms"][section], stored["scene"]["frame_stack"])
        has, own = blocks_of(now[section], scene.config.frame_stack), agent["networks"].get(name)
        if own and had == has and "reference_outline" in now[section]:
            weights = kin.with_inputs(own["weights"], has, getattr(scene.observer, name).widths)
            networks[name] = own | {"weights": weights}
    if "actor" not in networks or "memory.kernel" in networks["actor"]["weights"]:
        return None
    networks["actor"]["weights"] = kin.with_actions(networks["actor"]["weights"])
    size = len(networks["actor"]["weights"]["input_norm.mean"])
    space: Any = scene.single_action_space
    actions = agent["actions"] | {"low": space.low, "high": space.high}
    policy = agent["policy"] | {"input_size": size}
    return tree | {"agent": agent | {"networks": networks, "policy": policy, "actions": actions}}


class _Kin:
    """How the scene's robot corresponds to the one that a policy was trained for."""

    def __init__(self, scene: CharacterScene, limbs: dict[str, Limb], theirs: Tree) -> None:
        character, skeleton = scene.character, Skeleton(scene.character)
        data = skeleton.data
        data.qpos[:] = scene.own.rest_pose()
        mujoco.mj_forward(character.model, data)
        roles, self._signs = _roles(skeleton, limbs)
        names = list(theirs)
        self._count, self._scales = len(names), scene.action_scaling().scale
        self._joints = np.array([names.index(role) if role in names else -1 for role in roles])
        self._stands = data.qpos[7:], np.array([keys["default"] for keys in theirs.values()])
        feet = data.xipos[character.body_ids[find_feet(character)]]
        self._height, self._left_first = (data.subtree_com[1] - feet[0])[2], feet[0, 1] > feet[1, 1]

    def with_inputs(self, weights: Tree, blocks: list[Block], widths: dict[str, int]) -> Tree:
        terms = [block.meaning[0] for block in blocks]
        old = np.array([
            self._count if term in _BY_JOINT else widths[block.name] * (term not in _BY_END)
            for term, block in zip(terms, blocks, strict=True)
        ])  # fmt: skip
        mean, std = weights["input_norm.mean"], weights["input_norm.std"]
        by_end = np.array([_BY_END.get(term, 0) for term in terms])
        starts = np.cumsum([0, *old + by_end * (len(mean) - old.sum()) // max(by_end.sum(), 1)])
        size = self._height / -mean[starts[terms.index("reference_outline")] + _FOOT_HEIGHT]

        parts = []
        for term, block, start in zip(terms, blocks, starts, strict=False):
            columns, (factors, shifts) = (
                np.arange(widths[block.name]),
                np.zeros((2, widths[block.name])),
            )
            factors[:] = size if term in _LENGTHS or term in _SWAPPED else term not in _BY_END
            if term in _BY_JOINT:
                columns, factors = self._joints.clip(0), self._signs * (self._joints >= 0)
            if term == "reference_angles":
                shifts = self._stands[0] - factors * self._stands[1][columns]
            if term == "reference_outline":
                factors.reshape(-1, len(_SWAPPED[term]))[:, _TURNING_RATE] = 1
            if term in _SWAPPED and not self._left_first:
                columns = columns.reshape(-1, len(_SWAPPED[term]))[:, _SWAPPED[term]].ravel()
            parts.append((start + columns * (term not in _BY_END), factors, shifts))
        # Each input is one of the other robot's times a factor, which is 0 for a new one.
        sources, factors, shifts = map(np.concatenate, zip(*parts, strict=True))
        mean = factors * mean[sources] + shifts
        std = np.where(factors, np.abs(factors), 1) * std[sources]
        count = weights["input_norm.moments"][0, 0]
        return weights | {
            "hidden0.kernel": _single(
                np.sign(factors)[:, None] * weights["hidden0.kernel"][sources]
            ),
            "input_norm.mean": _single(mean),
            "input_norm.std": _single(std),
            "input_norm.moments": np.array([np.full(len(mean), count), mean, count * std**2]),
        }

    def with_actions(self, weights: Tree) -> Tree:
        """Each joint's target moves by as many radians as its counterpart's did."""
        joints = self._joints.clip(0)
        factors = (
            self._signs * (self._joints >= 0) * weights["output_norm.std"][joints] / self._scales
        )
        return weights | {
            "output.kernel": _single(weights["output.kernel"][:, joints] * factors),
            "output.bias": _single(weights["output.bias"][joints] * factors),
            "output_norm.mean": weights["output_norm.mean"][joints],
            "output_norm.std": _single(self._scales),
            "output_norm.moments": weights["output_norm.moments"][:, joints],
            "log_std": weights["log_std"][joints],
        }


def _roles(skeleton: Skeleton, limbs: dict[str, Limb]) -> tuple[list[str], np.ndarray]:
    """What each joint would be called on a G1, and 1 or -1 for whether it turns the same way."""
    model, axes = skeleton.model, skeleton.data.xaxis[1:]
    bodies, nearest = model.jnt_bodyid[1:], np.abs(axes).argmax(axis=1)
    signs, names = np.sign(axes[np.arange(len(axes)), nearest]), list(skeleton.character.joints)

    def rename(chain: list[int], part: str) -> None:
        for joint in np.flatnonzero(np.isin(bodies, chain)):
            names[joint] = f"{part}_{_AXES[nearest[joint]]}_joint"

    for role, limb in limbs.items():
        side, _, end = role.partition("_")
        chain = [body for body in skeleton.lineage(limb.end) if body > limb.base]
        top, bend = ("hip", "knee") if end == "foot" else ("shoulder", "elbow")
        rename([body for body in chain if body <= limb.lower_body], f"{side}_{top}")
        rename(
            [body for body in chain if body > limb.lower_body and end == "foot"], f"{side}_ankle"
        )
        names[limb.bend - 1] = f"{side}_{bend}_joint"
        rename(skeleton.lineage(limb.base), "waist")
    # Where the root is the chest, the waist turns the hips.
    signs[np.isin(bodies, skeleton.lineage(limbs[BIPED_FEET[0]].base))] *= -1
    return [name if names.index(name) == joint else "" for joint, name in enumerate(names)], signs


def _single(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)
