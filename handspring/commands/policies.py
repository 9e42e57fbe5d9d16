"""`handspring eval`, `record` and `inspect`."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from handspring.base.errors import InputError
from handspring.base.outcome import Outcome, tabulate
from handspring.base.outputs import writing
from handspring.commands.options import OnCheckpoint, Output, Reporting, UserPath
from handspring.config.effects import EVALUATE, report_idle, report_scene_keys
from handspring.config.options import Options

if TYPE_CHECKING:
    from handspring.evaluation.trained import Trained


def open_policy(name: str, options: Options) -> "Trained":
    """Opens a checkpoint, and refuses flags that its kind of environment ignores."""
    from handspring.evaluation.trained import open_trained
    from handspring.factories.gym import GymFactory

    trained = open_trained(name, options)
    if isinstance(trained.factory, GymFactory):
        report_scene_keys(options, EVALUATE)
    return trained


def require_follower(name: str, options: Options, takes_scene: bool = True) -> None:
    """Refuses a `--policy` that cannot serve, before it asks for its own code."""
    from handspring.storage.folder import open_checkpoint

    stored = open_checkpoint(name, options.folders)["environment"]
    if "env" in stored or (".py:" in stored["scene"]["scene"] and not takes_scene):
        raise InputError(
            f"--policy {name}: this policy does not follow a clip in time. Name one that was "
            "trained in the tracker scene."
        )


class EvalOptions(Reporting, OnCheckpoint):
    shares = EVALUATE
    episodes: int = Field(32, ge=1, le=4096)
    """How many episodes to average over."""
    physics_refine: int | None = Field(None, ge=1, le=64)
    """Split each physics step into this many, to check that the policy does not rely on its
    size."""
    disturb: list[str] = Field([])
    """Turn on what otherwise happens only in training: any of the scene's events, such as `push` or
    `latency`; `noise`, for that of the sensors; or `all`."""
    best_of_two: bool = False
    """For a PD-VF policy: also report the better of both signs of its embedding, tried in each
    held-out environment."""


def evaluate(options: EvalOptions) -> Outcome:
    """Measure how well a policy does, with no exploration noise.

    For a folder of seeds, each figure is the mean over the seeds, with its standard
    deviation. The scene comes from the checkpoint, and any scene flag that you give
    replaces the saved value.
    """
    from handspring.evaluation.seeds import over_seeds, with_spreads
    from handspring.factories.gym import GymFactory

    shared, episodes, refine = options.shared, options.episodes, options.physics_refine
    seed, disturb = shared.run.seed, [name.lower() for name in options.disturb]

    def evaluate_one(name: str) -> dict[str, Any]:
        trained = open_policy(name, shared)
        if refine and isinstance(trained.factory, GymFactory):
            report_idle(["physics_refine"], "on a Gymnasium environment")
        report = trained.evaluate(episodes, seed, refine or 1, disturb)
        return report | (trained.best_of_two(episodes, seed) if options.best_of_two else {})

    report = over_seeds(options.checkpoint, shared.folders, evaluate_one)
    return Outcome(report, text=tabulate(with_spreads(report)), result=report)


class RecordOptions(OnCheckpoint):
    shares = EVALUATE | {"demo_noise"}
    output: Annotated[UserPath, Output(".npz")]
    """The `.npz` file to write."""
    episodes: int = Field(25, ge=1, le=100_000)
    """How many episodes to record."""


def record(options: RecordOptions) -> Outcome:
    """Save a policy's episodes as demonstrations, for another agent to imitate.

    The scene comes from the checkpoint, and any scene flag that you give replaces
    the saved value.
    """
    from handspring.demos.npz import demo_arrays, write_demo_npz
    from handspring.demos.recording import MOST_ENVS, play_episodes
    from handspring.envs.scene.scene import EvalSettings
    from handspring.storage.checkpoint import team_of

    shared, episodes = options.shared, options.episodes
    trained = open_policy(options.checkpoint, shared)
    team_of(trained.whole or {}, None, options.checkpoint)  # refuses several agents at once
    env = trained.make_env(min(episodes, MOST_ENVS), EvalSettings(measured=False))
    policy, seed, noise = trained.policy_for(env), shared.run.seed, shared.demos.demo_noise
    arrays = demo_arrays(play_episodes(env, policy.act, episodes, seed, noise, policy.reset))
    with writing(options.output, "-o") as draft:
        write_demo_npz([arrays], draft)
    steps, mean = len(arrays["rewards"]), float(arrays["rewards"].sum() / episodes)
    return Outcome({"episodes": episodes, "steps": steps, "return_mean": mean})


class InspectOptions(Reporting, OnCheckpoint):
    pass


def inspect(options: InspectOptions) -> Outcome:
    """Describe a checkpoint: its agent, its environment and how long it has trained."""
    from handspring.storage.checkpoint import environment_summary, weights_sha256
    from handspring.storage.folder import open_checkpoint

    tree = open_checkpoint(options.checkpoint)
    (environment, clips), agents = environment_summary(tree), tree.get("teams", {"": tree})
    networks = {team: own["agent"]["networks"] for team, own in agents.items()}
    summary = {
        "format_version": tree["format_version"],
        "agent": ", ".join(own["config"]["agent"]["AgentType"] for own in agents.values()),
        "environment": environment,
        "clips": clips,
        **{key: tree["progress"][key] for key in ("iteration", "samples", "wall_seconds")},
        "resumable": all("ranks" in own for own in agents.values()),
        "weights_sha256": weights_sha256(tree.get("agent") or {"networks": networks}),
    }
    return Outcome(summary | ({"agents": list(agents)} if "teams" in tree else {}))
