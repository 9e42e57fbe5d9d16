"""Resolves what the user asked for into all that a job needs, before TensorFlow is imported."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from handspring.agents.common.demonstrations import Demonstrations
from handspring.agents.configs.abilities import inability
from handspring.agents.configs.base import AgentConfig
from handspring.base.errors import InputError
from handspring.config.agent_file import load_agent, stored_agent
from handspring.config.effects import report_idle
from handspring.config.options import Limits, Options
from handspring.demos.sources import demonstrations_for
from handspring.envs.protocols import EnvSpec
from handspring.factories.choosing import EnvFactory, environment_name, load_factory
from handspring.factories.gym import GymFactory
from handspring.factories.pretrained import (
    describe_weights,
    pretrained_policy,
    pretrained_reward,
    shaped_like,
)
from handspring.factories.scene import SceneFactory
from handspring.run.notices import report_notices
from handspring.storage.checkpoint import Tree, team_of
from handspring.storage.folder import open_agent

_MAX_BATCH_VALUES, _MAX_BUFFER_BYTES = 2**30, 2**33


@dataclass(frozen=True)
class Experiment:
    """Complete in itself, so that only rank 0 reads any file."""

    factory: EnvFactory
    agent: AgentConfig
    seed: int
    limits: Limits
    int_output_path: str | None
    initial_networks: Tree | None = None
    """From `--model_files`."""
    reward_networks: Tree | None = None
    """From `--reward_files`."""
    demonstrations: Demonstrations | None = None
    others: tuple["Experiment", ...] = ()
    """In a game with several agents, those after the first."""

    def by_team(self) -> dict[str, "Experiment"]:
        each = [replace(self, others=()), *self.others]
        return {getattr(own.factory, "team", ""): own for own in each}

    def config(self) -> dict[str, Any]:
        """As `config.json` and checkpoints hold it."""
        config = {
            "seed": self.seed,
            "limits": self.limits.model_dump(),
            "int_output_path": self.int_output_path,
            "agent": self.agent.model_dump(mode="json"),
        }
        if self.agent.own_class:  # so that --model_files need not run its code to learn this
            config["own_policy"] = describe_weights(self.agent)
        if self.others:
            config["agents"] = {team: own.config()["agent"] for team, own in self.by_team().items()}
        return config


def new_experiment(options: Options) -> Experiment:
    run = options.run
    if not run.agent_files:
        raise InputError("No agent: give --agent_files args/agents/ppo.json, or an --arg_file.")
    agents = [load_agent(name, run.set, options.folders, run.device) for name in run.agent_files]
    if run.model_files and not run.env:
        weights = open_agent(run.model_files, options.folders)
        options, agents[0] = shaped_like(weights, options, agents[0])
    factories = _one_for_each_agent(load_factory(options, None, agents[0].action_mode), options)
    first, *others = map(partial(_new_agent, options), run.agent_files, agents, factories)
    return replace(first, others=tuple(others))


def _one_for_each_agent(factory: EnvFactory, options: Options) -> list[EnvFactory]:
    count = len(options.run.agent_files)
    game = factory.with_teams(count) if isinstance(factory, GymFactory) else None
    if count > 1 and not (game and game.teams):
        raise InputError(
            f"--agent_files names {count} files, but {environment_name(factory)} has one player. "
            "Name one file, and quote a path with spaces. Several are for a PettingZoo game."
        )
    if count > 1 and options.run.dump_rollouts:
        raise InputError("--dump_rollouts is for one agent. Use handspring record after training.")
    return [replace(game, team=team) for team in game.teams] if game and game.teams else [factory]


def _new_agent(options: Options, name: str, agent: AgentConfig, factory: EnvFactory) -> Experiment:
    run, spec = options.run, _check_fit(agent, factory, name)
    pretrained = (
        pretrained_policy(options, agent, factory, spec),
        pretrained_reward(options, agent, spec),
    )
    report_notices(options, agent, factory)
    _check_stopping(options, agent, factory)
    shown = demonstrations_for(agent, options, factory, spec)
    return Experiment(
        factory, agent, run.seed, options.limits, run.int_output_path, *pretrained, shown
    )


def resumed_experiment(options: Options, tree: Tree) -> Experiment:
    """The checkpoint's experiment. Options may change its limits, and must agree on the rest."""
    trees = [team_of(tree, team, "--resume") for team in tree.get("teams", [None])]
    names = options.run.agent_files or [""] * len(trees)
    if len(names) != len(trees):
        raise InputError(f"--resume: the run has {len(trees)} agent(s). Repeat its --agent_files.")
    first, *others = map(partial(_resumed_agent, options), names, trees)
    return replace(first, others=tuple(others))


