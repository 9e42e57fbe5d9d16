"""One press of the button, as steps that are each too short to notice.

The file is as it was until the last step, but for the frame and the pose while they are read.
"""

import json
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple, TypeVar

import bpy
import numpy as np
from bpy.types import Object, Scene

from . import actions, baking, gltf, meshes
from .process import Process, Refusal
from .rig import Rig, rigid
from .settings import EARTH_GRAVITY, add_marker, markers_of

_FEWEST_FRAMES, _MOST_BONE_FRAMES = 4, 2_000_000
_CHECKED_FRAMES, _TOLERANCE_METRES = 4, 0.001
T = TypeVar("T")


class Status(NamedTuple):
    stage: str
    share: float = 0.0
    is_waiting: bool = False
    """If so the job holds nothing of Blender's, and the user is free to change the file."""


class Job:
    def __init__(self, armature: Object, scene: Scene) -> None:
        """Refuses at once what it can tell will not work."""
        self._ids, self._name = (armature.session_uid, scene.session_uid), armature.name
        self._fps = scene.render.fps / scene.render.fps_base
        self._metres = scene.unit_settings.scale_length
        if not armature.data.bones:
            raise Refusal(f"{armature.name} has no bones.")
        if problem := _hindrance(armature):
            raise Refusal(problem)
        self._frames, self._chosen = frames_of(armature, scene)
        self._rig = Rig(armature, scene)
        if len(self._chosen) < _FEWEST_FRAMES:
            raise Refusal(f"Animate the armature, and choose at least {_FEWEST_FRAMES} frames.")
        if len(self._frames) * len(self._rig.keyed) > _MOST_BONE_FRAMES:
            raise Refusal(
                f"Frames times bones passes the limit of {_MOST_BONE_FRAMES:,}. Split the action."
            )
        self.warnings: list[str] = []

    def steps(self) -> Generator[Status, None, None]:
        """To cancel the job, close this."""
        with closing(Process()) as process:
            arguments = yield from self._write(process)
            process.start(arguments)
            while process.is_running():
                yield Status(process.stage, process.share, is_waiting=True)
            try:
                report = process.report()
            except Refusal as error:
                raise Refusal(self._in_own_words(str(error))) from None
            while problem := _hindrance(self._find()[0]):
                yield Status(problem, 1.0, is_waiting=True)
            reading = gltf.read_poses(
                process.folder / "take.glb", len(self._rig.simulated), self._metres
            )
            new = yield from _shown("Reading the take", reading)
        yield from self._finish(new, report)

    def _find(self) -> tuple[Object, Scene]:
        """An undo replaces Blender's objects, and they may have been renamed."""
        kinds = zip((bpy.data.objects, bpy.data.scenes), self._ids, strict=True)
        armature, scene = (next((e for e in all if e.session_uid == id), None) for all, id in kinds)
        if not (armature and scene and scene in armature.users_scene):
            raise Refusal(f"{self._name} was deleted while it was being simulated.")
        return armature, scene

    def _write(self, process: Process) -> Generator[Status, None, list[str]]:
        """Writes the command's files, and returns its arguments."""
        (armature, scene), folder = self._find(), process.folder
        settings, direction = armature.handspring, self._direction(armature, scene)
        with _borrowed(armature, scene):
            actions.play(armature, actions.original(armature))
            yield from _shown("Reading the animation", self._sample(armature, scene))
            scene.frame_set(self._chosen[0])
            members, props = settings.set_objects(scene), gltf.File(self._metres)
            for member in members:
                if not (solids := meshes.read_solid(member)):
                    raise Refusal(f"{member.name} has no faces. Take it out of the set.")
                for solid in solids:
                    props.add_mesh(solid)
                yield Status("Reading the set")
            clip = yield from _shown("Reading the mesh", self._clip(armature, scene, members))
        clip.write(folder / "clip.glb")

        arguments = [
            "simulate",
            "clip.glb",
            "-o",
            "take.glb",
            "--up_axis",
            "y",
            "--first_frame",
            "keep",
        ]
        if self._chosen != self._frames:
            start, end = (repr(self._seconds(self._chosen[index])) for index in (0, -1))
            arguments += ["--start", start, "--end", end]
        if members:
            props.write(folder / "set.glb")
            arguments += ["--props", "set.glb"]
        if direction:
            (folder / "direction.json").write_text(json.dumps(direction | {"Axes": "file"}))
            arguments += ["--direction", "direction.json"]
        arguments += ["--body", settings.body] * (settings.body != "auto")
        return arguments + ["--assist", "none"] * (not settings.assist)

    def _seconds(self, frame: int) -> float:
        return (frame - self._frames[0]) / self._fps

    def _direction(self, armature: Object, scene: Scene) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for marker in markers_of(scene, armature, "HIT", "LIMP", "RECOVER"):
            cue, entry = marker.handspring, {"Time": self._seconds(marker.frame)}
            if marker.frame not in self._chosen[:-1]:
                self.warnings.append(f"{marker.name} at {marker.frame} is outside the frames.")
                continue
            if (cue.bone or cue.kind == "HIT") and cue.bone not in armature.data.bones:
                raise Refusal(f"Choose a bone for {marker.name} at frame {marker.frame}.")
            bones = [self._rig.nearest(cue.bone)] if cue.bone else []
            if cue.kind == "HIT":
                hit = {"Body": bones[0], "Impulse": gltf.y_up(cue.impulse).tolist()}
                found.setdefault("Hits", []).append(entry | hit)
            else:
                limp = {"Seconds": cue.seconds, "Bodies": bones, "Amount": int(cue.kind == "LIMP")}
                found.setdefault("Limp", []).append(entry | limp)
        for key, usual in {"Strength": 1, "Mass": 1, "Gravity": EARTH_GRAVITY}.items():
            if (value := round(getattr(armature.handspring, key.lower()), 4)) != usual:
                found[key] = value
        return found

    def _sample(self, armature: Object, scene: Scene) -> Generator[float, None, None]:
        """Notes where the armature and its bones are in the world, whatever moves them."""
        self._places = np.empty((len(self._frames), 4, 4))
        self._old = np.empty((len(self._frames), len(self._rig.keyed), 4, 4))
        for index, frame in enumerate(self._frames):
            self._places[index], self._old[index] = _evaluate(
                armature, scene, frame, self._rig.keyed
            )
            yield index / len(self._frames)
        if not (np.abs(np.linalg.det(self._places)) > 1e-30).all():
            raise Refusal(f"{self._name} is scaled to nothing in some frames. Give it a size.")

    def _clip(
        self, armature: Object, scene: Scene, members: list[Object]
    ) -> Generator[None, None, gltf.File]:
        rig, clip = self._rig, gltf.File(self._metres)
        old = self._old[:, [rig.keyed.index(name) for name in rig.simulated]]
        armature.data.pose_position = "REST"
        place, rest = _evaluate(armature, scene, self._chosen[0], rig.simulated)
        # A character may be sized by the scale of its root bone, which its rest pose then lacks.
        sizes = np.linalg.norm(old[0, :, :3, 1], axis=1) / np.linalg.norm(rest[:, :3, 1], axis=1)
        size, origin = np.median(sizes), place[:3, 3]
        rest[:, :3, 3] = origin + size * (rest[:, :3, 3] - origin)
        poses = np.empty_like(old)
        for bone in range(old.shape[1]):
            poses[:, bone] = rigid(old[:, bone])
            yield
        yield from clip.add_rig(rig, rigid(rest), poses, self._fps)
        for item in list(scene.objects):
            if meshes.is_skin(item, armature) and item not in members and item.visible_get():
                skin = yield from meshes.read_skin(item, armature, rig)
                if len(skin.faces):
                    clip.add_mesh(skin._replace(points=origin + size * (skin.points - origin)))
        return clip

    def _finish(self, new: np.ndarray, report: dict[str, Any]) -> Iterator[Status]:
        (armature, scene), rig, first = self._find(), self._rig, self._frames[0]
        if not rig.fits(armature):
            raise Refusal(f"The bones of {self._name} were changed meanwhile. Simulate it again.")
        # Less gravity makes a jump last longer, so a take may have more frames than its action.
        frames = np.minimum(np.arange(len(new)), len(self._frames) - 1)
        wanted = yield from _shown("Keying", baking.wanted_poses(rig, self._old[frames], new))
        inside = np.linalg.inv(self._places[frames])[:, None] @ wanted
        channels = yield from _shown("Keying", baking.bake(armature, rig, inside))

        for marker in markers_of(scene, armature, "ASSIST"):
            scene.timeline_markers.remove(marker)
        assisted: list[int] = []
        for assist in report["assists"]:
            start, end = (first + round(assist[key] * self._fps) for key in ("start", "end"))
            cue = add_marker(scene, armature, "ASSIST", f"Assist: {assist['kind']}", start)
            cue.last_frame, cue.note = end, assist["cause"]
            assisted += range(start, end + 1)
        actions.add_take(armature, channels, first, assisted)
        self._check(armature, scene, new)
        self.warnings += map(
            self._in_own_words, filter(None, [report.get("failure"), *report["warnings"]])
        )
        if report.get("props") and not armature.handspring.set_objects(scene):
            names = ", ".join(prop["name"] for prop in report["props"])
            self.warnings.append(f"With no set given, one was guessed from the motion: {names}.")
        armature.handspring.summary = " ".join(_summary(report) + self.warnings)

    def _check(self, armature: Object, scene: Scene, new: np.ndarray) -> None:
        """Plays a few frames, as a rig can hold things that override its keys."""
        errors = np.zeros(new.shape[1])
        with _borrowed(armature, scene):
            for index in np.linspace(0, len(new) - 1, _CHECKED_FRAMES).astype(int).tolist():
                _, posed = _evaluate(armature, scene, self._frames[0] + index, self._rig.simulated)
                apart = np.linalg.norm((posed - new[index])[:, :3, 3], axis=1)
                errors = np.maximum(errors, self._metres * apart)
        if errors.max() > _TOLERANCE_METRES:
            self.warnings.append(
                f"{self._rig.simulated[errors.argmax()]} is up to {100 * errors.max():.1f} cm from "
                "where it was simulated. If it is connected to its parent, disconnect it."
            )

    def _in_own_words(self, message: str) -> str:
        return message.replace("clip.glb", self._name).replace("set.glb", "the set")


