"""Two performers in one world: bringing the second into the first's, and the take of both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import mujoco
import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import user_path
from handspring.config.options import Options
from handspring.envs.entities.character import CharacterSpec
from handspring.factories.entities import named_clips
from handspring.motion import rotations
from handspring.motion.characters.actuators import default_actuators
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip, place
from handspring.optimiser.meeting import MEETING, between_characters
from handspring.optimiser.physics.layout import Layout
from handspring.replay import exports
from handspring.takes.bodies import OTHER_BODY_KEYS, Choice, capture_file, load_performer
from handspring.takes.optimised import frame_rate
from handspring.takes.original import Original, aligned, turn_between
from handspring.takes.performance import Performance
from handspring.takes.take import Take

PARTNER = "partner"
_GRADES = "followed", "close", "unaided"
_SIZES = 0.5, 2.0  # of the partner beside the first performer
_NEAREST = 0.1  # m between the two roots, as a rule
_RATE = 60


class Performer(NamedTuple):
    shared: Options
    """The flags, with this one's file as the clip."""
    spec: CharacterSpec
    clip: Clip
    """In the first performer's world."""
    filed: Clip
    """The same as its file has it, with nothing cleaned."""
    original: Original | None


@dataclass(frozen=True)
class Partnering:
    """The flags of `handspring simulate` that name the partner."""

    clip: str | Clip
    take: str | None = None
    skeleton: str | None = None

    def load(
        self, shared: Options, body: Choice, seconds: float | None
    ) -> tuple[Performer, Performer]:
        """Both performers, for as long as both last or for `seconds`.

        Hands meet only if the arms have the right lengths, so two captures get fitted humanoids,
        and the partner's has its true size beside the first's.
        """
        named = {"take": self.take, "skeleton": self.skeleton}
        named = {key: name for key, name in named.items() if name}
        # Another rig is for the first performer alone.
        rig = shared.replay.rig if shared.replay.rig == "none" else None
        other = shared.changed(motion_file=self.clip, rig=rig, **named)
        paths = capture_file(shared), capture_file(other)
        fits = all(paths) and body != "rig" and not shared.given & OTHER_BODY_KEYS - {"fit"}
        fits &= shared.run.fit or "fit" not in shared.given
        first = _Loaded.of(shared, _fitted(shared) if fits else load_performer(shared, body))
        spec = _fitted(other, first.original) if fits else load_performer(other, body)
        second = _Loaded.of(other, spec)
        if first.original and second.original:
            second = second.beside(first)

        clips = first.clip, second.clip
        lengths = [clip.duration for clip in clips if not clip.loop] + (
            [seconds] if seconds else []
        )
        times = np.linspace(0, seconds := min(lengths, default=clips[0].duration))
        roots = [each.clip.poses(each.spec.character, times)[:, :3] for each in (first, second)]
        if np.median(rotations.length(roots[0] - roots[1])) < _NEAREST:
            raise InputError(
                f"--with {second.clip.name}: is in the same place as {first.clip.name}. Export "
                "the two from one scene, or name the other skeleton with --with_skeleton."
            )
        return first.lasting(seconds, first), second.lasting(seconds, first)


class _Loaded(NamedTuple):
    shared: Options
    spec: CharacterSpec
    clip: Clip
    original: Original | None

    @classmethod
    def of(cls, shared: Options, spec: CharacterSpec) -> Self:
        path, (clip,) = capture_file(shared), spec.clips
        if path and not (original := Original.read(path, spec.character, shared.import_options)):
            raise InputError(
                f"{path}: --with cannot tell where this performer is in its file. Import both "
                "clips for this character, place them apart, and name those."
            )
        return cls(shared, spec, clip, original if path else None)

    def beside(self, first: Self) -> Self:
        """Moved out of its own import's world, through its file's, and into that of `first`."""
        assert self.original and first.original
        (turn, before, after), (onward, there, here) = self._import(), first._import()
        before *= _scale_ratio(first.original, self.original)
        origin = here + rotations.turn((before - there)[None], np.array([onward]))[0]
        qpos = self.clip.qpos.copy()
        qpos[:, :3] -= after
        moved = place(qpos, origin, np.full(len(qpos), onward - turn))
        return self._replace(clip=replace(self.clip, qpos=moved))

    def lasting(self, seconds: float, first: Self) -> Performer:
        character, clip = self.spec.character, self.clip
        if clip.loop or seconds < clip.duration:
            times = np.linspace(0, seconds, max(round(seconds * _RATE), 1) + 1)
            poses = replace(clip, carry_position=True).poses(character, times)
            clip = replace(clip, times=times, qpos=poses, loop=False)
        filed = clip = replace(clip, source_fps=first.clip.source_fps or frame_rate(first.clip))
        if self.original:
            own = self.original.clip.poses_within(character, clip.times)
            filed = replace(clip, qpos=aligned(character, own, clip.qpos))
        return Performer(self.shared, self.spec, clip, filed, self.original)

    def _import(self) -> tuple[float, np.ndarray, np.ndarray]:
        """How far the import turned it, and a place on the floor before and after that."""
        assert self.original
        own = self.original.clip.poses_within(self.spec.character, self.clip.times)
        before, after = (qpos[:, :3].mean(axis=0) * [1, 1, 0] for qpos in (own, self.clip.qpos))
        return turn_between(own, self.clip.qpos), before, after