def _resumed_agent(options: Options, name: str, tree: Tree) -> Experiment:
    run, config = options.run, tree["config"]
    if name:
        asked = load_agent(name, run.set, options.folders, run.device)
    else:
        asked = stored_agent(config["agent"], run.set, options.folders, run.device)
    if run.model_files and not run.env:
        options, asked = shaped_like(tree, options, asked)
    agent = asked if asked.own_class else stored_agent(config["agent"])
    factory = load_factory(options, tree["environment"])
    # Parsed again, a built-in agent gains the defaults of keys that are newer than its checkpoint.
    settings = config["agent"] if asked.own_class else agent.model_dump(mode="json")
    was = settings | {"seed": config["seed"]} | tree["environment"]["settings"]
    now = asked.model_dump(mode="json") | factory.settings()
    now["seed"] = run.seed if "seed" in run.model_fields_set else config["seed"]
    for key, value in now.items():
        # A user's code may have moved, and a key that the checkpoint lacks is newer than it.
        moved = key in ("env", "scene") and ".py:" in value and ".py:" in was.get(key, "")
        if key == "AgentType":
            moved = value.rpartition(".py:")[1:] == was[key].rpartition(".py:")[1:]
        if was.get(key, value) != value and not moved:
            change = (
                f"{key} differs"
                if isinstance(value, (dict, list)) or key.endswith("files")
                else f"{key} was {was[key]} and is now {value}"
            )
            raise InputError(
                f"--resume: {change} from the run's. To continue the run as it was, give only "
                "--resume and --output_path. To change it, start a new run with --model_files."
            )
    if ("env" in now) != ("env" in was):
        raise InputError("--resume: the run had another environment. Repeat its own settings.")
    limits = options.limits if options.limits.model_fields_set else Limits(**config["limits"])
    _check_stopping(options, agent, factory)
    policies = run.int_output_path or config["int_output_path"]
    shown = tree["demonstrations"] and Demonstrations(**tree["demonstrations"])
    return Experiment(factory, agent, config["seed"], limits, policies, demonstrations=shown)


def _check_stopping(options: Options, agent: AgentConfig, factory: EnvFactory) -> None:
    if not options.limits.stop_when_learned:
        report_idle(options.typed & {"learned_pose_error"}, "without --stop_when_learned")
    elif not can_tell_learned(agent, factory):
        where = "unless the scene's aim is to follow a clip, and TestEpisodes is above 0"
        report_idle(options.typed & {"stop_when_learned", "learned_pose_error"}, where)


def can_tell_learned(agent: AgentConfig, factory: EnvFactory) -> bool:
    follows = isinstance(factory, SceneFactory) and factory.spec.follows_clip
    return follows and agent.test_episodes > 0


def _check_fit(agent: AgentConfig, factory: EnvFactory, source: str) -> EnvSpec:
    env = factory.make_env(1)
    spec = EnvSpec.of(env)
    env.close()
    if problem := agent.misfit(spec) or inability(agent, spec):
        raise InputError(f"{source}: {problem}.")
    size = spec.packing.row_size if spec.packing else spec.input_size
    if agent.batch_size * size > _MAX_BATCH_VALUES:
        most = _MAX_BATCH_VALUES // size
        raise InputError(f"{source}: BatchSize: the limit with {size} inputs is {most}.")
    if spec.packing and getattr(agent, "replay_buffer_size", 0) * size > _MAX_BUFFER_BYTES:
        most = _MAX_BUFFER_BYTES // size
        raise InputError(f"{source}: ReplayBufferSize: the limit with these images is {most}.")
    if spec.critic_inputs is not None and agent.has_critic and not agent.uses_critic_inputs:
        raise InputError(
            f"{source}: this {agent.agent_type} agent cannot use the scene's critic observations. "
            'Train with PPO or AMP, or put "Observations": {"Critic": null} in a --scene_file.'
        )
    return spec
