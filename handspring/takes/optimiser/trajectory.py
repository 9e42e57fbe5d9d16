"""The whole trajectory of a take, as MuJoCo's states."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import mujoco
import numpy as np
import threadpoolctl

from handspring.motion import rotations
from handspring.motion.measures.quality import LOST_DISTANCE
from handspring.takes.optimiser.costs import Costs
from handspring.takes.optimiser.ilqr import FORBIDDING, Solver
from handspring.takes.optimiser.layout import Layout
from handspring.takes.optimiser.problem import Problem
from handspring.takes.optimiser.rollout import STATE, stable
from handspring.takes.optimiser.stretches import solve

_LIMP_DAMPING = 0.07  # of the servos' own
_FALLING_SECONDS = 2.5


class Cycle(NamedTuple):
    """The physics steps at which the reference has the same pose. `end` falls on a knot."""

    start: int
    end: int


def optimise(
    problem: Problem,
    helped: bool = True,
    cycle: Cycle | None = None,
    cores: int = 1,
    tell: Callable[[float], object] = lambda _: None,
) -> np.ndarray:
    """[steps + 1, state] rows of mjSTATE_INTEGRATION, with one `mj_step` from each to the next.

    Args:
        helped: Whether the assist may be used. Without it, a take that is lost goes limp.
        cycle: If given, only these steps are returned, and they end as they began.
        tell: Is told the share of the work that is done. It may raise an exception to stop it.
    """
    states = np.empty((len(problem.poses), mujoco.mj_stateSize(problem.model, STATE)))
    controls, known = np.empty((problem.knots, problem.model.nv)), 0
    done = 0.0

    def advance(share: float) -> None:
        nonlocal done
        done = min(done + share, 1.0)
        tell(done)

    with threadpoolctl.threadpool_limits(1):
        with closing(solve(problem, helped, cores, advance)) as parts:
            for trace, distances in parts:
                states[known * problem.substeps :][: len(trace.states)] = trace.states
                controls[known:][: len(trace.controls)] = trace.controls
                if not helped and (lost := distances > LOST_DISTANCE).any():
                    known += int(lost.argmax())
                    break
                known += len(trace.controls)
        if known < problem.knots:
            _collapse(problem.model, states[known * problem.substeps :])
        elif cycle:
            _close(problem, states, controls, cycle)
    return states[cycle.start : cycle.end + 1] if cycle else states


def _collapse(model: mujoco.MjModel, states: np.ndarray) -> None:
    """Fills the rows after the first.

    The servos aim wherever the joints are going anyway. Once the body is down they hold its pose,
    as friction would, for with damping alone it would go on creeping.
    """
    layout, data = Layout(model), mujoco.MjData(model)
    mujoco.mj_setState(model, data, states[0], STATE)
    data.qfrc_applied = 0
    for step, state in enumerate(states):
        if (seconds := step * model.opt.timestep) < _FALLING_SECONDS + model.opt.timestep:
            target, lead = data.qpos.copy(), (1 - _LIMP_DAMPING) * (seconds < _FALLING_SECONDS)
            mujoco.mj_integratePos(model, target, layout.lag * data.qvel, lead)
            data.ctrl = target[layout.ctrl_columns]
        mujoco.mj_getState(model, data, state, STATE)
        mujoco.mj_step(model, data)


def _close(problem: Problem, states: np.ndarray, controls: np.ndarray, cycle: Cycle) -> None:
    """Optimises the end of the cycle again, so that it arrives in the state that it began in."""
    settings, substeps = problem.settings, problem.substeps
    last = cycle.end // substeps
    first = max(last - settings.window, -(-cycle.start // substeps))
    if first >= last:
        return
    part = problem.between(first, last)
    solver = Solver(part, free_start=False)
    simulator, layout = solver.simulator, solver.layout
    # The run-up is a way into that state that is known to be possible, so it is aimed at.
    knots = min(cycle.start // substeps, last - first)
    run_up = states[cycle.start - knots * substeps : cycle.start + 1 : substeps]
    qpos, qvel = _a_cycle_later(layout, problem.poses[list(cycle)], *simulator.split(run_up.copy()))
    poses, velocities = part.poses[::substeps].copy(), part.velocities[::substeps].copy()
    poses[-len(qpos) :], velocities[-len(qpos) :] = qpos, qvel
    solver.costs = costs = Costs(simulator, poses, velocities, problem.ends, settings.weights)

    start, before = states[first * substeps], controls[first:last]
    trace = stable(simulator.run(start, 0, len(before), lambda knot, _: before[knot]))
    # A cycle that needed no help gets none for the sake of its seam.
    price = settings.prices.least if layout.assist_sizes(before).any() else FORBIDDING
    for weights in settings.closing:
        goal = costs.arrival(last - first, qpos[-1], qvel[-1], weights)
        earlier, trace = trace, solver.converge(trace, goal, price, settings.iterations.usual)
        stuck = trace is earlier and weights == settings.closing[-1]
        if stuck or costs.final_gap(trace) < settings.closed:
            break
    states[first * substeps : cycle.end + 1] = trace.states


def _a_cycle_later(
    layout: Layout, ends: np.ndarray, qpos: np.ndarray, qvel: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Moves states, in place, as each root moves from the first of the poses `ends` to the last."""
    for column, dof in zip(layout.root_columns, layout.roots, strict=True):
        (before, after), root = ends[:, column : column + 7], qpos[:, column : column + 7]
        turn = rotations.multiply(after[3:], rotations.inverse(before[3:]))
        root[:, :3] = after[:3] + rotations.rotate(turn, root[:, :3] - before[:3])
        root[:, 3:] = rotations.multiply(turn, root[:, 3:])
        qvel[:, dof : dof + 3] = rotations.rotate(turn, qvel[:, dof : dof + 3])
    return qpos, qvel
