import mujoco
import numpy as np
import pytest

from handspring.envs.entities.physics import Entities, build_model
from handspring.envs.scene.scene import EvalSettings
from tests.support import make_scene


def floating(humanoid, substeps):
    model = build_model(Entities.alone(humanoid), substeps)
    model.opt.gravity[:] = 0
    data = mujoco.MjData(model)
    data.qpos[2] = 5
    return model, data


def torque_shares(humanoid, model, data):
    """Of each limit, in the last step: found from the motion, not from what the servos report."""
    torques = np.zeros(model.nv)
    mujoco.mj_mulM(model, data, torques, data.qacc)
    torques += data.qfrc_bias - data.qfrc_passive - data.qfrc_constraint
    sizes = [np.linalg.norm(torques[model.dof_jntid == model.joint(j).id]) for j in humanoid.joints]
    return np.array(sizes) / [humanoid.torque_limits[joint] for joint in humanoid.joints]


@pytest.mark.parametrize("substeps", [2, 4, 16])
def test_torque_reaches_its_limit_and_never_exceeds_it(humanoid, substeps):
    model, data = floating(humanoid, substeps)
    model.opt.gravity[2], data.qpos[2] = -9.81, 1.5  # landings are the hard case
    rng, peak = np.random.default_rng(0), 0
    for step in range(60 * substeps):
        if step % substeps == 0:
            data.ctrl = humanoid.displace(model.qpos0[None], rng.normal(size=(1, model.nv)))[0, 7:]
        mujoco.mj_step(model, data)
        peak = np.maximum(peak, torque_shares(humanoid, model, data))
    assert peak == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("substeps", [2, 4])
def test_saturated_servos_settle_without_chatter(humanoid, walk, substeps):
    model, data = floating(humanoid, substeps)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT  # limbs may start tangled
    data.ctrl = walk.qpos[0, 7:]
    far_off = np.random.default_rng(0).normal(0, 0.6, (1, model.nv))
    data.qpos[7:] = humanoid.displace(walk.qpos[:1], far_off)[0, 7:]
    mujoco.mj_step(model, data)
    assert (torque_shares(humanoid, model, data) > 0.999).sum() > 6
    mujoco.mj_step(model, data, 60 * substeps)
    assert np.abs(data.qvel[6:]).max() < 0.05
    assert np.abs(humanoid.difference(data.qpos[None], walk.qpos[:1])[0, 6:]).max() < 0.05


def test_hinge_limits_and_self_collision_hold(humanoid):
    model, data = floating(humanoid, 4)
    targets = np.zeros((1, model.nv))
    targets[0, model.joint("right_knee").dofadr] = 1.5
    targets[0, model.joint("right_hip").dofadr] = 0.4
    targets[0, model.joint("left_hip").dofadr] = -0.4
    data.ctrl = humanoid.displace(model.qpos0[None], targets)[0, 7:]
    mujoco.mj_step(model, data, 120)
    assert data.joint("right_knee").qpos[0] < 0.1
    touching = {model.geom(geom).name.split("_")[0] for geom in data.contact.geom.ravel()}
    assert touching == {"left", "right"}
    assert data.contact.dist.min() > -0.02


def test_a_blown_up_simulation_is_flagged_and_restarted_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene = make_scene("--scene imitate_amp")
    scene.sim.batch.qvel[1] = 1e12
    still = np.zeros(scene.action_space.shape)
    observation, _, terminated, truncated, info = scene.step(still)
    assert info["invalid"].tolist() == truncated.tolist() == [False, True, False, False]
    assert not terminated.any()
    assert np.isfinite(observation).all() and np.isfinite(info["features"]).all()
    assert not scene.step(still)[-1]["invalid"].any()
    assert not list(tmp_path.iterdir())


def test_a_share_of_training_environments_takes_half_steps():
    def poses(evaluation):
        scene = make_scene("--scene imitate --half_step_share 0.5", count=4, evaluation=evaluation)
        for _ in range(5):
            scene.step(np.zeros(scene.action_space.shape))
        return scene.entity.state.qpos

    mixed, halved, whole = poses(None), poses(EvalSettings(refine=2)), poses(EvalSettings())
    np.testing.assert_array_equal(mixed, [*halved[:2], *whole[2:]])
    assert np.abs(halved - whole).max(axis=1).min() > 1e-4


@pytest.mark.parametrize("counts", [[1] * 8, [3, 3, 2], [8]])
def test_the_share_of_half_steps_holds_over_all_ranks(counts):
    halved = 0
    for rank, count in enumerate(counts):
        scene = make_scene("--scene imitate --half_step_share 0.25", count=count)
        scene.set_first_index(sum(counts[:rank]))
        halved += (scene.sim.batch.expand("opt.timestep") < scene.sim.model.opt.timestep).sum()
    assert halved == 2
