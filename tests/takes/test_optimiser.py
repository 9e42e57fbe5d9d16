"""The trajectory optimiser, on problems whose answers are known."""

from copy import copy
from dataclasses import replace
from itertools import pairwise

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from handspring.envs.entities.physics import Entities
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.measures.soles import Sole
from handspring.optimiser.costs import Quadratic
from handspring.optimiser.ilqr import Solver
from handspring.optimiser.physics import spatial
from handspring.optimiser.physics.derivatives import Differentiator
from handspring.optimiser.physics.layout import Layout
from handspring.optimiser.physics.model import take_physics
from handspring.optimiser.physics.rollout import STATE
from handspring.optimiser.problem import Problem
from handspring.optimiser.riccati import backward_pass
from handspring.optimiser.settings import Settings
from handspring.optimiser.stretches import divide
from handspring.optimiser.trajectory import optimise

RATE, SUBSTEPS = 120, 4
SHORT_STRETCHES = Settings(window=15, keep=5, undivided=20, stretch=30)


@pytest.fixture(scope="module")
def model(humanoid):
    return take_physics(Entities.alone(humanoid), 30).model


def times(knots):
    return np.arange(knots * SUBSTEPS + 1) / RATE


def problem_of(model, humanoid, poses, *settings):
    return Problem.of(model, poses, SUBSTEPS, humanoid.body_ids[humanoid.end_indices], *settings)


def at_height(model, heights):
    poses = np.tile(model.qpos0, (len(heights), 1))
    poses[:, 2] = heights
    return poses


def applied_forces(model, states):
    data, forces = mujoco.MjData(model), []
    for state in states[:-1]:
        mujoco.mj_setState(model, data, state, STATE)
        forces.append(data.qfrc_applied.copy())
    return np.array(forces)


def furthest_joint(humanoid, states, poses):
    both = (states[:, 1 : 1 + poses.shape[1]], poses)
    simulated, wanted = (forward_kinematics(humanoid, qpos).joint_pos for qpos in both)
    return np.linalg.norm(simulated - wanted, axis=2).max()


def test_the_backward_pass_solves_a_linear_quadratic_problem():
    rng, knots, states, controls = np.random.default_rng(0), 5, 4, 2
    both = states + controls
    transitions = rng.normal(scale=0.5, size=(knots, states, both))
    by_state, by_step = (
        rng.normal(size=(knots + 1, 6, states + 1)),
        rng.normal(size=(knots, 7, both + 1)),
    )
    forms = (rows[..., :-1].transpose(0, 2, 1) @ rows for rows in (by_state, by_step))
    step = backward_pass(np.float32(transitions), Quadratic(*map(np.float32, forms)), 0.0)

    # The same problem as one least-squares fit, in all the controls at once.
    unit, rows = np.eye(knots * controls + 1), []
    state = np.zeros((states, len(unit)))
    for knot in range(knots):
        variables = np.vstack([state, unit[knot * controls :][:controls]])
        state = transitions[knot] @ variables
        rows += [by_step[knot] @ np.vstack([variables, unit[-1]])]
        rows += [by_state[knot + 1] @ np.vstack([state, unit[-1]])]
    rows = np.vstack(rows)
    best, (left,), *_ = np.linalg.lstsq(rows[:, :-1], -rows[:, -1])

    state = np.zeros(states)
    for gains, transition, wanted in zip(
        step.gains, transitions, best.reshape(knots, -1), strict=True
    ):
        control = gains @ np.r_[state, 1]
        assert_allclose(control, wanted, atol=1e-4)
        state = transition @ np.r_[state, control]
    assert step.saving == pytest.approx((rows[:, -1] @ rows[:, -1] - left) / 2, rel=1e-4)


