"""`handspring simulate`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

from pydantic import Field

from handspring.base.errors import InputError
from handspring.base.outcome import Outcome
from handspring.commands.options import Output, Reporting, UserPath
from handspring.commands.policies import require_follower
from handspring.commands.set_options import SetOptions
from handspring.config.arguments import REPEATED
from handspring.config.direction import DirectionFlags
from handspring.config.effects import CLIP_KEYS, report_idle
from handspring.config.options import Motion, Seed
from handspring.solvers.communicator import usable_cores

if TYPE_CHECKING:
    from handspring.takes.request import Request

Format = Literal["glb", "fbx", "bvh", "txt", "npz", "html", "mp4", "gif"]
_POLICY_KEYS = frozenset({"scene", "scene_file"})


class SimulateOptions(DirectionFlags, SetOptions, Reporting):
    positional = "clip"
    shares = _POLICY_KEYS | CLIP_KEYS | {"fit", "robot_file", "char_ctrl_files", "root_motion"}
    clip: Motion
    """A motion file such as `dance.fbx`, or a name such as `mocap:run`. A folder, a glob, an
    archive or a dataset file is a batch of clips, and so are a file's animations with
    `--take all`."""
    output: Annotated[list[UserPath], Output(or_folder=True), REPEATED] = Field([])
    """A file to write: a web page (`.html`), a video (`.mp4` or `.gif`) or a motion (`.glb`,
    `.fbx`, `.bvh`, `.txt` or `.npz`). Repeat the flag to write several. For a batch, name a
    folder."""
    format: Annotated[list[Format], REPEATED] = Field([])
    """The kind of file that each clip of a batch gets in the folder, which is `glb` without this
    flag. Repeat the flag for several."""
    rig: str | None = None
    """Put the take on this file's skeleton and mesh, or with `none` on the simulated character's.
    Without this flag, motion capture gets its own back."""
    body: Literal["auto", "rig", "humanoid"] = "auto"
    """With `rig`, the body is built from the file's own skeleton and skin, whatever its shape. With
    `auto`, it is built for anything but a person, who is performed by the humanoid."""
    save_body: Annotated[UserPath | None, Output(".xml")] = None
    """Build the body from the rig, and write it to this MJCF file. You can edit that, and name it
    with `--character_files` to simulate or to train."""
    assist: Literal["auto", "none"] = "auto"
    """With `auto`, a force from outside helps wherever the clip is impossible without one. With
    `none` nothing helps, and a character that loses the clip collapses."""
    partner: Motion = Field(None, alias="with")
    """A second performer's clip, from the same scene. The two are simulated together and in
    contact. Its motion is written beside each of the first's, as in `take.partner.glb`."""
    with_take: str | None = None
    """Which of the animations in the partner's file to use."""
    with_skeleton: str | None = None
    """Which of the skeletons in the partner's file to use."""
    start: float = Field(0, ge=0)
    """Simulate only from this second on, and blend that into the clip's own frames."""
    end: float | None = Field(None, gt=0)
    """Simulate only up to this second, and blend that into the clip's own frames."""
    loop: bool | None = None
    """Keep one cycle of the motion, found between `--start` and `--end`, and simulate it so that it
    repeats with no seam. A clip that ends as it begins is such a cycle, unless this is `false`."""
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
    json_progress: bool = False
    """Print the progress on standard error as lines of JSON, for another program to show."""


def simulate(options: SimulateOptions, recorded: bool = False) -> Outcome:
    """Make a motion clip physical: a simulated character performs it, from first frame to last.

    It prints how closely the clip was followed, and when, how much and why it needed help. Many
    clips get one table. It exits with status 3 if a clip is lost, or if one of many is unreadable.
    """
    from handspring.base.progress import printing_json
    from handspring.motion.datasets.search import Search
    from handspring.takes.batch import simulate_batch
    from handspring.takes.listing import ALL_TAKES, list_entries, list_items
    from handspring.takes.request import make_take

    request, cores = _request(options, recorded), len(usable_cores())
    with Search() as search, printing_json() if options.json_progress else nullcontext():
        items = list_items(request.shared, search)
        if items is None and not options.format and request.shared.run.take != ALL_TAKES:
            take = make_take(request, cores)
            return replace(take.outcome, result=take)
        folder, formats = _folder(options), [*dict.fromkeys(options.format or ["glb"])]
        entries = list_entries(request.shared, items, search)
        batch = simulate_batch(request, entries, folder, formats, cores, search)
    return replace(batch.outcome, result=batch)


def _request(options: SimulateOptions, recorded: bool) -> "Request":
    from handspring.takes.duet import Partnering
    from handspring.takes.request import Request

    shared = options.shared.changed(motion_file=options.clip, rig=options.rig)
    span = [key for key in ("start", "end") if key in options.model_fields_set]
    directing = sorted(options.model_fields_set & DirectionFlags.model_fields.keys())
    policy, partnering = None, None
    if options.partner:
        alone = [key for key in ("loop", "save_body") if getattr(options, key)]
        report_idle(directing + alone, "with --with")
        partnering = Partnering(options.partner, options.with_take, options.with_skeleton)
    else:
        report_idle({"with_take", "with_skeleton"} & options.model_fields_set, "without --with")
    if options.no_search or options.policy or shared.typed & _POLICY_KEYS:
        policy = options.policy or "tracker"
        idle = span + [key for key in ("loop", "states", "save_body") if getattr(options, key)]
        idle += ["body"] * (options.body == "rig")
        idle += ["assist"] * ("assist" in options.model_fields_set and options.assist == "auto")
        idle += directing + ["with"] * bool(options.partner)
        idle += options.typed_set_keys()
        report_idle(idle, "on a preview by a policy")
        require_follower(policy, shared)
    if options.seconds and span and not options.loop:
        report_idle(["seconds"], "with --start or --end")
    return Request(
        shared,
        options.output,
        options.states,
        options.assist == "auto",
        options.loop,
        options.start,
        options.end,
        options.seconds,
        options.seed,
        policy,
        kept=recorded,
        direction=options.directed(),
        set=options.set_request(),
        partnering=partnering,
        body=options.body,
        save_body=options.save_body,
    )


def _folder(options: SimulateOptions) -> Path | None:
    """The one that a batch is written to."""
    single = [key for key in ("states", "save_body", "save_props") if getattr(options, key)]
    report_idle(single + ["with"] * bool(options.partner), "on a batch of clips")
    if not options.output:
        report_idle(["format"] * bool(options.format), "without -o")
        return None
    folder, *others = options.output
    if others or (folder.suffix.lower()[1:] in get_args(Format) and not folder.is_dir()):
        raise InputError(
            f"-o {folder}: a batch of clips is written to one folder. Name that, and give each "
            "kind of file as --format, as in -o takes --format glb --format html."
        )
    return folder
