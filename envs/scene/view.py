"""What a term can read. docs/terms.md lists it for users.

Every array has one row for each character. Units are metres, radians and seconds, and Z is up.
"""

from collections.abc import Callable, Collection, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from handspring.base.errors import InputError
from handspring.envs.scene.config import SceneConfig
from handspring.envs.scene.simulation import Simulation
from handspring.envs.terms.term import Term
from handspring.envs.terrain.ground import Terrain
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.robot import Robot
from handspring.motion.clips.library import MotionLibrary, State

if TYPE_CHECKING:
    from handspring.envs.terms.clips.tracking import ReferenceClip

Value = TypeVar("Value")
Found = TypeVar("Found", bound=Term)


def once_per_state(compute: Callable[[Any], Value]) -> Callable[[Any], Value]:
    """Lets terms share a result. Each step and each reset makes a new `state` object."""
    key = f"_cached_{compute.__name__}"

    @wraps(compute)
    def cached(owner: Any) -> Value:
        state, value = getattr(owner, key, (None, None))
        if state is not owner.state:
            value = compute(owner)
            setattr(owner, key, (owner.state, value))
        return value  # type: ignore[return-value]

    return cached


class BodyView:
    """What is known of a simulated character and of a clip's frame alike."""

    character: Character
    state: State
    num_envs: int
    terrain: Terrain | None = None

    @property
    def root_pos(self) -> np.ndarray:
        return self.state.qpos[:, :3]

    @property
    @once_per_state
    def root_axes(self) -> np.ndarray:
        """[N, 3, 3] the root's rotation matrix, whose columns point ahead, left and up."""
        return rotations.to_matrix(self.state.qpos[:, 3:7])

    @property
    @once_per_state
    def heading(self) -> np.ndarray:
        return rotations.heading(self.state.qpos[:, 3:7])

    @property
    def joint_angles(self) -> np.ndarray:
        """[N, nq - 7] an angle for each hinge, and a quaternion for each ball joint."""
        return self.state.qpos[:, 7:]

    @property
    def joint_velocities(self) -> np.ndarray:
        return self.state.qvel[:, 6:]

    def to_heading_frame(self, vectors: np.ndarray) -> np.ndarray:
        """World vectors [N, ..., 2 or 3] as each character sees them: X ahead, Y left."""
        return rotations.turn(vectors, -self.heading)

    def bodies(self, names: Sequence[str]) -> np.ndarray:
        """The columns of these bodies in the arrays that have one for each."""
        return self.character.find_bodies(list(names), "scene")

    def ground_height(self, points: np.ndarray) -> np.ndarray:
        """The height of the ground under world `points` [..., 2 or 3]."""
        return self.terrain.heights(points) if self.terrain else np.zeros(points.shape[:-1])

    def ground_level(self, points: np.ndarray) -> np.ndarray:
        """The same, smoothed over a stride and with gaps bridged."""
        return self.terrain.levels(points) if self.terrain else np.zeros(points.shape[:-1])

    @property
    @once_per_state
    def root_level(self) -> np.ndarray:
        """[N] the ground's level under the root."""
        return self.ground_level(self.root_pos)


class ClipView(BodyView):
    def __init__(self, character: Character, state: State) -> None:
        self.character, self.state, self.num_envs = character, state, len(state.qpos)


class SceneView(BodyView):
    """The simulated characters, their episodes and their commands."""

    config: SceneConfig
    library: MotionLibrary
    robot: Robot | None
    sim: Simulation
    commands: dict[str, Term]
    clip: "ReferenceClip | None"
    np_random: np.random.Generator
    dt: float
    testing: bool
    steps: np.ndarray
    """Control steps so far in each episode."""
    actions: np.ndarray
    """The latest action, in normalised units. It is 0 before an episode's first step."""
    previous_actions: np.ndarray
    targets: np.ndarray
    """[N, nq - 7] what the latest action asked of the servos, before any latency."""
    disturbances: Collection[str]
    """The events, and the `noise`, that an evaluation has turned on."""
    previous_com: np.ndarray
    """[N, 3] the centre of mass before the last step."""
    fall_bodies: np.ndarray
    start_clip: np.ndarray
    """The clip in which each episode started, at `start_time`, turned and then shifted."""
    start_time: np.ndarray
    start_turn: np.ndarray
    start_origin: np.ndarray

    @property
    def state(self) -> State:  # type: ignore[override]
        return self.sim.state

    @property
    def velocity(self) -> np.ndarray:
        """[N, 3] of the centre of mass, averaged over the last step."""
        return (self.sim.com - self.previous_com) / self.dt

    @property
    def body_positions(self) -> np.ndarray:
        return self.sim.body_pos

    @property
    def body_velocities(self) -> np.ndarray:
        return self.sim.body_vel

    @property
    def contacts(self) -> np.ndarray:
        """[N, bodies] whether each body touches the floor."""
        return self.sim.on_floor

    @property
    def fallen(self) -> np.ndarray:
        return self.sim.on_floor[:, self.fall_bodies].any(axis=1)

    @property
    @once_per_state
    def torques(self) -> np.ndarray:
        """[N, nv - 6] what the servos apply now. It is 0 before an episode's first step."""
        torques = np.zeros(self.joint_velocities.shape)
        torques[self.steps > 0] = self.sim.torques(self.steps > 0)
        return torques

    @property
    def reference(self) -> State:
        """The state that the clip asks for now."""
        return self.tracked_clip().reference()

    def tracked_clip(self) -> "ReferenceClip":
        if self.clip is None:
            raise InputError("it needs the clip command, which the imitate scene has")
        return self.clip

    def real_robot(self) -> Robot:
        if self.robot is None:
            raise InputError("it needs a --robot_file, such as args/robots/g1.json")
        return self.robot

    def command(self, kind: type[Found]) -> Found:
        for command in self.commands.values():
            if isinstance(command, kind):
                return command
        raise InputError(f"it needs the {kind.__name__.lower()} command")

    def position_of(self, body: str) -> np.ndarray:
        """[N, 3] the centre of the body of this name."""
        return self.sim.body_pos[:, self.bodies([body])[0]]

    def push(self, ids: np.ndarray, velocity: np.ndarray) -> None:
        """Add `velocity` [len(ids), 3] to the whole of each character, as a blow would."""
        self.sim.shove(ids, velocity)
