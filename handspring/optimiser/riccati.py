"""The backward pass of iLQR: the best change of controls, if the dynamics were linear."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from handspring.optimiser.costs import Quadratic


class Step(NamedTuple):
    gains: np.ndarray
    """[knots, controls, states + 1] times (the state's change, 1) gives the control's change."""
    value: np.ndarray
    """[states, states + 1] the cost from the first knot on, by its state, with the gradient."""
    saving: float
    """What the whole step should save."""


def backward_pass(transitions: np.ndarray, costs: Quadratic, damping: float) -> Step | None:
    """`damping` is the cost of changing a control. None if rounding spoilt the pass."""
    knots, states, both = transitions.shape
    gains, saving = np.empty((knots, both - states, states + 1), np.float32), 0.0
    value, carried = costs.states[-1], np.empty((states, both + 1), np.float32)
    kept, extra = np.r_[:states, both], damping * np.eye(both - states, dtype=np.float32)
    for knot in reversed(range(knots)):
        np.matmul(value[:, :-1], transitions[knot], out=carried[:, :-1])
        carried[:, -1] = value[:, -1]
        model = transitions[knot].T @ carried
        model += costs.steps[knot]
        factor, failed = lapack.spotrf(model[states:, states:-1] + extra)
        if failed:
            return None
        whiten = lapack.strtri(factor, overwrite_c=True)[0]
        coupling = whiten.T @ model[states:].take(kept, axis=1)
        np.matmul(-whiten, coupling, out=gains[knot])
        spent = coupling.T @ coupling
        saving += float(spent[-1, -1]) / 2
        value = model[:states].take(kept, axis=1) - spent[:-1] + costs.states[knot]
        value[:, :-1] = (value[:, :-1] + value[:, :-1].T) / 2
    return Step(gains, value, saving) if np.isfinite(saving) else None
