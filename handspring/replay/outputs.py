"""The files that frames can become, in `simulate`, `replay`, `steer` and `motion view`."""

import html
import tempfile
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from handspring.base.errors import InputError, log
from handspring.base.outputs import reserve, writing
from handspring.motion.clips.clip import Clip
from handspring.replay import exports
from handspring.replay.display import page, video
from handspring.replay.frames import Frame, Source, first_episode

if TYPE_CHECKING:
    from handspring.motion.retarget.posed import Rigged


class Recording:
    """A motion that has been played or simulated. In a notebook, it shows itself as a 3D view.

    Attributes:
        qpos: [frames, nq] the character's MuJoCo poses, `dt` seconds apart.
        rig: The file whose skeleton a motion is written on, if not the character's own.
        root_motion: Whether a .glb or .fbx has its travel on the root bone, and not the hips.
        partner: The motion of a second performer, who is in these frames too.
    """

    partner: "Recording | None" = None

    def __init__(self, source: Source, frames: list[Frame], rig: "Rigged | None" = None) -> None:
        self.source, self.frames, self.rig, self.dt = source, frames, rig, source.dt
        self.root_motion = False
        self.qpos = np.array([frame.qpos[: source.character.model.nq] for frame in frames])
        self.guard: Callable[[], AbstractContextManager[object]] = nullcontext
        """Protects the inputs while a file is written, where no command is doing so."""

    @property
    def clip(self) -> Clip:
        """The motion as a clip. That of a replay stops where its first episode does."""
        return exports.first_clip(self.source, self.frames)

    def write(self, path: str | Path, flag: str = "-o") -> None:
        """Write a page (.html), a video (.mp4, .gif) or a motion (.glb, .fbx, .bvh, .txt, .npz)."""
        with self.guard(), writing(path, flag, _KINDS) as draft:
            _KINDS[draft.suffix].write(self, draft)

    def _repr_html_(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            _write_page(self, path := Path(folder, "page.html"))
            document = html.escape(path.read_text(encoding="utf-8"))
        style = "width: 100%; height: 480px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{document}"></iframe>'


def _write_page(recording: Recording, path: Path) -> None:
    skins = [_skin(each) for each in (recording, recording.partner) if each]
    page.write_page(recording.source, recording.frames, path, skins)


def _skin(recording: Recording) -> dict[str, Any] | None:
    source, frames, rig = recording.source, recording.frames, recording.rig
    if rig is None or len(frames) < 2:
        return None
    from handspring.replay.display.skin import skin_of  # brings SciPy, which is slow to import

    clip = Clip(source.title, source.dt * np.arange(len(frames)), recording.qpos, loop=False)
    clip = recording.clip if len(first_episode(frames)) == len(frames) else clip
    with_ghost = frames[0].reference is not None
    try:
        return skin_of(rig, source.character, clip, exports.followed(clip, frames), with_ghost)
    except InputError as error:
        log.warning(f"{error} The page shows the simulated body, and not the mesh.")
        return None


def _write_video(recording: Recording, path: Path) -> None:
    video.write_video(video.render(recording.source, recording.frames), 1 / recording.dt, path)


def _write_motion(recording: Recording, path: Path) -> None:
    exports.write_motion(
        recording.source, recording.frames, path, recording.rig, recording.root_motion
    )


def _check_motion(suffix: str) -> None:
    if suffix == ".fbx":
        from handspring.motion.formats.fbx.writer import require_blender

        require_blender()


class Kind(NamedTuple):
    suffixes: tuple[str, ...]
    write: Callable[[Recording, Path], None]
    check: Callable[[str], object] = lambda suffix: None
    """Refuses if this machine cannot write a file with that ending."""


OUTPUTS = {
    "html": Kind(page.SUFFIXES, _write_page),
    "video": Kind(video.SUFFIXES, _write_video, lambda suffix: video.open_gl().free()),
    "export": Kind(exports.SUFFIXES, _write_motion, _check_motion),
}
"""By the flag that asks a replay for each."""
_KINDS = {suffix: kind for kind in OUTPUTS.values() for suffix in kind.suffixes}


def check_outputs(paths: Collection[Path]) -> None:
    """Refuses, before any work is done, what `Recording.write` would refuse after it."""
    for suffix in {reserve(path, "-o", _KINDS).suffix.lower() for path in paths}:
        _KINDS[suffix].check(suffix)
