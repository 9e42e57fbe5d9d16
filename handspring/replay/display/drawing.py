"""What the window and the video both draw: the camera, the ghost, the markers and the caption."""

import mujoco
import numpy as np

from handspring.replay.display.figure import Link, extent, links
from handspring.replay.frames import Frame, Source, Timeline, readings_of
from handspring.replay.story import MOST_MEASURES

_GHOST_COLOR = (0.35, 0.8, 0.45, 0.3)
# Slightly smaller, so that it hides inside a character that matches it, and does not tint it.
_GHOST_SCALE = 0.97
_LIGHT_OFFSET = np.array([0, 0, 3.0])
_CAMERA_LAG_SECONDS = 0.3
_CLOSE_REACH = 0.35  # how far from its middle a close shot shows a whole figure, in figure sizes
_CAMERA_SLACK = 0.08  # the most that the camera trails the character, per metre of its distance


def pose(model: mujoco.MjModel, data: mujoco.MjData, qpos: np.ndarray) -> None:
    data.qpos[: len(qpos)] = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_camlight(model, data)


class Cast:
    """The characters of a source's model, the main one first. A prop is not one of them."""

    def __init__(self, source: Source) -> None:
        self._model = model = source.model
        self.size = extent(source.character)
        main = model.body(source.character.bodies[0]).rootid[0]
        self._joint_roots = model.body_rootid[model.jnt_bodyid]
        free = self._joint_roots[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        jointed = [root for root in free if (self._joint_roots == root).sum() > 1]
        self.roots = list(dict.fromkeys([main, *jointed]))

    def centres(self, data: mujoco.MjData) -> np.ndarray:
        """[characters, 3] their centres of mass."""
        return data.subtree_com[self.roots]

    def posed_by(self, reference: np.ndarray) -> np.ndarray:
        """[bodies] which of them a reference places. It may be shorter than the model's `qpos`."""
        placed = self._joint_roots[self._model.jnt_qposadr < len(reference)]
        return np.isin(self._model.body_rootid, placed)

    def shot(self, centres: np.ndarray) -> tuple[np.ndarray, float]:
        """Where a camera aims to show all of `centres`, and how many times farther it stands."""
        reach = np.linalg.norm(np.ptp(centres, axis=0)) / 2
        middle = (centres.min(axis=0) + centres.max(axis=0)) / 2
        return middle, max(float(reach) / (_CLOSE_REACH * self.size), 1)


class Follower:
    """Keeps a camera on the characters and the ghost. A user's orbit, zoom and pan are kept."""

    def __init__(self, camera: mujoco.MjvCamera, source: Source) -> None:
        self._camera, self._model, self._cast = camera, source.model, Cast(source)
        self._focus, self._pullback, self._started = np.zeros(3), 1.0, False
        # Under a slanted light the floor shadows itself in specks, with Mesa. Under an overhead one
        # all of it is at one depth, so it cannot. The headlight makes up for the dimmer sides.
        source.model.light_dir[:] = 0, 0, -1
        source.model.vis.headlight.diffuse[:] = 0.4
        self.reset_view()

    def reset_view(self) -> None:
        camera, distance = self._camera, 2.1 * self._cast.size * self._pullback
        camera.distance, camera.azimuth, camera.elevation = distance, 110, -14
        camera.lookat[:] = self._focus

    def show(self, data: mujoco.MjData, frame: Frame, seconds: float) -> None:
        """Pose `data` as `frame`, and move the camera as far as it goes in `seconds`."""
        model, centres = self._model, []
        model.light_pos[:] = frame.qpos[:3] + _LIGHT_OFFSET  # shadows are cast only near the light
        floors = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
        model.geom_pos[floors, :2] = 2 * np.round(frame.qpos[:2] / 2)
        for qpos in (frame.reference if frame.is_following else None, frame.qpos):
            if qpos is not None:
                pose(model, data, qpos)
                centres.append(self._cast.centres(data))
        centre, pullback = self._cast.shot(np.vstack(centres))
        # The camera rises and sinks late, so that it does not bob with each step.
        lag = (self._focus[2] - centre[2]) * np.exp(-seconds / _CAMERA_LAG_SECONDS)
        slack = _CAMERA_SLACK * self._camera.distance * (self._started and not frame.begins_episode)
        focus = centre + np.array([0, 0, np.clip(lag, -slack, slack)])
        self._camera.lookat[:] += focus - self._focus
        self._camera.distance *= pullback / self._pullback
        self._focus, self._pullback, self._started = focus, pullback, True


class Overlay:
    """Adds to a scene the character's links, its reference as a ghost, and a frame's markers."""

    def __init__(self, source: Source) -> None:
        self._model, self._cast = source.model, Cast(source)
        self._data, self._links = mujoco.MjData(source.model), links(source.model)

    def add_to(self, scene: mujoco.MjvScene, frame: Frame) -> None:
        pose(self._model, self._data, frame.qpos)
        self._add_links(scene, self._links)
        if frame.reference is not None:
            self._add_ghost(scene, frame.reference)
        for marker in frame.markers:
            geom = _add_sphere(scene, marker.position, marker.radius, np.r_[marker.color, 0.8])
            if marker.tip is not None:
                end = 2 * marker.tip - marker.position  # MuJoCo draws an arrow to halfway
                mujoco.mjv_connector(
                    geom, mujoco.mjtGeom.mjGEOM_ARROW, marker.radius, marker.position, end
                )

    def _add_links(self, scene: mujoco.MjvScene, links: list[Link]) -> None:
        for link in links:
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
        posed = self._cast.posed_by(reference)
        self._add_links(scene, [link for link in self._links if posed[link.body]])
        for geom in scene.geoms[first : scene.ngeom]:
            geom.rgba[:], geom.matid = _GHOST_COLOR, -1
            geom.size[:] *= _GHOST_SCALE
            if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM:
                geom.rgba[3] *= posed[self._model.geom_bodyid[geom.objid]]


def _add_sphere(
    scene: mujoco.MjvScene, position: np.ndarray, radius: float, color: np.ndarray
) -> mujoco.MjvGeom:
    geom, kind = scene.geoms[scene.ngeom], mujoco.mjtGeom.mjGEOM_SPHERE
    size, axes = np.full(3, radius), np.eye(3).ravel()
    mujoco.mjv_initGeom(geom, kind, size, position, axes, color.astype(np.float32))
    scene.ngeom += 1
    return geom


def caption(source: Source, frame: Frame, timeline: Timeline) -> str:
    """The lines in the picture's corner: how well the character does, and the latest events."""
    (readings,), failures = readings_of(source.character, [frame]), len(timeline.failures())
    lines = [reading.text() for reading in readings[:MOST_MEASURES]]
    lines += [f"Failures so far: {failures}"] if failures else []
    return "\n".join(dict.fromkeys(lines + [event.label for event in timeline.news()]))
