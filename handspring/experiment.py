"""Resolves what the user asked for into all that a job needs, before TensorFlow is imported."""

from dataclasses import dataclass
from typing import Any

from agents.configs.base import AgentConfig
from agents.configs.imitation import AdversarialConfig
from agents.demonstrations import Demonstrations
from envs.protocols import EnvSpec
from handspring.agent_file import load_agent, parse_agent
from handspring.checkpoint import Tree
from handspring.demos.sources import load_demonstrations
from handspring.options import Limits, Options
from handspring.run_folder import open_checkpoint
from handspring.stage import SceneStage, Stage, load_stage
from motion.errors import InputError, log

_NO_EFFECT = ("num_update_substeps", "num_sim_substeps", "world_scale", "enable_char_soft_contact")
_MAX_BATCH_VALUES = 2**30
_REWARD_KEYS = ("AgentType", "DiscNet", "ShapingNet", "StateOnly", "RewardInputs", "NormalizerClip")
_RECIPES = {
    "imitate": "ppo",
    "imitate_amp": "amp",
    "heading_amp_getup": "getup",
    "target_amp": "target",
    "strike_amp": "strike",
    "dribble_amp": "dribble",
}


@dataclass(frozen=True)
class Experiment:
    """Complete in itself, so that only rank 0 reads any file."""

    stage: Stage
    agent: AgentConfig
    seed: int
    limits: Limits
    int_output_path: str | None
    initial_networks: Tree | None = None
    """From `--model_files`."""
    reward_networks: Tree | None = None
    """From `--reward_files`."""
    demonstrations: Demonstrations | None = None

    def config(self) -> dict[str, Any]:
        """As `config.json` and checkpoints hold it."""
        return {
            "seed": self.seed,
            "limits": self.limits.model_dump(),
            "int_output_path": self.int_output_path,
            "agent": self.agent.model_dump(),
        }


def new_experiment(options: Options) -> Experiment:
    run = options.run
    if not run.agent_files:
        raise InputError("No agent: give --agent_files args/agents/ppo.json, or an --arg_file.")
    agent = load_agent(run.agent_files, run.set, options.folders)
    stage = load_stage(options)
    spec = _check_fit(agent, stage, run.agent_files)
    networks = None
    if run.model_files and not run.resume:
        tree = open_checkpoint(run.model_files, options.folders)
        check_policy_fits(tree, spec, run.model_files)
        networks = _transferable(tree, agent, stage, run.model_files)
    _report_departures(options, agent, stage)
    borrowed = networks, _learned_reward(options, agent, spec)
    shown = _demonstrations(options, agent, stage, spec)
    return Experiment(stage, agent, run.seed, options.limits, run.int_output_path, *borrowed, shown)


def resumed_experiment(options: Options, tree: Tree) -> Experiment:
    """The checkpoint's experiment. Options may change its limits, and must agree on the rest."""
    run, config = options.run, tree["config"]
    agent = parse_agent(config["agent"], "the checkpoint")
    if run.agent_files:
        asked = load_agent(run.agent_files, run.set, options.folders)
    else:
        asked = parse_agent(config["agent"], "the checkpoint", run.set, options.folders)
    stage = load_stage(options, tree["stage"])
    was = config["agent"] | {"seed": config["seed"]} | tree["stage"]["settings"]
    now = asked.model_dump() | stage.settings()
    now["seed"] = run.seed if "seed" in run.model_fields_set else config["seed"]
    for key, value in now.items():
        # A user's code may have moved, and a key that the checkpoint lacks is newer than it.
        moved = key in ("env", "scene") and ".py:" in value and ".py:" in was.get(key, "")
        if was.get(key, value) != value and not moved:
            change = (
                f"{key} differs"
                if isinstance(value, (dict, list)) or key.endswith("files")
                else f"{key} was {was[key]} and is now {value}"
            )
            raise InputError(
                f"--resume: {change} from the run's. Repeat the run's own settings, or start a new "
                "run from its weights with --model_files."
            )
    if ("env" in now) != ("env" in was):
        raise InputError("--resume: the run had another environment. Repeat its own settings.")
    limits = options.limits if options.limits.model_fields_set else Limits(**config["limits"])
    policies = run.int_output_path or config["int_output_path"]
    shown = tree["demonstrations"] and Demonstrations(**tree["demonstrations"])
    return Experiment(stage, agent, config["seed"], limits, policies, demonstrations=shown)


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


def _check_fit(agent: AgentConfig, stage: Stage, source: str) -> EnvSpec:
    env = stage.make_env(1, agent.action_mode)
    spec = EnvSpec.of(env)
    env.close()
    if problem := agent.misfit(spec):
        raise InputError(f"{source}: {problem}.")
    if agent.batch_size * spec.input_size > _MAX_BATCH_VALUES:
        most = _MAX_BATCH_VALUES // spec.input_size
        raise InputError(f"{source}: BatchSize: the limit with {spec.input_size} inputs is {most}.")
    return spec


def _demonstrations(
    options: Options, agent: AgentConfig, stage: Stage, spec: EnvSpec
) -> Demonstrations | None:
    if not agent.needs_demonstrations:
        if "demo_file" in options.typed:
            raise InputError(f"--demo_file: this {agent.agent_type} agent uses none. Leave it out.")
        return None
    if not options.demos.demo_file:
        raise InputError(
            f"{agent.agent_type} learns from demonstrations. Name them with --demo_file."
        )
    shown = load_demonstrations(options, stage, spec, options.run.seed)
    if agent.agent_type == "AIRL" and not (shown.has_next | shown.terminated).any():
        raise InputError(
            f"{options.demos.demo_file}: AIRL needs an episode with a second observation."
        )
    return shown


def _learned_reward(options: Options, agent: AgentConfig, spec: EnvSpec) -> Tree | None:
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


def _require_same(was: dict[str, Any], now: dict[str, Any], name: str) -> None:
    for key, value in was.items():
        if now[key] != value:
            raise InputError(f"{name}: was trained with {key} {value}. Set the same one.")


def _transferable(tree: Tree, agent: AgentConfig, stage: Stage, name: str) -> Tree:
    theirs = parse_agent(tree["config"]["agent"], name)
    if theirs.policy_kind != agent.policy_kind:
        raise InputError(
            f"{name}: {theirs.agent_type}'s policy is of another kind than {agent.agent_type}'s. "
            "Use handspring record and BC to carry it over, or leave out --model_files."
        )
    was, now = theirs.policy_settings(), agent.policy_settings()
    if isinstance(stage, SceneStage):
        was["ActionMode"], now["ActionMode"] = theirs.action_mode, agent.action_mode
    _require_same(was, now, name)
    return tree["agent"]["networks"]


def _report_departures(options: Options, agent: AgentConfig, stage: Stage) -> None:
    idle = [f"--{key}" for key in _NO_EFFECT if key in options.bullet.model_fields_set]
    idle += [
        str(type(agent).model_fields[key].alias)
        for key in agent.ignored
        if key in agent.model_fields_set
    ]
    if idle:
        log.info(f"No effect in Handspring: {', '.join(idle)}. See docs/deepmimic.md.")
    inherited = (
        agent.agent_type in ("PG", "PPO", "AMP") and "optimizer" not in agent.model_fields_set
    )
    if isinstance(stage, SceneStage) and inherited:
        recipe = _RECIPES.get(stage.config.scene, "heading")
        log.info(f"DeepMimic's settings take hours; args/{recipe}.txt learns this in minutes.")
    for warning in stage.warnings():
        log.warning(warning)
