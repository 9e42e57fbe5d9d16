"""Video files, rendered with no display."""

import contextlib
import importlib
import itertools
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import mujoco
import numpy as np

from handspring.base.errors import InputError
from handspring.base.progress import progress
from handspring.replay.display.drawing import Follower, Overlay, caption
from handspring.replay.frames import Frame, Source, Timeline

SUFFIXES = (".mp4", ".gif")
WIDTH, HEIGHT = 640, 480
NO_OPENGL = (
    "A video needs OpenGL, which could not start. On Debian or Ubuntu: sudo apt install libegl1 "
    "libgl1-mesa-dri. Or write a web page (.html), which needs none."
)
# H.264 needs an even width and height.
_H264 = "-vf scale=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -pix_fmt yuv420p -crf 25"
_GIF_FILTER = "fps=15,scale=480:-1,split[a][b];[a]palettegen=64[p];[b][p]paletteuse=dither=none"


def has_display() -> bool:
    if sys.platform != "linux":
        return True
    if not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        return False
    import glfw

    # The variable may outlive its server, as after an SSH session.
    with warnings.catch_warnings(action="ignore"):
        answered = bool(glfw.init())
        glfw.terminate()
    return answered


def open_gl() -> Any:
    """A current OpenGL context, from the first backend that works."""
    native = {"linux": ["egl"], "darwin": ["cgl"]}.get(sys.platform, [])
    backends = native + ["glfw"] * has_display()
    chosen = os.environ.get("MUJOCO_GL", "").lower()
    for backend in [chosen] if chosen else backends:
        # What a missing driver raises depends on the backend and on how much of it is missing.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            context = importlib.import_module(f"mujoco.{backend}").GLContext(WIDTH, HEIGHT)
            context.make_current()
            return context
    raise InputError(NO_OPENGL)


class Camera:
    """Draws the frames of one source in turn, with no window. Close it after the last."""

    def __init__(self, source: Source, captioned: bool = True) -> None:
        self._source, self._captioned = source, captioned
        self._context, model = open_gl(), source.model
        model.vis.quality.shadowsize, model.vis.quality.offsamples = 2048, 2
        self._renderer = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._renderer)
        # Each shape may also be in the ghost, and have links at both of its ends.
        self._data, self._scene = (
            mujoco.MjData(model),
            mujoco.MjvScene(model, 500 + 6 * model.ngeom),
        )
        self._view, self._overlay = mujoco.MjvCamera(), Overlay(source)
        self._follower, self._timeline = Follower(self._view, source), Timeline(source.dt)

    def picture(self, frame: Frame) -> np.ndarray:
        """An image of shape [height, width, 3]."""
        self._context.make_current()  # another camera may have drawn since
        source, scene, renderer = self._source, self._scene, self._renderer
        viewport, everything = mujoco.MjrRect(0, 0, WIDTH, HEIGHT), mujoco.mjtCatBit.mjCAT_ALL
        self._timeline.add(frame)
        self._follower.show(self._data, frame, source.dt)
        mujoco.mjv_updateScene(
            source.model, self._data, mujoco.MjvOption(), None, self._view, everything, scene
        )
        self._overlay.add_to(scene, frame)
        mujoco.mjr_render(viewport, scene, renderer)
        if self._captioned and (text := caption(source, frame, self._timeline)):
            corner = mujoco.mjtGridPos.mjGRID_TOPLEFT
            mujoco.mjr_overlay(mujoco.mjtFont.mjFONT_NORMAL, corner, viewport, text, "", renderer)
        image = np.empty((HEIGHT, WIDTH, 3), dtype=np.uint8)
        mujoco.mjr_readPixels(image, None, viewport, renderer)
        return image[::-1]

    def close(self) -> None:
        self._context.make_current()
        self._renderer.free()
        self._context.free()


def render(source: Source, frames: Iterable[Frame], captioned: bool = True) -> Iterator[np.ndarray]:
    """An image of each frame."""
    with contextlib.closing(Camera(source, captioned)) as camera:
        yield from map(camera.picture, progress(frames, "Drawing the video"))


def write_video(images: Iterable[np.ndarray], fps: float, path: Path) -> None:
    """Runs ffmpeg directly, because imageio-ffmpeg's own writer ignores a failed write."""
    first = next(rest := iter(images))
    height, width = first.shape[:2]
    source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i -".split()
    encoding = ["-vf", _GIF_FILTER] if path.suffix == ".gif" else _H264.split()
    program = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error", "-xerror"]
    command = [*program, *source, *encoding, str(path.resolve())]
    with tempfile.TemporaryFile() as errors:
        with (
            contextlib.suppress(BrokenPipeError),  # ffmpeg has ended, and its status tells why
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=errors) as ffmpeg,
        ):
            assert ffmpeg.stdin
            for image in itertools.chain([first], rest):
                ffmpeg.stdin.write(image.tobytes())
        errors.seek(0)
        said = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        if ffmpeg.returncode or said:
            raise OSError(f"ffmpeg: {said or f'ended with status {ffmpeg.returncode}'}")
