"""A script by physics steps, and how much of it the character knows at each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handspring.optimiser.physics.conditions import Conditions, Push
from handspring.optimiser.physics.layout import Layout
from handspring.optimiser.physics.model import Loading
from handspring.optimiser.physics.ranges import feet_of
from handspring.optimiser.problem import Problem
from handspring.takes.direction.script import EARTH, Script, Slackening

_TOO_LIMP = 0.4  # a whole body that is limper than this is left to fall
_SHAKEN_SECONDS = 2.5  # after a hit, in which nothing may help
_SAMPLES = 1000


class _Fade(NamedTuple):
    steps: range
    dofs: np.ndarray
    amount: float


def loading_of(script: Script, seconds: float) -> Loading:
    """The one model for a take that lasts so many seconds of its clip.

    A mass that changes is simulated by its equivalent, which is to keep the first mass and to
    divide the torques and the hits by the change.
    """
    keys = [time - script.start for time, _ in script.direction.strength + script.direction.mass]
    times = np.r_[np.linspace(0, seconds, _SAMPLES), np.clip(keys, 0, seconds)]
    mass = script.mass(times)
    strength = max((script.strength(times) * mass[0] / mass).max(), 1)
    return Loading(float(np.median(script.gravity(times))), float(mass[0]), float(strength))


class Cues:
    """`times` is the second of the script at each of the problem's steps."""

    def __init__(
        self,
        script: Script,
        problem: Problem,
        loading: Loading | None,
        times: np.ndarray,
        helped: bool,
    ) -> None:
        model, self._times = problem.model, times
        self._layout = Layout(model)
        loading = loading or Loading(EARTH, 1.0, 1.0)
        lightness = loading.mass / script.mass(times)
        self._steady = replace(
            problem.plain_conditions(),
            strength=np.minimum(script.strength(times) * lightness / loading.strength, 1),
            gravity=script.gravity(times) - loading.gravity,
            unaided=~(script.helped(times) & helped),
        )
        self.pushes = []
        for time, seconds, body, impulse in script.blows:
            steps = self._steps(time, seconds)
            force = impulse * lightness[steps.start] / (len(steps) * model.opt.timestep)
            self.pushes.append(Push(steps, model.body(body).id, force))
        self.fades = [
            _Fade(self._steps(each.time, each.seconds), self._dofs(each), each.amount)
            for each in script.slackenings
        ]
        self.shaken = round(_SHAKEN_SECONDS * self._layout.slowness / model.opt.timestep)
        feet = feet_of(self._layout, problem.ends)
        self.legs = self._layout.moves[feet].any(axis=0) & self._layout.driven

    def known_at(self, step: int) -> Conditions:
        """With only the hits and the limpness that have begun by then."""
        pushes = tuple(push for push in self.pushes if push.steps.start <= step)
        limpness, unaided = self.limpness(step), self._steady.unaided.copy()
        unaided |= limpness[:, self.legs].any(axis=1)
        for push in pushes:
            unaided[push.steps.start : push.steps.stop + self.shaken] = True
        # A body does not plan for its own collapse.
        limpness[limpness[:, self._layout.driven].min(axis=1) > _TOO_LIMP] = (
            _TOO_LIMP * self._layout.driven
        )
        return replace(self._steady, limpness=limpness, unaided=unaided, pushes=pushes)

    def limpness(self, known: float = np.inf) -> np.ndarray:
        """[steps, nv] from the changes that begin by the step `known`."""
        limpness = np.zeros_like(self._steady.limpness)
        for steps, dofs, amount in (fade for fade in self.fades if fade.steps.start <= known):
            shares = np.minimum(np.arange(1, len(limpness) - steps.start + 1) / len(steps), 1)
            before = limpness[steps.start, dofs]
            limpness[steps.start :, dofs] = before + shares[:, None] * (amount - before)
        return limpness

    def collapse(self) -> range | None:
        """From the step at which the whole body is too limp to stand, to that at which it is
        limpest."""
        whole = self.limpness()[:, self._layout.driven].min(axis=1)
        if whole.max() <= _TOO_LIMP:
            return None
        return range(int((whole > _TOO_LIMP).argmax()), int(whole.argmax()))

    def _steps(self, time: float, seconds: float) -> range:
        first = min(int(np.searchsorted(self._times, time - 1e-9)), len(self._times) - 2)
        return range(first, first + max(round(seconds / self._layout.model.opt.timestep), 1))

    def _dofs(self, slackening: Slackening) -> np.ndarray:
        """The joints of those bodies, and of all that hang from them."""
        layout, model = self._layout, self._layout.model
        dofs = np.full(layout.nv, not slackening.bodies)
        for name in slackening.bodies:
            body = model.body_weldid[model.body(name).id]  # a hand may have no joint of its own
            dofs |= layout.carried[:, model.dof_bodyid == body].any(axis=1)
        return dofs & layout.driven
