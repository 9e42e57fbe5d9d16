"""Events that make each simulated character differ from its model, as a real one would."""

from types import MappingProxyType
from typing import Annotated

import numpy as np
from pydantic import Field

from handspring.envs.scene.config import NonNegative, Positive
from handspring.envs.scene.view import SceneView
from handspring.envs.terms.geometry import draw_between
from handspring.envs.terms.term import Term

_Delay = Annotated[float, Field(ge=0, le=1)]


class Variation(Term):
    """Gives each character values of its own in the model. Checkpoints keep only the draws."""

    saved = ("draws",)
    draws: np.ndarray

    def __call__(self, *ids: np.ndarray) -> None:
        self.draws[ids[0]] = self.draw(len(ids[0]))
        self.apply(ids[0])

    def draw(self, count: int) -> np.ndarray:
        low, high = self.bounds
        shape = count, *self.draws.shape[1:]
        return low + (high - low) * self.scene.np_random.random(shape)

    def apply(self, ids: np.ndarray) -> None:
        raise NotImplementedError

    def _start(self, bounds: tuple[float, float], unchanged: float, *shape: int) -> None:
        self.bounds, self.draws = bounds, np.full((self.scene.num_envs, *shape), unchanged, float)
        self._model = self.scene.sim.model


class Friction(Variation):
    """Draws the sliding friction of every contact from `Range`."""

    def __init__(self, scene: SceneView, range: tuple[Positive, Positive] = (0.4, 1.2)) -> None:
        super().__init__(scene)
        self._start(range, np.nan)

    def apply(self, ids: np.ndarray) -> None:
        ids = ids[~np.isnan(self.draws[ids])]  # those that have had no draw keep the model's own
        self.scene.sim.set_friction(ids, self.draws[ids])


class Gains(Variation):
    """Multiplies each servo's stiffness, and its damping, by a factor from `Range`."""

    def __init__(self, scene: SceneView, range: tuple[Positive, Positive] = (0.9, 1.1)) -> None:
        super().__init__(scene)
        self._start(range, 1, len(scene.character.joints), 2)

    def apply(self, ids: np.ndarray) -> None:
        self.scene.entity.scale_gains(ids, self.draws[ids])


class Mass(Variation):
    """Multiplies the mass of each of `Bodies` (by default, all) by a factor from `Range`."""

    def __init__(
        self,
        scene: SceneView,
        range: tuple[Positive, Positive] = (0.9, 1.1),
        bodies: list[str] | None = None,
    ) -> None:
        super().__init__(scene)
        self._bodies = scene.entity.body_ids[scene.bodies(bodies or scene.character.bodies)]
        self._start(range, 1, len(self._bodies))

    def apply(self, ids: np.ndarray) -> None:
        chosen, factors = np.ix_(ids, self._bodies), self.draws[ids]
        self.scene.sim.batch.expand("body_mass")[chosen] = (
            self._model.body_mass[self._bodies] * factors
        )
        inertias = self._model.body_inertia[self._bodies] * factors[..., None]
        self.scene.sim.batch.expand("body_inertia")[chosen] = inertias
        self.scene.sim.update_constants(ids)


class Motors(Variation):
    """Multiplies each joint's armature, and its dry friction, by a factor from `Range`."""

    def __init__(self, scene: SceneView, range: tuple[Positive, Positive] = (0.5, 1.5)) -> None:
        super().__init__(scene)
        self._dofs = np.r_[scene.entity.qvel_range][6:]
        self._start(range, 1, 2, len(self._dofs))

    def apply(self, ids: np.ndarray) -> None:
        for index, name in enumerate(("dof_armature", "dof_frictionloss")):
            own = getattr(self._model, name)[self._dofs]
            self.scene.sim.batch.expand(name)[np.ix_(ids, self._dofs)] = (
                own * self.draws[ids, index]
            )
        self.scene.sim.update_constants(ids)


class CenterOfMass(Variation):
    """Moves the centre of mass of `Body`, by default the heaviest, up to `Distance` each way."""

    def __init__(
        self, scene: SceneView, distance: NonNegative = 0.02, body: str | None = None
    ) -> None:
        super().__init__(scene)
        ids, masses = scene.entity.body_ids, scene.sim.model.body_mass
        self._body = ids[scene.bodies([body])[0] if body else masses[ids].argmax()]
        self._start((-distance, distance), 0, 3)

    def apply(self, ids: np.ndarray) -> None:
        centres = self._model.body_ipos[self._body] + self.draws[ids]
        self.scene.sim.batch.expand("body_ipos")[ids, self._body] = centres
        self.scene.sim.update_constants(ids)


class Latency(Term):
    """Delays the servos' targets by a time from `Range`, in seconds.

    With `Exact`, each target arrives whole, between two physics steps. Otherwise the targets of
    two control steps are blended, which MuJoCo can simulate a little faster.
    """

    saved = MappingProxyType({"steps": 0, "recent": 1})

    def __init__(
        self, scene: SceneView, range: tuple[_Delay, _Delay] = (0, 0.02), exact: bool = False
    ) -> None:
        super().__init__(scene)
        self._parts = scene.sim.substeps if exact else 0
        self._range, self.steps = range, np.zeros(scene.num_envs)
        depth = int(max(range) / scene.dt) + 2
        self.recent = np.zeros((depth, *scene.joint_angles.shape))
        """The latest targets, newest first."""

    def reset(self, ids: np.ndarray) -> None:
        self.recent[:, ids] = self.scene.joint_angles[ids]

    def __call__(self, *ids: np.ndarray) -> None:
        seconds = draw_between(self.scene.np_random, *self._range, len(ids[0]))
        self.steps[ids[0]] = seconds / self.scene.dt

    def delayed(self, targets: np.ndarray) -> np.ndarray:
        self.recent = np.concatenate([targets[None], self.recent[:-1]])
        if parts := self._parts:
            ages = np.ceil(self.steps - (np.arange(parts)[:, None] + 0.5) / parts).astype(int)
            return self.recent[ages, np.arange(len(targets))]
        shares = np.maximum(1 - np.abs(np.arange(len(self.recent))[:, None] - self.steps), 0)
        return np.einsum("dn,dnj->nj", shares, self.recent)
