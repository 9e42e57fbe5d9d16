"""The derivatives of contacts between any two shapes, against finite differences."""

import mujoco
import numpy as np
import pytest

from handspring.optimiser.physics.derivatives import Differentiator
from handspring.optimiser.physics.layout import Layout
from handspring.optimiser.physics.rollout import Simulator

_WEDGE = "-.3 -.3 -.1  .3 -.3 -.1  -.3 .3 -.1  .3 .3 -.1  -.3 -.3 .1  -.3 .3 .1"
_BALL, _ROD = 'size=".1"', 'type="capsule" size=".05 .2"'
_BRICK, _TABLE = 'type="box" size=".1 .06 .05"', 'type="box" size=".3 .3 .1"'
# The lower shape, the upper one, and where that is. They overlap by about a millimetre.
_PAIRS = {
    "ball on ball": (_BALL, _BALL, ".12 0 .159"),
    "ball on face": (_TABLE, _BALL, ".05 .1 .199"),
    "ball on edge": (_TABLE, _BALL, ".36 .1 .179"),
    "ball on skin": (_TABLE + ' margin=".004"', _BALL, ".362 .1 .182"),
    "ball on mesh": ('type="mesh" mesh="wedge"', _BALL, "0 0 .1044"),
    "crossed rods": (_ROD + ' euler="90 0 0"', _ROD + ' euler="0 90 20"', ".03 .02 .099"),
    "rod on edge": (_TABLE, _ROD + ' euler="0 120 0"', ".3245 0 .1424"),
    "corner on face": (_TABLE, _BRICK + ' euler="20 20 0"', "0 0 .1958"),
}


def scene(lower, upper, place, is_loose):
    """The upper shape is the hand of an arm, whose servo presses it on the lower one."""
    return mujoco.MjModel.from_xml_string(f"""<mujoco>
        <option timestep="0.008" jacobian="dense" tolerance="1e-12" ccd_tolerance="1e-12"/>
        <asset><mesh name="wedge" vertex="{_WEDGE}"/></asset><default><geom mass="2"/></default>
        <worldbody><body pos="{place}"><freejoint/><geom size=".05" pos="0 .4 .4"/>
          <body><joint name="arm" axis="1 1 0" pos="0 .2 .2" armature=".1"/><geom {upper}/></body>
        </body><body>{"<freejoint/>" * is_loose}<geom {lower}/></body></worldbody>
        <actuator><position joint="arm" kp="50" kv="2"/></actuator></mujoco>""")


@pytest.mark.parametrize("is_loose", [False, True], ids=["fixed", "loose"])
@pytest.mark.parametrize("pair", _PAIRS)
def test_the_derivatives_are_those_of_mujocos_step(pair, is_loose):
    model = scene(*_PAIRS[pair], is_loose)
    layout, nv = Layout(model), model.nv
    simulator = Simulator(layout, np.tile(model.qpos0, (2, 1)), 1)
    qvel = np.random.default_rng(0).normal(scale=0.3, size=nv) - np.eye(nv)[2]

    def step(nudge):
        qpos = layout.displace(model.qpos0[None], nudge[None, :nv])[0]
        start = simulator.state_of(qpos, qvel + nudge[nv:])
        return simulator.run(start, 0, 1, lambda *_: np.zeros(nv))

    trace = step(np.zeros(2 * nv))
    assert trace.constraints[0].force.sum() > 10
    ends = [simulator.split(step(nudge).states[-1])[1] for nudge in 1e-6 * np.eye(2 * nv)]
    wanted = (np.array(ends) - simulator.split(trace.states[-1])[1]).T / 1e-6
    found = Differentiator(simulator).transitions(trace)[0, nv:, : 2 * nv]
    # Moves along the normal are left out, as their stiffness would hide any other fault.
    normal = trace.constraints[0].jacobian.reshape(-1, nv).mean(axis=0)
    sideways = np.eye(nv) - np.outer(normal, normal) / (normal @ normal)
    for block, keep in (
        (slice(nv), sideways),
        (slice(nv), np.eye(nv)),
        (slice(nv, None), np.eye(nv)),
    ):
        error = np.linalg.norm((found - wanted)[:, block] @ keep)
        assert error < 0.05 * np.linalg.norm(wanted[:, block] @ keep)
