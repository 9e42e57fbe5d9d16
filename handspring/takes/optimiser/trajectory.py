"""The whole trajectory of a take, as MuJoCo's states."""

from collections.abc import Callable
from contextlib import closing

import mujoco
import numpy as np
import threadpoolctl

from handspring.motion.measures.quality import LOST_DISTANCE
from handspring.takes.optimiser.cycles import Cycle, close_cycle
from handspring.takes.optimiser.physics.layout import Layout
from handspring.takes.optimiser.physics.rollout import STATE
from handspring.takes.optimiser.problem import Problem
from handspring.takes.optimiser.stretches import solve

_LIMP_DAMPING = 0.07  # of the servos' own
_FALLING_SECONDS = 2.5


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
            close_cycle(problem, states, controls, cycle)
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
