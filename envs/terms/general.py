"""Terms that suit any scene."""

import numpy as np

from handspring.envs.scene.config import Chance, NonNegative
from handspring.envs.scene.view import SceneView
from handspring.envs.terms.geometry import unit_vectors
from handspring.envs.terms.term import Correction, unit_range


def contacts(scene: SceneView, bodies: list[str] | None = None) -> np.ndarray:
    """1 for each of `Bodies` that touches the floor. By default they are the end effectors."""
    return scene.contacts[:, scene.bodies(bodies) if bodies else scene.character.end_indices]


def last_action(scene: SceneView) -> np.ndarray:
    """The latest action, in normalised units."""
    return scene.actions


def entity_state(scene: SceneView, of: str) -> np.ndarray:
    """Where the character or loose prop called `Of` is from the root, and then its velocity."""
    other = scene.find_entity(of)
    vectors = np.stack([other.qpos[:, :3] - scene.root_pos, other.qvel[:, :3]], axis=1)
    return scene.to_heading_frame(vectors)


@unit_range
def alive(scene: SceneView) -> np.ndarray:
    """1 for every step that does not fail."""
    return np.ones(scene.num_envs)


def action_rate(scene: SceneView) -> np.ndarray:
    """The squared change of the action since the step before. Give it a negative weight."""
    change = scene.actions - scene.previous_actions
    return np.einsum("ni,ni->n", change, change) * (scene.steps > 1)


@unit_range
def torque(scene: SceneView) -> np.ndarray:
    """The mean squared torque, as a share of each servo's limit. Give it a negative weight."""
    return np.mean((scene.torques / scene.entity.torque_limits) ** 2, axis=1)


def joint_limits(scene: SceneView, share: Chance = 0.9) -> np.ndarray:
    """The radians by which the hinges pass `Share` of their ranges. Give it a negative weight."""
    model, hinges = scene.character.model, scene.character.limited_hinges
    low, high = model.jnt_range[hinges].T
    from_middle = np.abs(scene.state.qpos[:, model.jnt_qposadr[hinges]] - (low + high) / 2)
    return np.maximum(from_middle - share * (high - low) / 2, 0).sum(axis=1)


def foot_slide(scene: SceneView) -> np.ndarray:
    """The summed squared speed of the bodies that touch the floor. Give it a negative weight."""
    return np.sum(scene.body_velocities[..., :2] ** 2 * scene.contacts[..., None], axis=(1, 2))


class LimbOverlap(Correction):
    """Rises to 1 as limbs sink into one another in `--vector_physics`. Give it a negative weight.

    They slip past one another there, where in MuJoCo they would catch.
    """

    def __init__(self, scene: SceneView, scale: NonNegative = 30) -> None:
        super().__init__(scene)
        self._scale = scale

    def __call__(self, *ids: np.ndarray) -> np.ndarray:
        return 1 - np.exp(-self._scale * self.scene.sim.overlap())


def fall(scene: SceneView) -> np.ndarray:
    """One of `--fall_contact_bodies` touches the floor."""
    return scene.fallen


def push(
    scene: SceneView, ids: np.ndarray, speed: NonNegative = 0.5, least: NonNegative | None = None
) -> None:
    """Adds `Speed`, in m/s, to the character's velocity in a random horizontal direction.

    With `Least`, each push has a speed between the two.
    """
    directions = unit_vectors(scene.np_random.uniform(-np.pi, np.pi, len(ids)))
    if least is not None:
        speeds = least + (speed - least) * scene.np_random.random((len(ids), 1))
        directions *= speeds / (speed or 1)
    scene.push(ids, np.c_[speed * directions, np.zeros(len(ids))])


def sprawl(
    scene: SceneView, ids: np.ndarray, angle: NonNegative = 0.3, below: NonNegative = 0.3
) -> None:
    """Gives a character whose root is under `Below` metres another pose, as a fall would have.

    Its root and each joint turn at random, with a standard deviation of up to `Angle` radians.
    """
    if not len(ids := ids[(scene.root_pos[:, 2] - scene.root_level)[ids] < below]):
        return
    rng, state = scene.np_random, scene.state
    turns = rng.normal(size=state.qvel[ids].shape) * angle * rng.random((len(ids), 1))
    turns[:, :3] = 0
    qpos = scene.character.displace(state.qpos[ids], turns)
    scene.entity.place(ids, qpos, state.qvel[ids])
    qpos[:, 2] += state.offsets[ids, :, 2].min(axis=1) - scene.state.offsets[ids, :, 2].min(axis=1)
    scene.entity.place(ids, qpos, state.qvel[ids])