def test_spatial_products_obey_their_identities():
    first, second, force = np.random.default_rng(0).normal(size=(3, 6, 20))
    assert_allclose(spatial.cross(first[:3], second[:3]), np.cross(first[:3], second[:3], axis=0))
    power = spatial.cross_motion(first, second) * force + second * spatial.cross_force(first, force)
    assert_allclose(power.sum(axis=0), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("height", "tumble", "offsets"),
    [(0, 0, 0.03), (1, 6, 0.03), (1, 0, 0.4)],
    ids=["walking", "tumbling", "straining"],
)
def test_the_derivatives_are_those_of_mujocos_step(model, humanoid, walk, height, tumble, offsets):
    poses, nv, model = walk.poses(humanoid, times(4)), model.nv, copy(model)
    if height:  # a body's contacts with itself are differentiated only roughly
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    poses[:, 2] += height
    problem = problem_of(model, humanoid, poses)
    simulator, layout = Solver(problem).simulator, Layout(model)
    control = np.random.default_rng(0).normal(scale=offsets, size=nv)
    start = simulator.state_of(poses[0], problem.velocities[0] + tumble * np.eye(nv)[4])
    trace = simulator.run(start, 0, 4, lambda *_: control)
    assert height or all(trace.constraints[-SUBSTEPS:])

    end, columns = simulator.split(trace.states[-1:]), []
    for nudge in 1e-6 * np.eye(3 * nv):
        state = trace.states[None, -1 - SUBSTEPS].copy()
        qpos, qvel = simulator.split(state)
        qpos[:], qvel[:] = layout.displace(qpos, nudge[None, :nv]), qvel + nudge[nv : 2 * nv]
        nudged = simulator.run(state[0], 3, 1, lambda *_, nudge=nudge: control + nudge[2 * nv :])
        qpos, qvel = simulator.split(nudged.states[-1:])
        columns.append(np.r_[layout.difference(end[0], qpos)[0], (qvel - end[1])[0]] / 1e-6)
    wanted, found = np.transpose(columns), Differentiator(simulator).transitions(trace)[-1]
    for rows in np.split(np.arange(2 * nv), 2):
        for block in np.split(np.arange(3 * nv), 3):
            error = np.linalg.norm((found - wanted)[np.ix_(rows, block)])
            assert error < 0.02 * np.linalg.norm(wanted[np.ix_(rows, block)])


def test_the_costs_gradient_is_that_of_their_total(model, humanoid, walk):
    problem = problem_of(model, humanoid, walk.poses(humanoid, times(6)))
    solver = Solver(problem, free_start=False)
    trace = solver.guesser.opening(6)
    goal, transitions = solver.costs.balance(6), Differentiator(solver.simulator).transitions(trace)
    step = backward_pass(transitions, solver.costs.quadratic(trace, goal, 50.0, transitions), 10.0)
    moved = solver.follow(
        trace.states[0], 0, solver.open_plan(trace)._replace(gains=step.gains), 1e-4
    )
    before, after = (solver.costs.total(each, goal, 50.0) for each in (trace, moved))
    assert (before - after) / 1e-4 == pytest.approx(2 * step.saving, rel=0.03)


@pytest.mark.slow
def test_hovering_takes_one_body_weight_straight_up(model, humanoid):
    poses = at_height(model, np.full(len(times(30)), 1.5))
    states = optimise(problem_of(model, humanoid, poses))
    forces = applied_forces(model, states) / (9.81 * model.body_mass.sum())
    assert_allclose(np.median(forces, axis=0)[:3], [0, 0, 1], atol=0.03)
    assert not forces[:, 6:].any() and furthest_joint(humanoid, states, poses) < 0.05


def test_a_thrown_body_takes_no_help_at_all(model, humanoid):
    poses = at_height(model, 1.5 + 3 * times(18) - 9.81 * times(18) ** 2 / 2)
    states = optimise(problem_of(model, humanoid, poses))
    assert not applied_forces(model, states).any()
    assert furthest_joint(humanoid, states, poses) < 0.003


def test_a_motion_that_the_body_has_made_is_found_again(model, humanoid):
    data, poses = mujoco.MjData(model), []
    data.qpos[2], data.ctrl = 0.881, model.qpos0[7:]
    elbow = model.joint("right_elbow").qposadr[0] - 7
    for time in times(30):
        data.ctrl[elbow] = 1 - np.cos(6 * time)
        poses.append(data.qpos.copy())
        mujoco.mj_step(model, data)
    states = optimise(problem_of(model, humanoid, np.array(poses)))
    assert not applied_forces(model, states).any()
    assert furthest_joint(humanoid, states, np.array(poses)) < 0.005


@pytest.mark.slow
def test_a_stance_that_hovers_is_lowered_and_needs_no_help(model, humanoid):
    states = optimise(problem_of(model, humanoid, at_height(model, np.full(len(times(30)), 0.96))))
    assert not applied_forces(model, states).any()
    assert furthest_joint(humanoid, states, at_height(model, np.full(len(states), 0.882))) < 0.01


