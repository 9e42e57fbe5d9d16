"""From what the user asks of one clip to its take."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError
from handspring.config.direction import Direction
from handspring.config.options import Options
from handspring.envs.entities.physics import MAIN, Entities
from handspring.motion.characters.character import Character
from handspring.motion.clips import editing
from handspring.motion.clips.clip import Clip
from handspring.replay.outputs import check_outputs
from handspring.replay.rigs import find_rig
from handspring.takes.bodies import Choice, capture_file, load_performer, settings_for
from handspring.takes.direction.script import Script
from handspring.takes.duet import PARTNER, Duet, Partnering, partner_files
from handspring.takes.optimised import perform
from handspring.takes.original import Original
from handspring.takes.parts import Excerpt
from handspring.takes.stage import FOUND, NONE, SetRequest, Stage
from handspring.takes.take import Take


@dataclass(frozen=True)
class Request:
    """The flags of `handspring simulate`, for one clip."""

    shared: Options
    """Its `motion_file` is the clip."""
    outputs: Sequence[Path] = ()
    states: Path | None = None
    helped: bool = True
    loop: bool | None = None
    start: float = 0.0
    end: float | None = None
    seconds: float | None = None
    seed: int = 0
    policy: str | None = None
    """The policy that previews the clip, if it is not to be optimised."""
    kept: bool = False
    """Whether a program gets the take, and so may write other files."""
    body: Choice = "auto"
    save_body: Path | None = None
    direction: Direction | None = None
    set: SetRequest = field(default_factory=SetRequest)
    partnering: Partnering | None = None


def make_take(request: Request, cores: int) -> Take:
    """Simulates the clip, and writes the files that were asked for."""
    check_outputs(request.outputs)
    if request.policy:
        take = _previewed(request, request.policy)
    elif request.partnering:
        take = _together(request, request.partnering, cores)
    else:
        take = _optimised(request, cores)
    take.root_motion = request.shared.replay.root_motion
    for path in request.outputs:
        take.write(path)
    if request.states:
        take.write_states(request.states)
    if request.set.output:
        take.write_props(request.set.output, request.set.axes)
    return take


def _optimised(request: Request, cores: int) -> Take:
    main = load_performer(request.shared, request.body, request.save_body)
    character, (clip,) = main.character, main.clips
    filed, original = _as_filed(request.shared, clip, character)
    request, excerpt, offset = _played_once(request), None, 0.0
    if cycle := _cycle(request, clip, character, original):
        offset, filed = cycle[0], filed and editing.trim(filed, character, *cycle)
        if original:  # a capture is imported again, so that its feet are planted across the seam
            clip = original.import_cycle(*cycle)
        else:
            clip = editing.close_loop(editing.trim(clip, character, *cycle), character)
    else:
        clip = replace(clip, loop=clip.loop and request.loop is not False)
        if request.start or request.end is not None:
            excerpt = Excerpt.of(clip, character, request.start, request.end)
    script = _script(request, clip, character, original, excerpt, offset)
    if excerpt:
        clip, filed = excerpt.cut(clip, character), filed and excerpt.cut(filed, character)
    captured = (original, filed) if original and filed else None
    stage = Stage.of(request.set, request.shared, character, clip, captured, request.seconds)
    del original, captured  # a long capture takes much memory

    repeats = clip.loop and request.seconds is not None
    rig = find_rig(
        request.shared,
        character,
        request.outputs,
        in_step=not repeats,
        or_own=True,
        later=request.kept,
        start=offset,
        part=excerpt.part if excerpt else None,
    )
    how = request.seconds, request.helped, cores, settings_for(character, request.seed)
    performance = perform(
        Entities({MAIN: main}, set=stage.props),
        clip,
        *how,
        excerpt.fps if excerpt else None,
        script,
    )
    if rig and performance.directed and (times := performance.directed.times) is not None:
        rig = rig.paced(performance.dt * np.arange(len(times)), times)
    if name := request.shared.run.take:
        performance = performance.titled(f"{name} in {performance.title}")
    take = Take(performance, filed, excerpt, stage)
    take.rig = rig
    return take


def _together(request: Request, partnering: Partnering, cores: int) -> Duet:
    check_outputs(partner_files(request.outputs))
    cast = partnering.load(request.shared, request.body, request.seconds)
    excerpts, rigs, specs, filed = [], [], [], []
    for shared, spec, clip, own, _ in cast:
        excerpts.append(excerpt := Excerpt.of(clip, spec.character, request.start, request.end))
        how = True, True, request.kept, 0.0, excerpt.part if excerpt else None
        rigs.append(find_rig(shared, spec.character, request.outputs, *how))
        if excerpt:
            clip, own = (excerpt.cut(each, spec.character) for each in (clip, own))
        specs.append(replace(spec, clips=[clip]))
        filed.append(own)

    # What seems to hold one performer up may be the other, so no set is looked for.
    props = replace(request.set, source=NONE) if request.set.source == FOUND else request.set
    (shared, *_, original), main, (clip,) = cast[0], specs[0].character, specs[0].clips
    whole = original and (excerpts[0].cut(original.clip, main) if excerpts[0] else original.clip)
    stage = Stage.of(props, shared, main, clip, (original, whole) if original and whole else None)
    performance = perform(
        Entities(dict(zip((MAIN, PARTNER), specs, strict=True)), set=stage.props),
        clip,
        helped=request.helped,
        cores=cores,
        settings=settings_for(main, request.seed),
        fps=excerpts[0] and excerpts[0].fps,
        filed=filed,
    )
    assert performance.partner
    take = Duet(performance, filed[0], excerpts[0], stage)
    take.join(Take(performance.partner, filed[1], excerpts[1]), performance, filed)
    take.rig, take.partner.rig = rigs
    return take


def _played_once(request: Request) -> Request:
    """A cycle in which something happens cannot end as it began."""
    if not request.direction or request.direction.is_steady or request.seconds:
        return request
    if request.loop:
        raise InputError(
            "--loop: a cycle cannot be closed over a hit, limpness or any other change. Add "
            "--seconds to repeat the cycle, or leave --loop out."
        )
    return replace(request, loop=False)


def _script(
    request: Request,
    clip: Clip,
    character: Character,
    original: Original | None,
    excerpt: Excerpt | None,
    offset: float,
) -> Script | None:
    """`offset` is the second of the file at which `clip` starts."""
    if not request.direction:
        return None
    if original and offset:
        original = replace(original, clip=editing.trim(original.clip, character, offset, None))
    span = excerpt.part[:2] if excerpt else (0.0, request.seconds or clip.duration)
    return Script.of(request.direction, character, clip, original, span, bool(excerpt))


def _previewed(request: Request, policy: str) -> Take:
    from handspring.evaluation.trained import open_trained
    from handspring.takes.preview import preview, tracking_factory

    shared = request.shared
    trained = open_trained(policy, shared)
    factory = tracking_factory(trained)
    rig = find_rig(shared, factory.character, request.outputs, True, True, request.kept)
    listed = factory.spec.edits.get("Events", {}) if "scene_file" in shared.typed else {}
    filed, _ = _as_filed(shared, factory.clips[0], factory.character)
    take = Take(preview(trained, request.seconds, request.seed, list(listed)), filed)
    take.rig = rig
    return take


def _as_filed(
    shared: Options, clip: Clip, character: Character
) -> tuple[Clip | None, Original | None]:
    """The clip as the user's file has it, and that file if it is a capture."""
    if not (path := capture_file(shared)):
        return clip, None
    original = Original.read(path, character, shared.import_options)
    return original.clip if original else None, original


def _cycle(
    request: Request, clip: Clip, character: Character, original: Original | None
) -> tuple[float, float] | None:
    """The seconds of the clip that are to be made a loop."""
    is_whole = not request.start and request.end is None
    if request.loop is False or (clip.loop and is_whole):
        return None
    if original and original.is_cycle and is_whole and (request.loop or not request.seconds):
        return 0.0, clip.duration
    if not request.loop:
        return None
    window = editing.trim(clip, character, request.start, request.end)
    start, end = editing.find_loop(window, character)
    start, seconds = request.start + start, end - start
    if fps := clip.source_fps:  # the cycle goes back on the file's own frames
        seconds = max(round(seconds * fps), 1) / fps
        start = min(round(start * fps) / fps, max(clip.duration - seconds, 0))
    return start, start + seconds
