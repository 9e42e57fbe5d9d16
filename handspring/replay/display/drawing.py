"""What the window and the video both draw: the camera, the ghost, the markers and the caption."""

import mujoco
import numpy as np

from handspring.replay.display.figure import extent, links
from handspring.replay.frames import Episodes, Frame, Source, pose_errors

_GHOST_COLOR = (0.35, 0.8, 0.45, 0.3)
# Slightly smaller, so that it hides inside a character that matches it, and does not tint it.
_GHOST_SCALE = 0.97
_LIGHT_OFFSET = np.array([0, 0, 3.0])
_CAMERA_LAG_SECONDS = 0.3
_CAMERA_SLACK = 0.08  # the most that the camera trails the character, per metre of its distance


def pose(model: mujoco.MjModel, data: mujoco.MjData, qpos: np.ndarray) -> None:
    data.qpos[: len(qpos)] = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_camlight(model, data)


def centre_of(source: Source, data: mujoco.MjData) -> np.ndarray:
    """The centre of mass of the posed character, without any ball."""
    return data.subtree_com[source.model.body(source.character.bodies[0]).rootid[0]].copy()


class Follower:
    """Keeps a camera on the character. A user's orbit, zoom and pan are left as they are."""

    def __init__(self, camera: mujoco.MjvCamera, source: Source) -> None:
        self._camera, self._source, self._focus = camera, source, np.zeros(3)
        # Under a slanted light the floor shadows itself in specks, with Mesa. Under an overhead one
        # all of it is at one depth, so it cannot. The headlight makes up for the dimmer sides.
        source.model.light_dir[:] = 0, 0, -1
        source.model.vis.headlight.diffuse[:] = 0.4
        self._started = False
        self.reset_view()

    def reset_view(self) -> None:
        camera, size = self._camera, extent(self._source.character)
        camera.distance, camera.azimuth, camera.elevation = 2.1 * size, 110, -14
        camera.lookat[:] = self._focus

    def show(self, data: mujoco.MjData, frame: Frame, seconds: float) -> None:
        """Pose `data` as `frame`, and move the camera as far as it goes in `seconds`."""
        model = self._source.model
        model.light_pos[:] = frame.qpos[:3] + _LIGHT_OFFSET  # shadows are cast only near the light
        model.geom("floor").pos[:2] = 2 * np.round(frame.qpos[:2] / 2)
        pose(model, data, frame.qpos)
        centre = centre_of(self._source, data)
        # The camera rises and sinks late, so that it does not bob with each step.
        lag = (self._focus[2] - centre[2]) * np.exp(-seconds / _CAMERA_LAG_SECONDS)
        slack = _CAMERA_SLACK * self._camera.distance * (self._started and not frame.begins_episode)
        focus = centre + np.array([0, 0, np.clip(lag, -slack, slack)])
        self._camera.lookat[:] += focus - self._focus
        self._focus, self._started = focus, True


class Overlay:
    """Adds to a scene the character's links, its reference as a ghost, and a frame's markers."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._data, self._links = model, mujoco.MjData(model), links(model)

    def add_to(self, scene: mujoco.MjvScene, frame: Frame) -> None:
        pose(self._model, self._data, frame.qpos)
        self._add_links(scene)
        if frame.reference is not None:
            self._add_ghost(scene, frame.reference)
        for marker in frame.markers:
            geom = _add_sphere(scene, marker.position, marker.radius, np.r_[marker.color, 0.8])
            if marker.tip is not None:
                end = 2 * marker.tip - marker.position  # MuJoCo draws an arrow to halfway
                mujoco.mjv_connector(
                    geom, mujoco.mjtGeom.mjGEOM_ARROW, marker.radius, marker.position, end
                )

    def _add_links(self, scene: mujoco.MjvScene) -> None:
        for link in self._links:
            origin, axes = self._data.xpos[link.body], self._data.xmat[link.body].reshape(3, 3)
            start, end = origin + axes @ link.start, origin + axes @ link.end
            geom = _add_sphere(scene, start, link.radius, link.color)
            mujoco.mjv_connector(geom, mujoco.mjtGeom.mjGEOM_CAPSULE, link.radius, start, end)
            geom.category = mujoco.mjtCatBit.mjCAT_DYNAMIC  # so that it casts a shadow

    def _add_ghost(self, scene: mujoco.MjvScene, reference: np.ndarray) -> None:
        pose(self._model, self._data, reference)
        first, moving = scene.ngeom, mujoco.mjtCatBit.mjCAT_DYNAMIC
        mujoco.mjv_addGeoms(
            self._model, self._data, mujoco.MjvOption(), mujoco.MjvPerturb(), moving, scene
        )
        self._add_links(scene)
        for geom in scene.geoms[first : scene.ngeom]:
            geom.rgba[:], geom.matid = _GHOST_COLOR, -1
            geom.size[:] *= _GHOST_SCALE


def _add_sphere(
    scene: mujoco.MjvScene, position: np.ndarray, radius: float, color: np.ndarray
) -> mujoco.MjvGeom:
    geom, kind = scene.geoms[scene.ngeom], mujoco.mjtGeom.mjGEOM_SPHERE
    size, axes = np.full(3, radius), np.eye(3).ravel()
    mujoco.mjv_initGeom(geom, kind, size, position, axes, color.astype(np.float32))
    scene.ngeom += 1
    return geom


def caption(source: Source, frame: Frame, episodes: Episodes) -> str:
    """The lines in the picture's corner: how well the character does, and why an episode ended."""
    lines = []
    if frame.reference is not None:
        lines.append(f"Pose error {pose_errors(source.character, [frame])[0]:.3f} m")
    if frame.value is not None:
        lines.append(f"Critic's value {frame.value:.1f}")
    if episodes.failures:
        lines.append(f"Failed episodes: {episodes.failures}")
    return "\n".join(filter(None, [*lines, episodes.news]))
