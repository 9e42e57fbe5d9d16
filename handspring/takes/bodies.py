"""Choosing the body that performs a clip: the humanoid, a named character, or the rig's own."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from handspring.base.errors import InputError, log
from handspring.base.files import find_file
from handspring.base.outputs import writing
from handspring.config.effects import report_idle
from handspring.config.options import Options
from handspring.envs.entities.character import CharacterSpec
from handspring.factories.entities import load_main, named_clips
from handspring.motion import formats
from handspring.motion.characters.actuators import default_actuators
from handspring.motion.characters.character import Character
from handspring.motion.formats.animations import choose_skeleton
from handspring.motion.loading import one_capture
from handspring.optimiser.settings import Settings

Choice = Literal["auto", "rig", "humanoid"]
# The whole cost keeps its usual size, for which the solver's damping and prices are made.
_ON_OWN_BODY = {
    **{"local": 60.0, "world": 140.0, "sole": 70.0, "sole_height": 70.0},
    **{"speed": 2.0, "calm": 2.0, "slide": 20.0, "rest": 400.0},
}
OTHER_BODY_KEYS = frozenset({"character_files", "fit", "robot_file", "char_ctrl_files", "limb_map"})


def load_performer(shared: Options, body: Choice, save: Path | None = None) -> CharacterSpec:
    """With the clip that `shared` names. `save` is where to write a body that is built."""
    is_asked = body == "rig" or bool(save)
    if is_asked:
        report_idle(shared.typed & OTHER_BODY_KEYS, "on a body that is built from the rig")
        report_idle(["save_body"] * (body == "humanoid"), "with --body humanoid")
        flag = "--body rig" if body == "rig" else "--save_body"
        path: Path | None = one_capture(shared.run.motion_file, shared.folders, flag)
    else:
        is_open = body == "auto" and not shared.given & {*OTHER_BODY_KEYS, "bone_map"}
        path = capture_file(shared) if is_open else None
    if not path:
        return load_main(shared, {})[0]
    from handspring.motion.bodies.building import build_body  # these bring SciPy
    from handspring.motion.bodies.creature import Creature
    from handspring.motion.bodies.people import find_person

    options = shared.import_options
    motion = choose_skeleton(formats.read_motion(path, options.take), options.skeleton)
    if not is_asked and (motion.points_only or find_person(motion, options)):
        return load_main(shared, {})[0]
    character, mjcf = build_body(creature := Creature.of(motion, options))
    log.info(
        f"Built a body from the rig: {len(character.bodies)} of its {len(motion.names)} bones, "
        f"about {creature.span:.2g} m long and {character.model.body_mass.sum():.3g} kg."
    )
    clips = named_clips(shared, character)
    if save:
        with writing(save, "--save_body", (".xml",)) as draft:
            draft.write_text(mjcf, encoding="utf-8")
    return CharacterSpec(character, default_actuators(character), clips)


def settings_for(character: Character, seed: int) -> Settings:
    """A rig's own body can reach the file's very joints, so it is held closer to them."""
    settings = Settings(seed=seed)
    weights, prices, pace = settings.weights, settings.prices, math.sqrt(character.scale)
    if character.is_from_rig:
        weights = replace(weights, **_ON_OWN_BODY)
    # The optimiser scales lengths by itself. Time goes with their square root.
    weights = replace(
        weights,
        speed=weights.speed * pace,
        slide=weights.slide * pace,
        resting_speed=weights.resting_speed / pace,
        tremor=weights.tremor / character.scale,
        press=weights.press * character.scale,
    )
    prices, lost = (
        replace(prices, drift=prices.drift / min(pace, 1)),
        settings.lost * character.scale,
    )
    closed = settings.closed * character.scale
    return replace(settings, weights=weights, prices=prices, lost=lost, closed=closed)


def capture_file(shared: Options) -> Path | None:
    """The clip's file, if that holds a skeleton."""
    path, name = None, shared.run.motion_file
    with suppress(InputError):  # it may be a name such as builtin:walk
        path = find_file(name, shared.folders) if isinstance(name, str) else None
    return path if path and formats.is_capture(path) else None
