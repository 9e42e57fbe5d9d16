"""`handspring simulate`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from handspring.base.errors import InputError
from handspring.base.outcome import Outcome
from handspring.commands.options import Output, Reporting, UserPath
from handspring.config.arguments import REPEATED
from handspring.config.effects import CLIP_KEYS, report_idle
from handspring.config.options import Motion, Options, Seed
from handspring.solvers.communicator import usable_cores

if TYPE_CHECKING:
    from handspring.motion.clips.clip import Clip
    from handspring.takes.take import Take

_POLICY_KEYS = frozenset({"scene", "scene_file"})


class SimulateOptions(Reporting):
    positional = "clip"
    shares = _POLICY_KEYS | CLIP_KEYS | {"fit", "robot_file"}
    clip: Motion
    """A motion file such as `dance.fbx`, or a name such as `mocap:run`."""
    output: Annotated[list[UserPath], Output(), REPEATED] = Field([])
    """A file to write: a web page (`.html`), a video (`.mp4` or `.gif`) or a motion (`.glb`,
    `.bvh`, `.txt` or `.npz`). Repeat the flag to write several."""
    rig: str | None = None
    """Put a `.glb` or `.bvh` on this file's skeleton, or with `none` on the simulated character's.
    Without this flag, motion capture gets its own skeleton back."""
    assist: Literal["auto", "none"] = "auto"
    """With `auto`, a force from outside helps wherever the clip is impossible without one. With
    `none` nothing helps, and a character that loses the clip collapses."""
    loop: bool = False
    """Keep one cycle of the motion, and simulate it so that it repeats with no seam."""
    seconds: float | None = Field(None, gt=0, le=3600)
    """How long to simulate. A looping clip repeats. Without this flag, the whole clip plays
    once."""
    states: Annotated[UserPath | None, Output(".npz")] = None
    """Write the model and its state at every physics step to this `.npz`, with which anyone can
    replay the take in plain MuJoCo."""
    seed: Seed = 0
    """Another seed gives a slightly different take."""
    no_search: bool = False
    """Make a quick preview: a trained policy performs the clip once, and nothing is optimised."""
    policy: str | None = None
    """Preview with this policy and not the shipped `tracker`: a shipped one, a run folder or a
    checkpoint file."""


def simulate(options: SimulateOptions, recorded: bool = False) -> Outcome:
    """Make a motion clip physical: a simulated character performs it, from first frame to last.

    It prints how closely the clip was followed, and how much help that took.
    """
    from handspring.replay.outputs import check_outputs

    check_outputs(options.output)
    shared = options.shared.changed(motion_file=options.clip, rig=options.rig)
    by_policy = options.no_search or options.policy or shared.typed & _POLICY_KEYS
    take = (_previewed if by_policy else _optimised)(options, shared, recorded)
    for path in options.output:
        take.write(path)
    if options.states:
        take.write_states(options.states)
    return replace(take.outcome, result=take)


def _optimised(options: SimulateOptions, shared: Options, recorded: bool) -> "Take":
    from handspring.envs.entities.physics import MAIN, Entities
    from handspring.factories.entities import load_main
    from handspring.replay.rigs import find_rig
    from handspring.takes.optimised import perform
    from handspring.takes.optimiser.settings import Settings
    from handspring.takes.take import Take

    main, _ = load_main(shared, {})
    clip = _only(main.clips, options)
    if options.loop and not clip.loop:
        from handspring.motion.clips import editing

        cycle = editing.trim(clip, main.character, *editing.find_loop(clip, main.character))
        clip = editing.close_loop(cycle, main.character)
    in_step = not options.loop
    rig = find_rig(shared, main.character, options.output, in_step, or_own=True, later=recorded)
    how = (
        options.seconds,
        options.assist == "auto",
        len(usable_cores()),
        Settings(seed=options.seed),
    )
    take = Take(perform(Entities({MAIN: main}), clip, *how))
    take.rig = rig
    return take


def _previewed(options: SimulateOptions, shared: Options, recorded: bool) -> "Take":
    from handspring.evaluation.trained import open_trained
    from handspring.replay.rigs import find_rig
    from handspring.takes.preview import preview, tracking_factory
    from handspring.takes.take import Take

    idle = [key for key in ("loop", "states") if getattr(options, key)]
    idle += ["assist"] * ("assist" in options.model_fields_set and options.assist == "auto")
    report_idle(idle, "on a preview by a policy")
    trained = open_trained(options.policy or "tracker", shared)
    factory = tracking_factory(trained)
    _only(factory.clips, options)
    rig = find_rig(shared, factory.character, options.output, True, or_own=True, later=recorded)
    listed = factory.spec.edits.get("Events", {}) if "scene_file" in shared.typed else {}
    take = Take(preview(trained, options.seconds, options.seed, list(listed)))
    take.rig = rig
    return take


def _only(clips: Sequence["Clip"], options: SimulateOptions) -> "Clip":
    if len(clips) != 1:
        raise InputError(f"{options.clip}: holds {len(clips)} clips, but simulate takes one.")
    return clips[0]
