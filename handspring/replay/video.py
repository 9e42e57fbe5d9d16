"""Video files, rendered with no display."""

import contextlib
import importlib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import mujoco
import numpy as np

from handspring.motion.errors import InputError
from handspring.replay.drawing import Overlay, caption, follow, pose, set_up_view
from handspring.replay.players import Frame, Player

SUFFIXES = (".mp4", ".gif")
WIDTH, HEIGHT = 640, 480
NO_OPENGL = (
    "--video needs OpenGL, which could not start. On Debian or Ubuntu: sudo apt install libegl1 "
    "libgl1-mesa-dri. Or use --html, which needs none."
)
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


def render(player: Player, frames: Iterable[Frame]) -> Iterator[np.ndarray]:
    context, model = open_gl(), player.model
    model.vis.quality.shadowsize, model.vis.quality.offsamples = 2048, 2
    renderer = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, renderer)
    data, scene, overlay = mujoco.MjData(model), mujoco.MjvScene(model, 2000), Overlay(model)
    camera, viewport = mujoco.MjvCamera(), mujoco.MjrRect(0, 0, WIDTH, HEIGHT)
    set_up_view(camera, player)
    try:
        for frame in frames:
            follow(camera, model, frame)
            pose(model, data, frame.qpos)
            mujoco.mjv_updateScene(
                model, data, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene
            )
            overlay.add_to(scene, frame)
            mujoco.mjr_render(viewport, scene, renderer)
            if text := caption(frame):
                corner = mujoco.mjtGridPos.mjGRID_TOPLEFT
                mujoco.mjr_overlay(
                    mujoco.mjtFont.mjFONT_NORMAL, corner, viewport, text, "", renderer
                )
            image = np.empty((HEIGHT, WIDTH, 3), dtype=np.uint8)
            mujoco.mjr_readPixels(image, None, viewport, renderer)
            yield image[::-1]
    finally:
        renderer.free()
        context.free()


def write_video(images: Iterable[np.ndarray], fps: float, path: Path) -> None:
    gif = {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "quality": None,
        "output_params": ["-vf", _GIF_FILTER],
    }
    settings = gif | {"macro_block_size": 1} if path.suffix == ".gif" else {"macro_block_size": 2}
    with contextlib.ExitStack() as cleanup:
        writer = None
        for image in images:
            if writer is None:
                writer = imageio_ffmpeg.write_frames(
                    path.resolve(),
                    image.shape[1::-1],
                    fps=fps,
                    ffmpeg_log_level="error",
                    **settings,
                )
                cleanup.callback(writer.close)
                writer.send(None)
            writer.send(np.ascontiguousarray(image))
