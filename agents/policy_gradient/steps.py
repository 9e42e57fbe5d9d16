"""From a policy's gradient to its step: REINFORCE's, NPG's and TRPO's rules."""

import numpy as np

from handspring.agents.configs.on_policy import (
    CurvatureKeys,
    NPGConfig,
    ReinforceConfig,
    TRPOConfig,
)
from handspring.solvers.natural import Curvature, NaturalSolver, Outcome
from handspring.solvers.steps import Tensors

_TRIES, _TRPO_SHRINK = 100, 0.9


def natural_gradient(
    solver: NaturalSolver, gradient: np.ndarray, data: Tensors, config: CurvatureKeys
) -> tuple[np.ndarray, float]:
    """The direction x and g.x. Both are zero where the direction does not ascend."""
    curvature = Curvature(config.damping, config.solver_iters, config.linear_solver)
    direction = solver.natural_direction(gradient, data, curvature)
    ascent = float(gradient @ direction)
    return (direction, ascent) if 0 < ascent < np.inf else (np.zeros_like(gradient), 0.0)


def reinforce_step(
    solver: NaturalSolver,
    gradient: np.ndarray,
    data: Tensors,
    config: ReinforceConfig,
    share: float,
) -> dict[str, float]:
    """`share` is what the annealing has left of the step."""
    stepsize, limit = share * config.actor_stepsize, config.max_kl
    accept = (lambda outcome: outcome.divergence <= limit) if limit else None
    return _report(solver.search(stepsize * gradient, data, accept, 0.5, _TRIES), stepsize)


def natural_step(
    solver: NaturalSolver,
    direction: np.ndarray,
    ascent: float,
    data: Tensors,
    config: NPGConfig | TRPOConfig,
    share: float,
) -> dict[str, float]:
    if not ascent:
        return _report(Outcome(), 0.0) | {"normalized_stepsize": 0.0}
    if isinstance(config, TRPOConfig):
        limit = share * config.max_kl
        stepsize = (2 * limit / ascent) ** 0.5

        def accept(outcome: Outcome) -> bool:
            return outcome.divergence <= limit and outcome.improvement > 0

        outcome = solver.search(stepsize * direction, data, accept, _TRPO_SHRINK, _TRIES)
    else:
        length = 2 * config.target_kl if config.target_kl else config.normalized_stepsize
        stepsize = (share * length / ascent) ** 0.5
        if config.actor_stepsize:
            stepsize = share * config.actor_stepsize
        outcome = solver.search(stepsize * direction, data)
    taken = outcome.scale * stepsize
    return _report(outcome, stepsize) | {"normalized_stepsize": taken * taken * ascent}


def _report(outcome: Outcome, stepsize: float) -> dict[str, float]:
    return {
        "actor_stepsize": outcome.scale * stepsize,
        "kl": outcome.divergence,
        "surrogate_improvement": outcome.improvement,
    }
