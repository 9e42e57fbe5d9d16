"""The vectorised physics on which robots train, against MuJoCo and NumPy."""

import copy

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from handspring.envs.entities.simulation import Simulation
from handspring.envs.entities.vector import lanes, stepping
from handspring.envs.entities.vector.simulation import VectorSimulation
from handspring.envs.scene.scene import EvalSettings
from handspring.envs.terms.clips.outline import find_feet
from tests.support import make_scene

COUNT = 11  # which leaves some lanes of the last block spare


def words(robots, more=""):
    return (
        "--scene robot --robot_file args/robots/g1.json --physics_rate 200 --vector_physics true "
        f"--character_files {robots / 'biped.xml'} --motion_file {robots / 'walk.csv'} "
        f"--motion_fps 60 --leads none {more}"
    )


def test_compiled_arithmetic_is_numpys():
    rng = np.random.default_rng(0)
    memory = lanes.Memory({"x": (3, 2), "y": (4,), "total": (2,)}, COUNT)
    memory["x"] = x = rng.uniform(-20, 20, (COUNT, 3, 2))

    def record(kernel):
        a, b = kernel.load("x")[0]
        kernel.store(
            "y", [*lanes.sine_and_cosine(a), lanes.clip(a * 1 + 0 * b, -3, abs(b)), 2 - a / 4]
        )
        with kernel.loop(3) as row:
            kernel.store("total", kernel.load("total") + kernel.load("x", row))

    lanes.compile_kernel(record, memory)(memory.blocks)
    a, b = x[:, 0].T
    assert_allclose(memory["y"].T, [np.sin(a), np.cos(a), a.clip(-3, abs(b)), 2 - a / 4], atol=1e-5)
    assert_allclose(memory["total"], x.sum(axis=1), atol=1e-5)


def pair(robots, step, substeps):
    """The same robots in both simulators: in the floor, past their stops, with odd masses."""
    scene, rng = make_scene(words(robots), COUNT), np.random.default_rng(0)
    model = copy.copy(scene.sim.model)
    model.opt.timestep, model.opt.tolerance = step, 1e-10
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    model.geom_conaffinity[1:] = 0
    model.jnt_range[2:4] = -0.05, 0.05
    model.jnt_limited[2:4] = True
    qpos = scene.state.qpos + rng.normal(0, 0.05, (COUNT, model.nq)) * (np.arange(model.nq) > 6)
    qpos[:, 2] -= rng.uniform(0, 0.01, COUNT)
    qvel = scene.state.qvel + rng.normal(0, 0.3, (COUNT, model.nv))
    qvel[:, -1] = rng.uniform(-45, 45, COUNT)  # at which a motor loses torque
    masses, friction = rng.uniform(0.8, 1.2, (COUNT, model.nbody)), rng.uniform(0.3, 1.2, COUNT)
    both, everyone = [], np.arange(COUNT)
    for kind in (Simulation, VectorSimulation):
        both.append(sim := kind(scene.scene_spec.entities, model, COUNT, substeps))
        sim.batch.expand("body_mass")[:] *= masses
        sim.batch.expand("body_ipos")[:, 1] += 0.02
        sim.update_constants(everyone)
        if kind is Simulation:  # in the other, a copy's constraints are as soft as the model's
            for name in ("body_invweight0", "dof_invweight0"):
                sim.batch.expand(name)[:] = getattr(model, name)
        sim.set_friction(everyone, friction)
        sim.characters["character"].place(everyone, qpos, qvel)
    return both, qpos[:, 7:] + rng.normal(0, 0.5, (COUNT, model.nu))


@pytest.mark.slow
def test_a_converged_step_has_mujocos_accelerations(robots, monkeypatch):
    monkeypatch.setattr(stepping, "NEWTON_ROUNDS", 60)
    (plain, vector), targets = pair(robots, 1e-6, 1)  # so short that implicit damping adds nothing
    plain.batch.bind("qacc")
    plain.step(targets), vector.step(targets)
    assert plain.characters["character"].on_floor.any(axis=1).mean() > 0.5
    wanted = plain.batch.bind("qacc")
    assert_allclose(vector.batch.qacc, wanted, atol=2e-3 * np.abs(wanted).max())


