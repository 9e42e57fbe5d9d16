"""Matches a stored policy's inputs to a scene's observations, by their names."""

from typing import Any, NamedTuple

import numpy as np

from handspring.base.errors import InputError
from handspring.envs.protocols import Scaling
from handspring.envs.scene.scene import CharacterScene
from handspring.envs.scene.scene_file import ACTOR, CRITIC, Listing, with_code
from handspring.storage.checkpoint import Tree

_SEES_AS_ACTOR = ("actor", "target_actor", "anchor")
_SEES_AS_CRITIC = ("critic", "mixed_critic")


class Block(NamedTuple):
    """One step's values of one observation."""

    name: str
    meaning: tuple[Any, ...]
    frame_age: int
    history_age: int


def matched(tree: Tree, scene: CharacterScene, name: str) -> Tree:
    """`tree` with networks that take what `scene` observes, and ignore what they were not taught.

    It refuses if the policy needs something that the scene lacks. A critic that does is dropped.
    """
    stored, agent = tree["environment"], tree["agent"]
    if "terms" not in stored:
        return tree
    networks, policy = dict(agent["networks"]), agent["policy"]
    now, actor, critic = (
        with_code(scene.scene_spec.terms),
        scene.observer.actor,
        scene.observer.critic,
    )
    for section, group, names in (
        (ACTOR, actor, _SEES_AS_ACTOR),
        (CRITIC, critic or actor, _SEES_AS_CRITIC),
    ):
        had = blocks_of(
            stored["terms"][section] or stored["terms"][ACTOR], stored["scene"]["frame_stack"]
        )
        has = blocks_of(now[section] or now[ACTOR], scene.config.frame_stack)
        if had == has:
            continue
        widths = [group.widths[block.name] for block in has]
        spans = dict(
            zip(has, np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1]), strict=True)
        )
        lacking = next((block for block in had if block not in spans), None)
        if section == ACTOR and (lacking or policy["kind"] != "actor"):
            what = lacking.name if lacking else "other things"
            raise InputError(
                f"{name}: its policy observes {what}, which this scene lacks or defines in another "
                "way. A scene may only add to a policy's observations, so use its own scene."
            )
        for key in networks.keys() & set(names):
            network = networks.pop(key)
            places = np.concatenate([spans.get(block, []) for block in had]).astype(int)
            if not lacking and len(places) == len(network["weights"]["input_norm.mean"]):
                networks[key] = _spread(network, places, group.scaling, group.goal_size, name)
            elif section == ACTOR:
                return tree  # the character differs too, which `check_policy_fits` reports
        if section == ACTOR:
            policy = policy | {"input_size": sum(widths)}
            # Such as a Q function, which would read the new inputs in the old order.
            networks = {
                k: v
                for k, v in networks.items()
                if k.startswith((*names, *_SEES_AS_CRITIC, "disc"))
            }
    return tree | {"agent": agent | {"networks": networks, "policy": policy}}


def blocks_of(entries: Listing, frame_stack: int) -> list[Block]:
    """In the order in which a network is given them."""

    def frame(goal: bool, age: int) -> list[Block]:
        blocks = []
        for name, written in entries.items():
            keys = {key.strip().lower(): value for key, value in written.items()}
            meaning = keys["term"], keys.get("frame"), keys.get("entity"), goal
            if bool(keys.get("goal")) == goal:
                steps = reversed(range(int(keys.get("history", 1))))
                blocks += [Block(name, meaning, age, step) for step in steps]
        return blocks

    return [b for age in reversed(range(frame_stack)) for b in frame(False, age)] + frame(True, 0)


def _spread(network: Tree, places: np.ndarray, scaling: Scaling, goal_size: int, name: str) -> Tree:
    """Moves input i to `places[i]`. Every other input gets weights of zero."""
    weights, size, spec = dict(network["weights"]), len(scaling.offset), network["spec"]
    if goal_size and spec["GoalGating"] and not network["goal_size"]:
        raise InputError(f"{name}: its networks have no gates for a goal. Add none to its scene.")

    def spread(key: str, where: np.ndarray, blank: np.ndarray) -> None:
        blank[where] = weights[key]
        weights[key] = blank.astype(weights[key].dtype)

    first = next(k for k in ("memory.kernel", "hidden0.kernel", "output.kernel") if k in weights)
    spread(first, places, np.zeros((size, weights[first].shape[1])))
    if "gate.kernel" in weights:
        within_goal = places[-network["goal_size"] :] - (size - goal_size)
        spread("gate.kernel", within_goal, np.zeros((goal_size, weights["gate.kernel"].shape[1])))
    spread("input_norm.mean", places, scaling.offset.copy())
    spread("input_norm.std", places, scaling.scale.copy())
    # The same count of samples, so that a normalizer which had stopped learning stays so.
    count = weights["input_norm.moments"][0, 0]
    moments = np.array([np.full(size, count), scaling.offset, count * scaling.scale**2])
    moments[:, places] = weights["input_norm.moments"]
    return network | {"weights": weights | {"input_norm.moments": moments}, "goal_size": goal_size}
