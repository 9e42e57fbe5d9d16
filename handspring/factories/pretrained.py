"""Networks that a new run takes from another, by `--model_files` and `--reward_files`."""

from typing import Any

from handspring.agents.configs.base import AgentConfig
from handspring.base.errors import InputError, log
from handspring.config.agent_file import parse_assignment, stored_agent
from handspring.config.options import Options
from handspring.envs.entities.physics import MAIN
from handspring.envs.protocols import EnvSpec
from handspring.envs.scene.scene import CharacterScene
from handspring.factories.choosing import EnvFactory
from handspring.factories.kinship import carried
from handspring.factories.matching import matched
from handspring.factories.scene import SceneFactory
from handspring.nets.spec import NetSpec
from handspring.storage.checkpoint import Tree
from handspring.storage.folder import open_agent


def describe_weights(agent: AgentConfig) -> dict[str, Any]:
    """What two agents must have in common for one to take the other's policy."""
    return {"kind": agent.policy_kind, "settings": agent.policy_settings()}


def shaped_like(tree: Tree, options: Options, agent: AgentConfig) -> tuple[Options, AgentConfig]:
    """With the networks and the view of itself that `tree`'s weights need, unless they were typed.

    A recipe's own may have changed since those weights were trained.
    """
    stored, scene = tree["config"]["agent"], tree["environment"].get("scene")
    if scene and "observe_pose" in options.given - options.typed:
        options = options.changed(observe_pose=scene.get("observe_pose", True))
    keys = [
        parse_assignment(word, "--set")[0].partition(".")[0].lower() for word in options.run.set
    ]
    chosen = "agent_files" in options.typed or any(key.endswith("net") for key in keys)
    if chosen or agent.own_class or stored["AgentType"] != agent.agent_type:
        return options, agent
    nets = {key: net for key, net in stored_agent(stored) if isinstance(net, NetSpec)}
    fits = nets.get("actor_net") == getattr(agent, "actor_net", None)
    return options, agent if fits else agent.model_copy(update=nets)


def pretrained_policy(
    options: Options, agent: AgentConfig, factory: EnvFactory, spec: EnvSpec
) -> Tree | None:
    name = options.run.model_files
    if not name or options.run.resume:
        return None
    tree = open_agent(name, options.folders, getattr(factory, "team", ""))
    if isinstance(factory, SceneFactory):
        if not (
            fitted := _for_scene(tree, factory.make_env(1), name, "model_files" in options.typed)
        ):
            return None
        tree = fitted
    check_policy_fits(tree, spec, name)
    keys = tree["config"]["agent"]
    theirs = tree["config"].get("own_policy") or describe_weights(stored_agent(keys))
    if theirs["kind"] != agent.policy_kind:
        raise InputError(
            f"{name}: {keys['AgentType']}'s policy is of another kind than {agent.agent_type}'s. "
            "Use handspring record and BC to carry it over, or leave out --model_files."
        )
    was, now = dict(theirs["settings"]), agent.policy_settings()
    if isinstance(factory, SceneFactory) and "scene" in tree["environment"]:
        was["ActionMode"] = tree["environment"]["scene"]["action_mode"]
        now["ActionMode"] = factory.config.action_mode
    _require_same(was, now, name)
    return tree["agent"]["networks"]


def _for_scene(tree: Tree, scene: CharacterScene, name: str, is_typed: bool) -> Tree | None:
    """Joints may have other names, but only a robot's policy has a use on another number."""
    own = tree["environment"].get("characters", {}).get(MAIN)
    has, needed = list(own["actuators"]["joints"]) if own else [], scene.character.joints
    if own and has != needed and (kin := carried(tree, scene)):
        log.info(f"--model_files {name} is for another robot, so its joints are matched by place.")
        return kin
    if own and len(has) != len(needed) and scene.actuators.is_robot and not is_typed:
        log.info(f"The recipe's {name} does not fit this robot, so it learns from nothing.")
        return None
    if own and len(has) != len(needed):
        raise InputError(
            f"--model_files {name}: its policy is for a character with {len(has)} joints, but this "
            f"one has {len(needed)}. To train from scratch, which takes longer, add "
            '--model_files "".'
        )
    return matched(tree, scene, name)


def pretrained_reward(options: Options, agent: AgentConfig, spec: EnvSpec) -> Tree | None:
    name = options.run.reward_files
    if not name:
        if agent.needs_given_reward:
            raise InputError("TrainReward is false, so name a learned reward with --reward_files.")
        return None
    if not (ours := agent.reward_settings()):
        raise InputError(f"--reward_files: {agent.agent_type} has no learned reward. Leave it out.")
    tree = open_agent(name, options.folders)
    check_policy_fits(tree, spec, name)
    networks = {k: v for k, v in tree["agent"]["networks"].items() if k.startswith("reward")}
    if not networks:
        raise InputError(f"{name}: holds no learned reward. Name a run of {agent.agent_type}.")
    _require_same({key: tree["config"]["agent"].get(key) for key in ours}, ours, name)
    return networks


def check_policy_fits(tree: Tree, spec: EnvSpec, name: str) -> None:
    has = tree["agent"]["policy"]["input_size"], len(tree["agent"]["actions"]["low"])
    if (
        has != (spec.input_size, spec.action_size)
        or tree["agent"]["actions"]["discrete"] != spec.discrete
        or tuple(tree["agent"]["actions"].get("choices", ())) != spec.choices
    ):
        raise InputError(
            f"{name}: its policy has {has[0]} inputs and {has[1]} actions, but this environment "
            f"has {spec.input_size} and {spec.action_size}, or actions of another kind. Use a "
            "checkpoint trained on the same scene, character and controller."
        )
    if tree["agent"]["policy"].get("packing") != (spec.packing and spec.packing.get_state()):
        raise InputError(
            f"{name}: its policy was trained on other images than this environment shows. Use a "
            "checkpoint trained on the same environment."
        )


def _require_same(was: dict[str, Any], now: dict[str, Any], name: str) -> None:
    for key, value in was.items():
        if now.get(key) != value:
            raise InputError(f"{name}: was trained with {key} {value}. Set the same one.")
