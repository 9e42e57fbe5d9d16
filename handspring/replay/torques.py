"""The torques that the servos applied during a control step."""

import mujoco
import numpy as np


def mean_torques(
    model: mujoco.MjModel, data: mujoco.MjData, state: np.ndarray, targets: np.ndarray, dt: float
) -> np.ndarray:
    """The mean torque on each degree of freedom, found by simulating the step again.

    `state` is the row of `Batch.state` from before the step.
    """
    torques = np.empty((round(dt / model.opt.timestep), model.nv))
    mujoco.mj_setState(model, data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
    data.ctrl[:] = targets
    for row in torques:
        mujoco.mj_step(model, data)
        row[:] = data.qfrc_actuator
    return torques.mean(axis=0)
