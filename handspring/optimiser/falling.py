"""Simulates a body that nothing is planned for: one that is taken by surprise, or that falls."""

from dataclasses import replace

import mujoco
import numpy as np

from handspring.optimiser.physics.layout import Layout
from handspring.optimiser.physics.rollout import STATE, Simulator
from handspring.optimiser.problem import Problem

_TOPPLING_SECONDS = 1.2  # a body that has just gone limp is slow too
_STILL, _STILL_BY = 0.03, 0.2  # m/s: the speed that counts as rest, and its rise in each second
_LYING_LIMPNESS = 0.3


def coast(problem: Problem, states: np.ndarray, first: int, controls: np.ndarray) -> None:
    """Fills the rows after the step `first`. The servos do as was planned, with no assist.

    `controls` has a row for each knot of the problem, as far as `states` goes.
    """
    simulator = _simulator(problem, states[first])
    for step in range(first, len(states)):
        control = controls[min(step // problem.substeps, len(controls) - 1)]
        simulator.step(simulator.targets[step].copy(), control, step, states[step])


def fall(problem: Problem, states: np.ndarray, first: int, seconds: float) -> None:
    """Fills the rows after the step `first`, as the body goes wholly limp over `seconds`.

    Once it lies still its servos hold its pose, as friction would, for with damping alone it would
    go on creeping. A push loosens it again.
    """
    model, conditions = problem.model, problem.conditions or problem.plain_conditions()
    layout, timestep = Layout(model), model.opt.timestep
    elapsed = (np.arange(len(conditions.limpness)) - first + 1) * timestep
    faded = np.clip(elapsed / max(seconds, timestep), 0, 1)[:, None]
    limpness = (faded + (1 - faded) * conditions.limpness[first]) * layout.driven
    conditions = replace(conditions, limpness=limpness)
    simulator = _simulator(replace(problem, conditions=conditions), states[first])
    data, none, momentum = simulator.data, np.zeros(model.nv), np.zeros(model.nv)
    own = np.isin(layout.dof_roots, layout.character_roots)
    mass, since, held = model.body_subtreemass[layout.character_roots].sum(), seconds / 2, None
    for step in range(first, len(states)):
        if any(step in push.steps for push in conditions.pushes):
            since, held = max(since, elapsed[step]), None
        if held is not None:
            limpness[step] *= _LYING_LIMPNESS
        target = simulator.targets[step] if held is None else held
        simulator.step(target.copy(), none, step, states[step])
        waited = (elapsed[step] - since) / layout.slowness - _TOPPLING_SECONDS
        if held is None and waited > 0 and data.ncon:
            mujoco.mj_mulM(model, data, momentum, own * data.qvel)
            if np.sqrt(momentum @ data.qvel / mass) < _STILL + _STILL_BY * min(waited, 1):
                held = data.qpos.copy()


def _simulator(problem: Problem, state: np.ndarray) -> Simulator:
    simulator = problem.simulator()
    mujoco.mj_setState(problem.model, simulator.data, state, STATE)
    simulator.data.qfrc_applied = 0
    return simulator
