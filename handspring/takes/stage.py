"""The set of a take: where it comes from, what is said of it, and the files that it goes into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, get_args

import mujoco
import numpy as np

from handspring.base.errors import InputError, log
from handspring.base.files import find_file
from handspring.base.outputs import replacing, writing
from handspring.config.options import Options
from handspring.motion import formats, rotations
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.gltf.document import Document
from handspring.motion.retarget.posed import Rigged
from handspring.motion.sets.finding import find_set
from handspring.motion.sets.ground import set_geoms
from handspring.motion.sets.props import Prop
from handspring.motion.sets.reading import Shape, read_shapes
from handspring.motion.sets.space import Y_UP, Space
from handspring.motion.sets.writing import Track, add_set, write_set
from handspring.replay.exports import followed
from handspring.replay.frames import Frame
from handspring.takes import spaces
from handspring.takes.bodies import capture_file
from handspring.takes.original import Original
from handspring.takes.own_set import place_props, warn_of_clashes, with_flags
from handspring.takes.performance import Performance

FOUND, NONE = "auto", "none"
SUFFIXES = (".glb", ".obj")
_FPS, _BEYOND_A_CYCLE = 60.0, 1.5
_NEAR, _SMALLEST = 1.5, 0.05  # m: from the root to a set that is meant for it, and that set's span


@dataclass(frozen=True)
class SetRequest:
    """The flags of `handspring simulate` that are about the set."""

    source: str = FOUND
    axes: spaces.Axes | None = None
    masses: Mapping[str, float] = field(default_factory=dict)
    holders: Mapping[str, str] = field(default_factory=dict)
    output: Path | None = None

    def read(self, shared: Options) -> tuple[Path, list[Shape]] | None:
        """The user's file and its objects, if one is named."""
        if self.source in (FOUND, NONE):
            return None
        shapes = read_shapes(path := find_file(self.source, shared.folders))
        return path, with_flags(shapes, path, self.masses, self.holders)


@dataclass(frozen=True)
class Stage:
    props: Sequence[Prop] = ()
    files: spaces.Spaces | None = None
    """None where the set cannot be put in the axes of the clip's file, as for a robot's capture."""
    is_in_clip: bool = False
    """Whether the props are the clip's own file's, which its .glb keeps anyway."""

    @classmethod
    def of(
        cls,
        request: SetRequest,
        shared: Options,
        character: Character,
        clip: Clip,
        captured: tuple[Original, Clip] | None,
        seconds: float | None = None,
    ) -> Self:
        """For `clip`, of which a loop is played for `seconds`.

        Args:
            captured: The capture that it was imported from, and the same part of that.
        """
        length = max(seconds or 0, clip.duration + _BEYOND_A_CYCLE) if clip.loop else clip.duration
        length = min(length, seconds or length)
        times = np.linspace(0, length, max(round(length * _FPS), 2) + 1)
        poses = replace(clip, carry_position=True).poses(character, times)
        own = request.read(shared)
        props = find_set(character, poses, times[1]) if request.source == FOUND else []
        if not (own or props):
            return cls((), spaces.of_clip_file(False))  # an empty set is the same in any axes
        files, clip_file = None, capture_file(shared)
        if captured:
            files = spaces.of_capture(*captured, clip)
        elif not clip_file:
            suffix = Path(clip.name).suffix.lower()
            files = spaces.of_clip_file(suffix in ("", *formats.DEEPMIMIC.suffixes))
        if request.output:
            _space(files, request.axes, request.output)  # so that it is refused before the work
        if not own:
            return cls(props, files)
        path, shapes = own
        space = _space(files, request.axes, path)
        _check_place(shapes, path, space, files, poses)
        props = place_props(shapes, path, space, character, poses)
        warn_of_clashes(props, character, poses, times)
        return cls(props, files, bool(clip_file and path.samefile(clip_file)))

    def figures(self, performance: Performance) -> dict[str, Any]:
        """Its props, and how deep the characters ever are in them."""
        rows = [
            {
                "name": prop.name,
                "pieces": len(prop.pieces),
                "mass_kg": prop.mass,
                "held_by": prop.holder,
            }
            for prop in self.props
        ]
        return {"props": rows, "inside_props_m": _deepest(performance) if rows else None}

    def write(self, performance: Performance, path: Path, axes: spaces.Axes | None = None) -> None:
        """The file that `--props` reads back, with the same `axes`."""
        with writing(path, "--save_props", SUFFIXES) as draft:
            space = _space(self.files, axes, path)
            write_set(self.props, self._tracks(performance), space, draft)

    def add_to(
        self,
        glb: Path,
        performance: Performance,
        rig: Rigged | None,
        clip: Clip,
        frames: list[Frame],
    ) -> None:
        """Puts the props into the .glb in which `clip`, of these `frames`, is on `rig`."""
        space, lead = Y_UP, 0.0
        if rig and self.files and getattr(rig, "is_reference", False):
            space, lead = self.files.gltf, self.files.lead * (not clip.loop)
        elif rig:
            posed = rig.posed(clip, followed(clip, frames))
            space = spaces.of_posed(posed, clip, performance.character)
            lead = posed.lead * posed.motion.frame_time
        document, tracks = Document.parse(glb.read_bytes(), str(glb)), self._tracks(performance)
        later = {name: own._replace(times=own.times + lead) for name, own in tracks.items()}
        add_set(document, self.props, later, space, self.is_in_clip)
        with replacing(glb) as draft:
            draft.write_bytes(document.glb())

    def _tracks(self, performance: Performance) -> dict[str, Track]:
        model, frames = performance.model, len(performance.qpos)
        ids = {prop.name: model.body(prop.body).id for prop in self.props if prop.body}
        data, bodies = mujoco.MjData(model), list(ids.values())
        places, turns = np.empty((len(ids), frames, 3)), np.empty((len(ids), frames, 3, 3))
        for frame, qpos in enumerate(performance.scene_poses if ids else []):
            data.qpos[: len(qpos)] = qpos
            mujoco.mj_kinematics(model, data)
            places[:, frame], turns[:, frame] = (
                data.xpos[bodies],
                data.xmat[bodies].reshape(-1, 3, 3),
            )
        times = performance.dt * np.arange(frames)
        return {name: Track(times, *own) for name, *own in zip(ids, places, turns, strict=True)}


