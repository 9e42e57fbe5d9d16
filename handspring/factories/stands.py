"""Gives a robot's clips their lead-ins and lead-outs, once, for every command that plays them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from handspring.base import cache
from handspring.base.errors import InputError, log
from handspring.base.progress import progress
from handspring.config.effects import report_idle
from handspring.config.options import Options
from handspring.envs.entities.character import CharacterSpec
from handspring.envs.entities.physics import MAIN
from handspring.envs.tasks.configs import RobotConfig
from handspring.factories.entities import Stored, holds_clips
from handspring.motion.characters.actuators import Actuators
from handspring.motion.characters.character import Character, character_key
from handspring.motion.clips.cached import CachedClips
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.deepmimic import MAX_SECONDS
from handspring.motion.retarget.robots.limbs import find_limbs
from handspring.motion.stands.leads import repeated, with_leads
from handspring.motion.stands.stance import Stance
from handspring.storage.stored_clips import restore_clips

_VERSION = 3
"""Raise this when the leads come out differently."""
_LOOP_SECONDS = 5.0
MOST_OPTIMISED = 8
"""The most clips whose leads `--leads auto` optimises, as each takes several seconds."""
_KEYS = frozenset({"leads", "repeat"})


def stand_to_stand(
    clip: Clip, character: Character, actuators: Actuators, keys: RobotConfig | None = None
) -> Clip:
    """The motion on which a run with only this clip would train.

    A clip that has its leads already comes back as it is, and so does a gait for a `gait_phase`.
    """
    return _with_leads([clip], character, actuators, keys or RobotConfig(repeat=None))[0]


def scene_clips(
    main: CharacterSpec, keys: RobotConfig, options: Options, stored: Stored
) -> Sequence[Clip]:
    """`main`'s clips with their leads. Those that a checkpoint has seen stay as it had them."""
    typed, was = options.typed & _KEYS, stored.get("scene", {})
    if "repeat" in typed and not any(_repeats(c, main.actuators, keys) for c in main.clips):
        where = "unless --motion_file names a loop that is played from a stand"
        report_idle({"repeat"} if keys.repeat != was.get("repeat") else (), where)
    changed = {key for key in typed if key not in was or was[key] != getattr(keys, key)}
    if stored and not changed and (known := _as_stored(main, stored)):
        return known
    if stored and changed and all(clip.made_from for clip in main.clips):
        report_idle(changed, "without --motion_file")
    return _with_leads(main.clips, main.character, main.actuators, keys)


def _as_stored(main: CharacterSpec, stored: Stored) -> Sequence[Clip] | None:
    own = stored["characters"][MAIN]
    stand = {name: keys.get("default") for name, keys in own["actuators"]["joints"].items()}
    if not holds_clips(own, main.character) or any(
        stand.get(name) != keys["default"] for name, keys in main.actuators.joints.items()
    ):
        return None
    try:
        known = restore_clips(own["clips"], main.character)
        return known if _origins(known) == _origins(main.clips) else None
    except InputError:  # they are no longer to be had, so the user has named others
        return None


def _origins(clips: Sequence[Clip]) -> list[tuple[str, float]]:
    if isinstance(clips, CachedClips):
        return [(own.get("made_from") or own["sha256"], own["weight"]) for own in clips.records]
    return [(clip.made_from or clip.digest(), clip.weight) for clip in clips]


def _repeats(clip: Clip, actuators: Actuators, keys: RobotConfig) -> bool:
    return clip.loop and actuators.clock == "motion" and keys.leads != "none"


def _with_leads(
    clips: Sequence[Clip], character: Character, actuators: Actuators, keys: RobotConfig
) -> Sequence[Clip]:
    if keys.leads == "none":
        return clips
    if not (limbs := find_limbs(character)):
        log.warning(
            "The clips get no lead-in or lead-out, as the model has neither two legs nor four. "
            "Make each one start and end in the robot's default pose, and add --leads none."
        )
        return clips
    stance = Stance(character, limbs, actuators.values("default"))
    robot = CharacterSpec(character, actuators)
    optimises = keys.leads == "optimised" or (keys.leads == "auto" and len(clips) <= MOST_OPTIMISED)

    def led(clip: Clip) -> Clip:
        if clip.made_from or (clip.loop and not _repeats(clip, actuators, keys)):
            return clip
        once = repeated(clip, character, _cycles(clip, keys)) if clip.loop else clip
        planned = replace(with_leads(once, stance), made_from=clip.digest())
        return _optimised(planned, robot) if optimises else planned

    if not isinstance(clips, CachedClips):
        return [led(clip) for clip in progress(clips, "Planning leads", unit="clip", leave=False)]
    settings = stance.pose.tolist(), actuators.clock, optimises and _physics_key(robot), keys.repeat
    key = cache.key_of(_VERSION, character_key(character), clips.sha256, *settings)
    known = cache.recall("leads", key)
    if not (known and (library := CachedClips(known, clips.source)).is_present()):
        stream = progress(clips, f"Planning leads for {clips.source}", unit="clip")
        library = CachedClips.write(map(led, stream), clips.source)
        cache.remember("leads", key, library.sha256)
    return library


def _optimised(clip: Clip, robot: CharacterSpec) -> Clip:
    """A lead for which no way is found stays as it was planned."""
    key = cache.key_of(_VERSION, _physics_key(robot), clip.digest(), clip.lead_in, clip.lead_out)
    if (kept := cache.recall_arrays("leads", key)) is None:
        from handspring.optimiser.leads import optimise_lead  # few runs need so much code

        failed: list[str] = []
        for end, seconds in (("start", clip.lead_in), ("end", clip.lead_out)):
            better = optimise_lead(robot, clip, end == "start") if seconds else clip
            clip, failed = better or clip, failed + [end] * (better is None)
        kept = {"qpos": clip.qpos, "failed": np.array(failed, dtype=str)}
        cache.remember_arrays("leads", key, kept)
    for end in kept["failed"]:
        log.warning(
            f"{Path(clip.name).name}: no way was found for the robot to get between a stand and "
            f"the clip's {end}, so it may fall there. To cut the clip where it is calmer, use "
            f"handspring motion import --{end}."
        )
    return replace(clip, qpos=kept["qpos"])


def _physics_key(robot: CharacterSpec) -> str:
    character = robot.character
    own = character.physics, character.floor_contacts, robot.actuators.joints
    return cache.key_of(character_key(character), *own)


def _cycles(clip: Clip, keys: RobotConfig) -> int:
    cycles = keys.repeat or math.ceil(_LOOP_SECONDS / clip.duration - 1e-6)
    if cycles > 1 and cycles * clip.duration > MAX_SECONDS:
        raise InputError(
            f"--repeat {cycles}: {Path(clip.name).name} would last over the limit of "
            f"{MAX_SECONDS:g} s. Ask for {max(int(MAX_SECONDS / clip.duration), 1)} or fewer."
        )
    return cycles