def _fitted(shared: Options, first: Original | None = None) -> CharacterSpec:
    from handspring.motion.retarget.fit import fit_humanoid  # brings SciPy

    path, options = capture_file(shared), shared.import_options
    assert path
    character, _ = fit_humanoid(shared.run.character_files, path, options)
    if first and (own := Original.read(path, character, options)):
        size = round(_scale_ratio(first, own), 2)
        character, _ = fit_humanoid(shared.run.character_files, path, options, size)
    return CharacterSpec(character, default_actuators(character), named_clips(shared, character))


def _scale_ratio(first: Original, second: Original) -> float:
    """How much the second's world must be enlarged to match the first's.

    Two files are in the same units, unless that would make one performer a giant.
    """
    rigs = first.rig(), second.rig()
    ratio = rigs[0].scale / rigs[1].scale
    if not _SIZES[0] < ratio < _SIZES[1]:
        metres = [getattr(rig, "metres", rig.scale) for rig in rigs]
        ratio *= metres[1] / metres[0]
    return float(ratio)


class Duet(Take):
    """A take of two performers. Its own poses are the first's, and `partner` is the other's take.

    A page or a video shows both. A motion file holds the first, and the partner's is written
    beside it, with `.partner` before its ending.
    """

    partner: Take

    def join(self, partner: Take, simulated: Performance, filed: Sequence[Clip]) -> None:
        """`simulated` is this one's performance before any blend, and `filed` are both files'."""
        self.partner, first = partner, self.character.model.nq
        for index, other in enumerate(partner.frames[: len(self.frames)]):
            own = self.frames[index]
            own.qpos[first:][: len(other.qpos)] = other.qpos
            own.markers.extend(other.markers)
            self.frames[index] = replace(own, reference=np.r_[own.reference, other.reference])
        mine, theirs = self.outcome, partner.outcome
        together: dict[str, Any] = {
            "inside_partner_m": _deepest(simulated),
            "hand_error_m": _hand_error(simulated, filed),
        }
        both = {key: mine.figures[key] and theirs.figures[key] for key in _GRADES}
        told = "\n".join(f"{key:<16} {size:.5g}" for key, size in together.items() if size)
        failures = [mine.failure, theirs.failure and f"The partner: {theirs.failure}"]
        self.outcome = replace(
            mine,
            figures={**mine.figures, **both, **together, "partner": theirs.report()},
            failure=" ".join(filter(None, failures)) or None,
            warnings=[*mine.warnings, *(f"The partner: {said}" for said in theirs.warnings)],
            text=f"{mine.text}\n\nThe partner: {theirs.text}\n\n{told}".rstrip(),
        )

    def write(self, path: str | Path, flag: str = "-o") -> None:
        super().write(path, flag)
        for other in partner_files([user_path(path)]):
            self.partner.guard, self.partner.root_motion = self.guard, self.root_motion
            self.partner.write(other, flag)


def partner_files(outputs: Sequence[Path]) -> list[Path]:
    """Those that are written beside any of `outputs` that hold a motion."""
    motions = (path for path in outputs if path.suffix.lower() in exports.SUFFIXES)
    return [path.with_suffix(f".{PARTNER}{path.suffix}") for path in motions]


def _deepest(performance: Performance) -> float:
    """How far the two are ever inside each other, over every physics step."""
    assert performance.proof
    model = mujoco.MjModel.from_xml_string(performance.proof.mjcf)
    data, layout, deepest = mujoco.MjData(model), Layout(model), 0.0
    for data.qpos in performance.proof.states[:, 1 : 1 + model.nq]:
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        deepest = -data.contact.dist[between_characters(layout, data)].min(initial=-deepest)
    return float(deepest)


def _hand_error(performance: Performance, filed: Sequence[Clip]) -> float | None:
    """The most by which two hands that meet in the files are further apart in the take."""
    assert performance.partner
    times, hands = performance.dt * np.arange(len(performance.qpos)), []
    for each, clip in zip((performance, performance.partner), filed, strict=True):
        character = each.character
        both = each.qpos, clip.poses(character, times)
        places = np.array([forward_kinematics(character, qpos).joint_pos for qpos in both])
        rest = forward_kinematics(character, character.model.qpos0[None]).joint_pos[0, :, 2]
        heights = rest[ends := character.end_indices]
        hands.append([places[:, :, end] for end in ends[heights > heights.min() + MEETING]])
    apart = np.array([rotations.length(one - other) for one, other in product(*hands)])
    taken, wanted = apart.reshape(-1, 2, len(times)).swapaxes(0, 1)
    errors = (taken - wanted)[wanted < MEETING]
    return max(float(errors.max()), 0.0) if len(errors) else None