def _space(files: spaces.Spaces | None, axes: spaces.Axes | None, path: Path) -> Space:
    """glTF is in metres with Y up by its own rules. Any other file is in the clip's axes."""
    axes = axes or ("gltf" if path.suffix.lower() in (".glb", ".gltf") else "clip")
    if not files and axes != "mujoco":
        raise InputError(
            f"{path}: this character's motion is reshaped from the capture, so the capture's axes "
            "do not fit it. Use the take's own, with --props_axes mujoco."
        )
    return getattr(files or spaces.of_clip_file(False), axes)


def _check_place(
    shapes: list[Shape], path: Path, space: Space, files: spaces.Spaces | None, poses: np.ndarray
) -> None:
    """Warns of a set that cannot be meant for this motion as it is read."""

    def fits(space: Space) -> bool:
        for shape in shapes:
            points = space.to_take(shape.triangles.reshape(-1, 3))
            low, high = points.min(axis=0), points.max(axis=0)
            gaps = rotations.length(poses[:, :3] - np.clip(poses[:, :3], low, high))
            if gaps.min() < _NEAR and high[2] > 0 and (high - low).max() > _SMALLEST:
                return True
        return False

    if not shapes:
        log.warning(f"{path}: holds no meshes but skinned ones, so the floor is left bare.")
    elif not fits(space):
        others = [name for name in get_args(spaces.Axes) if files and fits(getattr(files, name))]
        fix = f"Try --props_axes {others[0]}" if others else "Check its units and its axes"
        log.warning(f"{path}: nothing in it is within the character's reach. {fix}.")


def _deepest(performance: Performance) -> float:
    """Over every physics step."""
    assert performance.proof
    model = mujoco.MjModel.from_xml_string(performance.proof.mjcf)
    data, is_prop, deepest = mujoco.MjData(model), set_geoms(model), 0.0
    is_character = ~is_prop & (model.geom_bodyid > 0)
    for state in performance.proof.states:
        data.qpos = state[1 : 1 + model.nq]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        geoms = data.contact.geom
        touches = is_prop[geoms].any(axis=1) & is_character[geoms].any(axis=1)
        deepest = max(deepest, -data.contact.dist[touches].min(initial=0))
    return float(deepest)