@pytest.mark.slow
def test_a_control_step_is_as_near_to_fine_steps_as_mujocos_own(robots):
    (coarse, vector), targets = pair(robots, 0.005, 4)
    (fine, _), _ = pair(robots, 0.0005, 40)
    coarse.batch.expand("opt.integrator")[:] = mujoco.mjtIntegrator.mjINT_IMPLICITFAST.value
    for sim in (coarse, vector, fine):
        sim.step(targets)
    own, theirs = (np.abs(sim.batch.qpos - fine.batch.qpos).mean() for sim in (vector, coarse))
    assert own < 1.25 * theirs


def test_what_is_read_of_the_bodies_is_mujocos(robots):
    both, _ = pair(robots, 0.005, 4)
    plain, vector = (sim.characters["character"] for sim in both)
    for entity in (plain, vector):
        entity.push(np.array([2, 9]), np.array([[1.0, 0, 0], [0, 2, 0]]))
    for name in ("com", "body_pos", "body_vel", "on_floor"):
        assert_allclose(getattr(vector, name), getattr(plain, name), atol=2e-5, err_msg=name)
    for own, theirs in zip(vector.state, plain.state, strict=True):
        assert_allclose(own, theirs, atol=2e-5)


@pytest.mark.slow
def test_legs_that_are_driven_together_do_not_pass_through_each_other(robots):
    scene = make_scene(words(robots), 1)
    sim, names, entity = scene.sim, scene.character.joints, scene.entity
    pose = scene.own.rest_pose() + 50 * (np.arange(sim.model.nq) == 2)
    entity.place(np.arange(1), pose[None])
    apart = np.diff(scene.body_positions[0, find_feet(scene.character), 1])
    targets = pose[None, 7:].copy()
    targets[0, [names.index(f"{side}_hip_roll_joint") for side in ("left", "right")]] = -0.3, 0.3
    for _ in range(40):
        sim.step(targets)
    feet = scene.to_heading_frame(scene.body_positions[:, find_feet(scene.character)])
    assert np.diff(feet[0, :, 1]) * apart > 0


@pytest.mark.slow
def test_a_resumed_scene_goes_on_bit_for_bit_and_survives_a_blow_up(robots):
    first, second = (make_scene(words(robots, "--time_lim_max 0.1"), COUNT) for _ in range(2))
    actions = np.random.default_rng(0).normal(0, 0.2, (16, *first.action_space.shape))
    for action in actions[:8]:
        first.step(action)
    second.set_state(copy.deepcopy(first.get_state()))
    for action in actions[8:]:
        one, two = first.step(action), second.step(action)
        assert_array_equal(one[0]["critic_observation"], two[0]["critic_observation"])
    first.entity.qvel[3] = 1e20
    seen, *_, info = first.step(actions[0])
    assert np.flatnonzero(info["invalid"]).tolist() == [3]
    assert np.isfinite(seen["observation"]).all()


def test_evaluation_and_other_scenes_keep_to_mujoco(robots):
    assert type(make_scene(words(robots), evaluation=EvalSettings()).sim) is Simulation
    rough = make_scene(words(robots, "--terrain rough"))
    assert (type(rough.sim), rough.needs_mujoco) == (Simulation, "terrain")


def test_an_exact_latency_delivers_each_target_whole_and_late(robots):
    scene = make_scene(words(robots), 2)
    latency, start = scene.events.terms["latency"], scene.joint_angles.copy()
    latency.steps[:] = 0.5, 1.25
    arrived = np.concatenate([latency.delayed(start + step) for step in (1, 2, 3)]) - start
    assert_allclose(
        arrived[..., 0].T,
        [[0] * 2 + [1] * 4 + [2] * 4 + [3] * 2, [0] * 5 + [1] * 4 + [2] * 3],
        atol=1e-9,
    )
