"""The vectorised physics on which characters and robots train, against MuJoCo and NumPy."""

import copy

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from handspring.envs.entities.simulation import Simulation
from handspring.envs.entities.vector import lanes, simulation, stepping
from handspring.envs.entities.vector.simulation import VectorSimulation
from handspring.envs.scene.scene import EvalSettings
from handspring.envs.terms.clips.outline import find_feet
from handspring.envs.terms.general import LimbOverlap
from tests.support import make_scene

COUNT = 11  # which leaves some lanes of the last block spare
HUMANOID = "--scene imitate --motion_file builtin:walk --physics_rate 60 --vector_physics true"
EULER = mujoco.mjtIntegrator.mjINT_EULER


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


@pytest.fixture(params=["robot", "humanoid"])
def scene(request, robots, monkeypatch):
    monkeypatch.setattr(simulation, "touching_pairs", lambda *_: [])
    return make_scene(words(robots) if request.param == "robot" else HUMANOID, COUNT)


def pair(scene, step, substeps, integrator=None):
    """The same bodies in both simulators: in the floor, past their stops, with odd masses."""
    model, rng = copy.copy(scene.sim.model), np.random.default_rng(0)
    model.opt.timestep, model.opt.tolerance = step, 1e-10
    model.opt.integrator = model.opt.integrator if integrator is None else integrator
    model.geom_conaffinity[1:] = model.body_conaffinity[1:] = 0
    model.geom_contype[0] = model.body_contype[0] = 0
    stopped = scene.character.hinges[1:3]
    model.jnt_range[stopped], model.jnt_limited[stopped] = (-0.05, 0.05), True

    def near(qpos, deviation):
        moves = rng.normal(0, deviation, (COUNT, model.nv)) * (np.arange(model.nv) > 5)
        return scene.character.displace(qpos, moves)

    qpos = near(scene.state.qpos, 0.05)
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
    targets = near(qpos, 0.5)[:, 7:]
    targets[::2, scene.character.quat_columns[1:] - 7] *= -1  # which are the same rotations
    return both, targets


@pytest.mark.slow
def test_a_converged_step_has_mujocos_accelerations(scene, monkeypatch):
    monkeypatch.setattr(stepping, "NEWTON_ROUNDS", 60)
    (plain, vector), targets = pair(scene, 1e-6, 1, EULER)
    plain.batch.bind("qacc")
    plain.step(targets), vector.step(targets)
    assert plain.characters["character"].on_floor.any(axis=1).mean() > 0.5
    wanted = plain.batch.bind("qacc")
    assert_allclose(vector.batch.qacc, wanted, atol=2e-3 * np.abs(wanted).max())


@pytest.mark.slow
def test_a_control_step_is_as_near_to_fine_steps_as_mujocos_own(scene):
    step, substeps = scene.sim.model.opt.timestep, scene.sim.substeps
    (coarse, vector), targets = pair(scene, step, substeps)
    (fine, _), _ = pair(scene, step / 10, substeps * 10, EULER)
    coarse.halve_steps(lanes.WIDTH), vector.halve_steps(lanes.WIDTH)
    for sim in (coarse, vector, fine):
        sim.step(targets)
    for copies in np.split(np.arange(COUNT), [lanes.WIDTH]):
        errors = (np.abs(sim.batch.qpos - fine.batch.qpos)[copies] for sim in (vector, coarse))
        assert next(errors).mean() < 1.25 * next(errors).mean()


def test_what_is_read_of_the_bodies_is_mujocos(scene):
    both, _ = pair(scene, 0.005, 4)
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
def test_an_arm_that_is_driven_into_the_body_is_held_back_and_charged(monkeypatch):
    ends, charges = [], []
    for pairs in (simulation.touching_pairs, lambda *_: []):
        monkeypatch.setattr(simulation, "touching_pairs", pairs)
        scene = make_scene(HUMANOID, 1)
        pose = scene.own.rest_pose()[None] + 50 * (np.arange(scene.sim.model.nq) == 2)
        scene.entity.place(np.arange(1), pose)
        inwards = np.zeros((1, scene.sim.model.nv))
        inwards[0, scene.sim.model.joint("left_shoulder").dofadr] = -0.3
        scene.sim.step(scene.character.displace(pose, -inwards)[:, 7:])
        charges.append(LimbOverlap(scene)()[0])
        for _ in range(20):
            scene.sim.step(scene.character.displace(pose, inwards)[:, 7:])
        charges.append(LimbOverlap(scene)()[0])
        ends.append(scene.character.difference(pose, scene.state.qpos)[inwards < 0])
    assert ends[1] + 0.05 < ends[0] < 0
    assert charges[1] > charges[0] + 0.2 and charges[2:] == [0, 0]


def test_an_episode_that_is_over_earns_nothing_until_it_ends_on_the_next_beat():
    scene = make_scene(
        "--scene imitate --motion_file builtin:walk --restart_every 3 --pose_fail_dist 0.2", 2
    )
    still = np.zeros(scene.action_space.shape)
    sound = scene.entity.qpos.copy()
    scene.entity.place(np.arange(1), np.r_[0, 0, 0.1, 0.5**0.5, 0.5**0.5, 0, 0, sound[0, 7:]])
    steps = [scene.step(still)]
    scene.entity.place(np.arange(1), scene.reference.qpos[:1])  # it is too late to get up
    scene.set_state(copy.deepcopy(scene.get_state()))
    steps += [scene.step(still) for _ in range(3)]
    rewards, terminated = (np.array([step[index] for step in steps]) for index in (1, 2))
    assert terminated.T.tolist() == [[False, False, True, False], [False] * 4]
    assert (rewards > 0).T.tolist() == [[False, False, False, True], [True] * 4]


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
