"""`handspring simulate`."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from handspring.base.errors import InputError
from handspring.base.outcome import Outcome
from handspring.commands.options import Output, Reporting, UserPath
from handspring.config.arguments import REPEATED
from handspring.config.options import Motion, Seed
from handspring.solvers.communicator import usable_cores

_MOST_THREADS = 8


class SimulateOptions(Reporting):
    positional = "clip"
    shares = frozenset({"take", "fit", "scene_file"})
    clip: Motion
    """A motion file such as `dance.fbx`, or a name such as `mocap:run`."""
    output: Annotated[list[UserPath], Output(), REPEATED] = Field([])
    """A file to write: a web page (`.html`), a video (`.mp4` or `.gif`) or a motion (`.glb`,
    `.bvh`, `.txt` or `.npz`). Repeat the flag to write several."""
    rig: str | None = None
    """Put a `.glb` or `.bvh` on this file's skeleton, or with `none` on the simulated character's.
    Without this flag, motion capture gets its own skeleton back."""
    policy: str = "tracker"
    """The controller that follows the clip: a shipped one, a run folder or a checkpoint file."""
    refine_minutes: float = Field(0, ge=0, le=24 * 60)
    """First train the controller on this clip for this many minutes."""
    no_search: bool = False
    """Simulate the clip only once, which is faster and worse."""
    seconds: float | None = Field(None, gt=0, le=3600)
    """How long to simulate. A looping clip repeats. Without this flag, the whole clip plays
    once."""
    seed: Seed = 0
    """Another seed gives another take."""


def simulate(options: SimulateOptions, recorded: bool = False) -> Outcome:
    """Make a motion clip physical: a simulated character performs it, from first frame to last.

    It prints how closely the clip was followed, and where and why it could not be.
    """
    from handspring.evaluation.trained import open_trained
    from handspring.factories.scene import SceneFactory
    from handspring.replay.outputs import check_outputs
    from handspring.replay.rigs import find_rig
    from handspring.takes.search import POLICY_ALONE, SearchSettings
    from handspring.takes.take import make_take

    clip, policy, seed = options.clip, options.policy, options.seed
    check_outputs(options.output)
    shared = options.shared.changed(motion_file=clip, rig=options.rig)
    trained = open_trained(policy, shared)
    factory = trained.factory
    if not (isinstance(factory, SceneFactory) and factory.tracks_clip()):
        raise InputError(
            f"--policy {policy}: this policy does not follow a clip in time. Name one that was "
            "trained in the tracker scene or the imitate scene."
        )
    if len(factory.clips) != 1:
        raise InputError(
            f"{clip}: holds {len(factory.clips)} clips, but simulate takes one. To try a policy on "
            f"them all, run handspring eval {policy} --motion_file {clip}"
        )
    rig = find_rig(shared, factory.character, options.output, True, or_own=True, later=recorded)
    trained = replace(trained, factory=factory.unsynced())
    if options.refine_minutes:
        from handspring.takes.refine import refined  # only this needs TensorFlow

        trained = refined(trained, options.refine_minutes, seed)
    settings = POLICY_ALONE if options.no_search else SearchSettings()
    threads = 1 if options.no_search else min(len(usable_cores()), _MOST_THREADS)
    take = make_take(trained, settings, seed, options.seconds, threads)
    take.rig = rig
    for path in options.output:
        take.write(path)
    return replace(take.outcome, result=take)
