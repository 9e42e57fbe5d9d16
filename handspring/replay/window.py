"""The interactive window."""

import threading
import time

import mujoco

from handspring.replay.drawing import Overlay, aim_camera, caption, place_camera, pose
from handspring.replay.players import Player
from handspring.replay.video import has_display
from motion.errors import InputError

NO_DISPLAY = "There is no display for a window. Write a file with --video F.mp4 or --html F.html."


def show(player: Player, seconds: float | None) -> None:
    """Play in real time until the window is closed, or for `seconds`."""
    if not has_display():
        raise InputError(NO_DISPLAY)
    from mujoco import viewer as viewers

    model, data, overlay = player.model, mujoco.MjData(player.model), Overlay(player.model)
    threads, frame, played = set(threading.enumerate()), player.restart(), 0.0
    try:
        with viewers.launch_passive(model, data, show_left_ui=False, show_right_ui=False) as viewer:
            place_camera(viewer.cam)
            while viewer.is_running() and played < (seconds or float("inf")):
                due = time.monotonic() + player.dt
                with viewer.lock():
                    aim_camera(viewer.cam, model, frame)
                    pose(model, data, frame.qpos)
                    viewer.user_scn.ngeom = 0
                    overlay.add_to(viewer.user_scn, frame)
                viewer.set_texts((None, None, caption(frame), None))
                viewer.sync()
                frame, played = player.advance(), played + player.dt
                time.sleep(max(due - time.monotonic(), 0))
    finally:
        # The process crashes at exit if the viewer's thread is still running.
        for thread in set(threading.enumerate()) - threads:
            thread.join(5)
