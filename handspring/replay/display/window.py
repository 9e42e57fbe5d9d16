"""The interactive window."""

import queue
import sys
import threading
import time
import warnings
from typing import Any

import mujoco
import numpy as np

from handspring.base.errors import InputError
from handspring.replay.display.controls import Controls, Key
from handspring.replay.display.drawing import Follower, Overlay, caption
from handspring.replay.display.video import has_display
from handspring.replay.players import Player

_INSTEAD = "Write a file with --video F.mp4 or --html F.html."
NO_DISPLAY = "There is no display for a window: DISPLAY is unset, or does not answer."
NO_WINDOW_OPENGL = (
    "The display has no OpenGL for a window. On Debian or Ubuntu: sudo apt install libgl1 "
    "libgl1-mesa-dri. Or use --html, which needs none."
)


def show(player: Player, seconds: float | None) -> None:
    """Play in real time until the window is closed, or for `seconds`."""
    _check_window_can_open()
    from mujoco import viewer as viewers

    model, data, overlay = player.model, mujoco.MjData(player.model), Overlay(player)
    controls, threads, shown = Controls(player), set(threading.enumerate()), 0.0
    pressed: queue.SimpleQueue[int] = queue.SimpleQueue()  # keys arrive on the viewer's thread
    try:
        with viewers.launch_passive(
            model, data, key_callback=pressed.put, show_left_ui=False, show_right_ui=False
        ) as viewer:
            with viewer.lock():
                follower = Follower(viewer.cam, player)
            controls.bind("reset the view", {Key.HOME: follower.reset_view})
            while viewer.is_running() and shown < (seconds or float("inf")):
                due = time.monotonic() + player.dt
                controls.view_angle = np.radians(viewer.cam.azimuth)
                with viewer.lock():
                    while not pressed.empty():
                        controls.press(pressed.get())
                    frame = controls.frame()
                    follower.show(data, frame, 0 if controls.paused else player.dt)
                    viewer.user_scn.ngeom = 0
                    overlay.add_to(viewer.user_scn, frame)
                viewer.set_texts(_texts(player, controls))
                viewer.sync()
                controls.tick()
                shown += player.dt
                time.sleep(max(due - time.monotonic(), 0))
    finally:
        # The process crashes at exit if the viewer's thread is still running.
        for thread in set(threading.enumerate()) - threads:
            thread.join(5)


def _texts(player: Player, controls: Controls) -> list[tuple[Any, Any, str, str]]:
    font, corners = mujoco.mjtFont.mjFONT_NORMAL, mujoco.mjtGridPos
    status = caption(player, controls.frame(), controls.timeline)
    keys, effects = "\n".join(controls.help), "\n".join(controls.help.values())
    texts = [
        (font, corners.mjGRID_BOTTOMLEFT, keys, effects),
        (font, corners.mjGRID_TOPLEFT, status, ""),
        (font, corners.mjGRID_TOP, "Paused" * controls.paused, ""),
    ]
    return [text for text in texts if text[2]]


def _check_window_can_open() -> None:
    """The viewer itself would end the process, or hang."""
    if not has_display():
        raise InputError(f"{NO_DISPLAY} {_INSTEAD}")
    if sys.platform == "darwin":
        from mujoco import viewer

        if getattr(viewer, "_MJPYTHON", True) is None:
            raise InputError(f"On macOS, open the window with mjpython -m handspring. {_INSTEAD}")
        return
    import glfw

    with warnings.catch_warnings(action="ignore"):
        glfw.init()
        glfw.window_hint(glfw.VISIBLE, False)
        opened = bool(glfw.create_window(1, 1, "", None, None))
        glfw.terminate()
    if not opened:
        raise InputError(NO_WINDOW_OPENGL)
