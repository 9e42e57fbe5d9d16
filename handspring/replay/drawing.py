"""What the window and the video both draw."""

import mujoco
import numpy as np

from handspring.motion.character import Character
from handspring.replay.players import Frame, Player

_GHOST_COLOR = (0.35, 0.8, 0.45, 0.3)
# Slightly smaller, so that it hides inside a character that matches it, and does not tint it.
_GHOST_SCALE = 0.97


def extent(character: Character) -> tuple[float, float]:
    """The character's height at rest, and its greatest span along any axis, to frame it by."""
    model, data = character.model, mujoco.MjData(character.model)
    mujoco.mj_kinematics(model, data)
    axes = data.geom_xmat.reshape(-1, 3, 3)
    centres = data.geom_xpos + np.einsum("gij,gj->gi", axes, model.geom_aabb[:, :3])
    reach = np.einsum("gij,gj->gi", np.abs(axes), model.geom_aabb[:, 3:])
    spans = np.ptp(np.vstack([centres - reach, centres + reach]), axis=0)
    height = max(spans[2], (centres + reach)[:, 2].max())  # the rest pose may hover, or be sunk
    return float(height), float(max(height, *spans))


def set_up_view(camera: mujoco.MjvCamera, player: Player) -> None:
    height, size = extent(player.character)
    camera.distance, camera.azimuth, camera.elevation = 2.1 * size, 110, -14
    camera.lookat[2] = height / 2
    # Under a slanted light the floor shadows itself in specks, with Mesa. Under an overhead one
    # all of it is at one depth, so it cannot. The headlight makes up for the dimmer sides.
    player.model.light_dir[:] = 0, 0, -1
    player.model.vis.headlight.diffuse[:] = 0.4


def follow(camera: mujoco.MjvCamera, model: mujoco.MjModel, frame: Frame) -> None:
    """Follow the root across the floor, at a steady height."""
    camera.lookat[:2] = frame.qpos[:2]
    model.light_pos[:, :2] = frame.qpos[:2]  # shadows are cast only near the light
    model.geom("floor").pos[:2] = 2 * np.round(frame.qpos[:2] / 2)


def pose(model: mujoco.MjModel, data: mujoco.MjData, qpos: np.ndarray) -> None:
    data.qpos[: len(qpos)] = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_camlight(model, data)


class Overlay:
    """Adds a frame's reference, as a ghost, and its markers to a scene."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._ghost = model, mujoco.MjData(model)

    def add_to(self, scene: mujoco.MjvScene, frame: Frame) -> None:
        if frame.reference is not None:
            pose(self._model, self._ghost, frame.reference)
            first, moving = scene.ngeom, mujoco.mjtCatBit.mjCAT_DYNAMIC
            mujoco.mjv_addGeoms(
                self._model, self._ghost, mujoco.MjvOption(), mujoco.MjvPerturb(), moving, scene
            )
            for geom in scene.geoms[first : scene.ngeom]:
                geom.rgba[:], geom.matid = _GHOST_COLOR, -1
                geom.size[:] *= _GHOST_SCALE
        for marker in frame.markers:
            geom, size = scene.geoms[scene.ngeom], np.full(3, marker.radius)
            color = np.array([*marker.color, 0.8], dtype=np.float32)
            mujoco.mjv_initGeom(
                geom, mujoco.mjtGeom.mjGEOM_SPHERE, size, marker.position, np.eye(3).ravel(), color
            )
            if marker.tip is not None:
                end = 2 * marker.tip - marker.position  # MuJoCo draws an arrow to halfway
                mujoco.mjv_connector(
                    geom, mujoco.mjtGeom.mjGEOM_ARROW, marker.radius, marker.position, end
                )
            scene.ngeom += 1


def caption(frame: Frame) -> str:
    return "" if frame.value is None else f"value {frame.value:.1f}"
