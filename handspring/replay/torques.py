"""The torques that the servos applied during a control step."""

import mujoco
import numpy as np


def mean_torques(
    model: mujoco.MjModel, data: mujoco.MjData, state: np.ndarray, targets: np.ndarray, dt: float
) -> np.ndarray:
    """[nv] found by simulating the step again from `state`, a row of `Batch.state`.

    `qfrc_actuator` will not do: it is a servo's pull at the start of a physics step, while the
    integrator applies its pull at the end. So take what the motion leaves unexplained.
    """
    step, inertial = model.opt.timestep, np.empty(model.nv)
    torques = np.empty((round(dt / step), model.nv))
    mujoco.mj_setState(model, data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
    data.ctrl[:] = targets
    for row in torques:
        mujoco.mj_step(model, data)
        mujoco.mj_mulM(model, data, inertial, data.qacc)
        # The joints' own dampers and springs also act at the end of the step.
        stiffening = (
            model.dof_damping * data.qacc + model.jnt_stiffness[model.dof_jntid] * data.qvel
        )
        passive = data.qfrc_passive - step * stiffening
        row[:] = inertial + data.qfrc_bias - passive - data.qfrc_constraint
    return torques.mean(axis=0)