def test_a_stance_that_leans_back_is_brought_over_its_feet(model, humanoid):
    upright, bends = at_height(model, np.full(len(times(30)), 0.882)), np.zeros((1, model.nv))
    bends[0, 4] = -0.1
    for side in ("left", "right"):
        bends[0, model.joint(f"{side}_ankle").dofadr + 1] = 0.1
    poses = humanoid.displace(upright, bends.repeat(len(upright), axis=0))
    poses[:, 2] -= forward_kinematics(humanoid, poses).clearance.min(axis=1)
    problem, ankle = problem_of(model, humanoid, poses), humanoid.bodies.index("left_ankle")
    before, after = (forward_kinematics(humanoid, each[:1]) for each in (poses, problem.poses))
    heel = before.joint_pos[0, ankle, 0] - 0.0435
    assert before.com[0, 0] < heel - 0.02 and heel < after.com[0, 0] < heel + 0.03
    assert_allclose(after.joint_pos[0, ankle], before.joint_pos[0, ankle], atol=0.003)
    assert (problem_of(model, humanoid, upright).poses == upright).all()
    assert not applied_forces(model, optimise(problem)).any()


@pytest.mark.slow
def test_a_cut_is_followed_with_help(model, humanoid, walk):
    poses = walk.poses(humanoid, times(30))
    poses[60:, 1] += 0.6
    states = optimise(problem_of(model, humanoid, poses))
    assert applied_forces(model, states)[40:80].any()
    assert furthest_joint(humanoid, states, poses) < 0.5
    assert furthest_joint(humanoid, states[-10:], poses[-10:]) < 0.15


@pytest.mark.parametrize("knots", [1, 75, 76, 149, 301, 18000])
def test_stretches_cover_the_take_and_overlap_by_whole_windows(model, knots):
    steps = np.arange(knots * SUBSTEPS + 1)
    parts = divide(
        Problem(model, steps, np.sin(steps / 99)[:, None], SUBSTEPS, (), settings := Settings())
    )
    assert (parts[0].poses[0], parts[-1].poses[-1]) == (0, steps[-1])
    assert all(part.knots <= 1.3 * settings.stretch + settings.window for part in parts)
    for earlier, later in pairwise(parts):
        assert earlier.poses[-1] - later.poses[0] == SUBSTEPS * (settings.window - settings.keep)
        assert not earlier.knots % settings.keep and later.knots >= settings.window


@pytest.mark.slow
def test_stretches_join_into_one_take_that_is_the_same_on_any_number_of_cores(
    model, humanoid, walk
):
    poses = walk.poses(humanoid, times(40))
    problem, shares = problem_of(model, humanoid, poses, SHORT_STRETCHES), []
    assert len(divide(problem)) == 2
    states = optimise(problem, tell=shares.append)
    assert (states == optimise(problem, cores=2)).all()
    assert shares == sorted(shares) and shares[-1] == pytest.approx(1)
    assert not applied_forces(model, states).any() and furthest_joint(humanoid, states, poses) < 0.1
    data = mujoco.MjData(model)
    for state, after in pairwise(states):
        mujoco.mj_setState(model, data, state, STATE)
        mujoco.mj_step(model, data)
        assert (data.qpos == after[1 : 1 + model.nq]).all()


def test_the_seed_changes_the_take_a_little(model, humanoid, walk):
    problem = problem_of(model, humanoid, walk.poses(humanoid, times(6)))
    first, again, other = (optimise(replace(problem, settings=Settings(seed=s))) for s in (1, 1, 2))
    assert (first == again).all()
    assert 0 < furthest_joint(humanoid, first, other[:, 1 : 1 + model.nq]) < 0.03


def test_a_capsule_meets_the_floor_with_its_two_round_ends(model):
    shin = Sole(model, model.body("left_knee").id)
    assert_allclose(shin.radii, [0.05, 0.05])
    assert_allclose(np.sort(shin.centres[:, 2]), [-0.355, -0.045], atol=1e-6)


def test_a_glitch_in_the_first_frames_does_not_fling_the_body_away(model, humanoid, walk):
    poses = walk.poses(humanoid, times(30))
    poses[:6, 0] -= np.linspace(1.6, 0, 6)
    solver = Solver(problem := problem_of(model, humanoid, poses))
    flung = solver.guesser.guess(solver.simulator.state_of(poses[0], problem.velocities[0]), 0, 30)
    calm = solver.guesser.opening(30)
    assert np.linalg.norm(solver.simulator.split(calm.states[0])[1][:3]) < 3
    assert solver.costs.distances(calm)[1][-1] < min(solver.costs.distances(flung)[1][-1], 0.5)