def _summary(report: dict[str, Any]) -> list[str]:
    """Nothing for a take that was lost, of which the command has its own account."""
    if not report["followed"]:
        return [] if report.get("failure") else ["It left the action, as it was directed to."]
    helped = f"with help for {report['assisted_seconds']:.2f} s"
    how = helped if report["assists"] else "by its own strength"
    apart = f"{100 * report['world_error_m']:.1f} cm from the action on average"
    return [f"It moved {how}, and was {apart}."]


def frames_of(armature: Object, scene: Scene) -> tuple[range, range]:
    """The frames that the take will have, and those of them that are simulated."""
    action, settings = actions.original(armature), armature.handspring
    first, last = map(round, action.frame_range) if action else (scene.frame_start, scene.frame_end)
    if first == last:  # the action is one pose, and something else moves the rig
        first, last = scene.frame_start, scene.frame_end
    start, end = (settings.frame_start, settings.frame_end) if settings.use_range else (first, last)
    return range(min(first, start), max(last, end) + 1), range(start, end + 1)


def _hindrance(armature: Object) -> str | None:
    """Why the armature cannot be given an action now."""
    if armature.library:
        return f"{armature.name} is linked from another file. Make a library override of it."
    if armature.mode == "EDIT":
        return "Leave Edit Mode"
    if armature.animation_data and armature.animation_data.use_tweak_mode:
        return "Stop tweaking the NLA strip"
    if bpy.app.is_job_running("RENDER"):
        return "Let the render finish"
    windows = bpy.context.window_manager.windows
    if any(
        each.bl_idname.startswith("TRANSFORM_OT") for w in windows for each in w.modal_operators
    ):
        return "Finish the move"
    return None


