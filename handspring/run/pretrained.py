"""Networks that a new run takes from another, by `--model_files` and `--reward_files`."""

from typing import Any

from handspring.agents.configs.base import AgentConfig
from handspring.agents.configs.imitation import AdversarialConfig
from handspring.config.agent_file import parse_agent
from handspring.config.options import Options
from handspring.envs.protocols import EnvSpec
from handspring.motion.errors import InputError
from handspring.run.checkpoint import Tree
from handspring.run.env_factory import EnvFactory, SceneFactory
from handspring.run.folder import open_checkpoint

_REWARD_KEYS = ("AgentType", "DiscNet", "ShapingNet", "StateOnly", "RewardInputs", "NormalizerClip")


def pretrained_policy(
    options: Options, agent: AgentConfig, factory: EnvFactory, spec: EnvSpec
) -> Tree | None:
    name = options.run.model_files
    if not name or options.run.resume:
        return None
    tree = open_checkpoint(name, options.folders)
    check_policy_fits(tree, spec, name)
    theirs = parse_agent(tree["config"]["agent"], name)
    if theirs.policy_kind != agent.policy_kind:
        raise InputError(
            f"{name}: {theirs.agent_type}'s policy is of another kind than {agent.agent_type}'s. "
            "Use handspring record and BC to carry it over, or leave out --model_files."
        )
    was, now = theirs.policy_settings(), agent.policy_settings()
    if isinstance(factory, SceneFactory):
        was["ActionMode"], now["ActionMode"] = theirs.action_mode, agent.action_mode
    _require_same(was, now, name)
    return tree["agent"]["networks"]


def pretrained_reward(options: Options, agent: AgentConfig, spec: EnvSpec) -> Tree | None:
    name = options.run.reward_files
    if not name:
        if isinstance(agent, AdversarialConfig) and not agent.train_reward:
            raise InputError("TrainReward is false, so name a learned reward with --reward_files.")
        return None
    if not isinstance(agent, AdversarialConfig):
        raise InputError(
            f"--reward_files: {agent.agent_type} has no learned reward. Use GAIL or AIRL."
        )
    tree = open_checkpoint(name, options.folders)
    check_policy_fits(tree, spec, name)
    networks = {k: v for k, v in tree["agent"]["networks"].items() if k.startswith("reward")}
    if not networks:
        raise InputError(f"{name}: holds no learned reward. Name a GAIL or AIRL run's folder.")
    theirs, ours = tree["config"]["agent"], agent.model_dump()
    _require_same({key: theirs.get(key) for key in _REWARD_KEYS if key in ours}, ours, name)
    return networks


def check_policy_fits(tree: Tree, spec: EnvSpec, name: str) -> None:
    has = tree["agent"]["policy"]["input_size"], len(tree["agent"]["actions"]["low"])
    if (
        has != (spec.input_size, spec.action_size)
        or tree["agent"]["actions"]["discrete"] != spec.discrete
    ):
        raise InputError(
            f"{name}: its policy has {has[0]} inputs and {has[1]} actions, but this environment "
            f"has {spec.input_size} and {spec.action_size}, or actions of another kind. Use a "
            "checkpoint trained on the same scene, character and controller."
        )


def _require_same(was: dict[str, Any], now: dict[str, Any], name: str) -> None:
    for key, value in was.items():
        if now[key] != value:
            raise InputError(f"{name}: was trained with {key} {value}. Set the same one.")
