"""States near the clips, and the actions that lead back to them, for an actor to start from."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

if TYPE_CHECKING:
    from handspring.envs.scene.scene import CharacterScene

# Deviations of the root's position and of every angle, and then of their rates.
_POSE_NOISE, _SPEED_NOISE = (0.02, 0.08), (0.2, 1.0)
_LEAD_STEPS = 2
_GUIDED_NOISE_SHARE = 0.5  # feedback gains hold only near their trajectory
_MOST_FEEDBACK = 0.5  # radians


class Guide(NamedTuple):
    """Moments of physical performances of the clips, with the feedback that keeps to them."""

    clips: np.ndarray
    times: np.ndarray
    qpos: np.ndarray
    qvel: np.ndarray
    targets: np.ndarray
    """[moments, nq] the poses that the servos aim for in the control step that follows."""
    gains: np.ndarray
    """[moments, nv - 6, 2 nv] from a change of pose and velocity to that of the targets."""

    @classmethod
    def join(cls, guides: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*guides, strict=True)))


def demonstrate_clips(scene: "CharacterScene") -> np.ndarray:
    """Disturbs episodes that have just begun. The actions ask for the poses that follow."""
    _disturb(scene, scene.state.qpos, scene.state.qvel, 1.0)
    actions, lead = [], _LEAD_STEPS * scene.dt
    for view, _, terms in scene.acting.chains:
        ahead = view.library.states(view.start_clip, view.start_time + lead)
        actions.append(terms[0][1].towards(ahead.qpos))
    return np.hstack(actions)


def demonstrate_guide(scene: "CharacterScene", guide: Guide) -> np.ndarray:
    """Begins episodes near the guide's moments. The actions are those of its feedback."""
    rows = scene.np_random.integers(len(guide.times), size=scene.num_envs)
    clips, times, qpos, qvel, targets, gains = (values[rows] for values in guide)
    scene.start_at(np.arange(scene.num_envs), clips, times, np.zeros(len(rows)))
    qpos[:, :2] += scene.start_origin[:, :2]
    change = _disturb(scene, qpos, qvel, _GUIDED_NOISE_SHARE)
    feedback = np.zeros_like(qvel)
    feedback[:, 6:] = np.einsum("nij,nj->ni", gains, change).clip(-_MOST_FEEDBACK, _MOST_FEEDBACK)
    return scene.acting.chains[0].terms[0][1].towards(scene.character.displace(targets, feedback))


def _disturb(
    scene: "CharacterScene", qpos: np.ndarray, qvel: np.ndarray, share: float
) -> np.ndarray:
    """Places the characters near those states. Returns [N, 2 nv] by how much they differ."""
    everyone, linear = np.arange(scene.num_envs), np.arange(qvel.shape[1]) < 3
    offsets, rates = scene.np_random.normal(size=(2, *qvel.shape))
    offsets *= share * np.where(linear, *_POSE_NOISE)
    rates *= share * np.where(linear, *_SPEED_NOISE)
    scene.entity.place(everyone, scene.character.displace(qpos, offsets), qvel + rates)
    scene.reset_terms(everyone)
    return np.hstack([offsets, rates])