def _evaluate(
    armature: Object, scene: Scene, frame: int, names: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The matrices in the world of the armature, and of the bones that are named."""
    scene.frame_set(frame)
    posed = armature.evaluated_get(bpy.context.evaluated_depsgraph_get())
    place, bones = np.array(posed.matrix_world), posed.pose.bones
    columns = np.empty((len(bones), 4, 4), np.float32)
    bones.foreach_get("matrix", columns.ravel())
    numbers = {name: number for number, name in enumerate(bones.keys())}
    return place, place @ columns[[numbers[name] for name in names]].swapaxes(1, 2)


@contextmanager
def _borrowed(armature: Object, scene: Scene) -> Iterator[None]:
    """Puts back the frame, the action and the pose position."""
    frame, subframe = scene.frame_current, scene.frame_subframe
    action, position = actions.active(armature), armature.data.pose_position
    try:
        armature.data.pose_position = "POSE"
        yield
    finally:
        armature.data.pose_position = position
        actions.play(armature, action)
        scene.frame_set(frame, subframe=subframe)


def _shown(stage: str, work: Generator[Any, None, T]) -> Generator[Status, None, T]:
    """Names the steps of `work`, which may yield the share that is done."""
    try:
        while True:
            yield Status(stage, next(work) or 0.0)
    except StopIteration as end:
        return end.value
