"""An export makes each observation as training does, from the program's readings alone."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from handspring.config.options import parse_options
from handspring.deploy.export.balance import feet_from_com
from handspring.deploy.export.graph import Graph
from handspring.deploy.export.robot_inputs import Reader, action_order
from handspring.envs.scene.scene import EvalSettings
from handspring.envs.scene.scene_file import ACTOR
from handspring.evaluation.trained import open_trained
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.loading import load_character

CRANE = """<mujoco><worldbody><body pos="0 0 2"><freejoint/><geom size=".2"/>
<body pos=".3 0 0" euler="10 20 30"><geom size=".1" pos="0 .2 0"/>
  <joint axis="1 2 3" pos=".1 0 .1" ref="20"/><joint axis="0 1 0" pos="0 .1 0"/>
  <body pos="0 0 -.4"><geom size=".12"/>
    <body pos="0 .1 -.4"><joint axis="1 0 0"/><geom size=".05" pos=".1 0 0"/></body>
</body></body><body pos="-.3 0 0"><geom size=".1"/></body></body></worldbody></mujoco>"""


def session(graph):
    onnx.checker.check_model(model := graph.model())
    return onnxruntime.InferenceSession(model.SerializeToString())


def test_the_kinematics_hold_for_any_tree_of_hinges(tmp_path):
    (tmp_path / "crane.xml").write_text(CRANE.replace("<joint", '<joint actuatorfrcrange="-9 9"'))
    crane, graph, rng = load_character("crane.xml", [tmp_path]), Graph(), np.random.default_rng(0)
    bodies, names = np.arange(len(crane.bodies)), ("angles", "speeds", "spin")
    values = feet_from_com(graph, crane, bodies, *(graph.input(name, 3) for name in names))
    for index, value in enumerate(values):
        graph.output(f"out{index}", value, len(bodies), 3)
    given = rng.normal(size=(3, 20, 3)).astype(np.float32)
    offsets, velocities = session(graph).run(None, dict(zip(names, given, strict=True)))

    def after(seconds):
        turn = rotations.from_rotvec(seconds * given[2].astype(float))
        qpos = np.c_[np.zeros((20, 3)), turn, given[0] + seconds * given[1].astype(float)]
        placed = forward_kinematics(crane, qpos)
        centres = rotations.rotate(placed.body_quat, crane.model.body_ipos[crane.body_ids])
        return placed.joint_pos + centres - placed.com[:, None]

    assert_allclose(offsets, after(0), atol=1e-5)
    assert_allclose(velocities, (after(1e-5) - after(-1e-5)) / 2e-5, atol=1e-4)


def exported_observation(run):
    trained = open_trained(str(run), parse_options([]))
    scene, graph = trained.make_env(1, EvalSettings(measured=False)), Graph(batch=1)
    scene.reset(seed=0)
    scene.start_from_beginning(np.zeros(1, dtype=int))
    read = Reader(graph, scene, scene.library.clips[0])
    seen = read.observation(trained.tree["environment"]["terms"][ACTOR])
    graph.output("seen", seen, scene.observer.actor.size)
    graph.split_input("obs", {name: size * steps for name, size, steps in read.inputs})
    return scene, read, session(graph)


@pytest.mark.parametrize("recipe", ["g1", "go2"])
def test_the_observation_is_trainings_all_along_a_rollout(deployed, recipe):
    scene, read, network = exported_observation(deployed[recipe][0])
    order, rng, history = action_order(scene), np.random.default_rng(0), []
    default, scale = map(scene.actuators.values, ("default", "action_scale"))
    trained, apart = scene.observer.observe()["observation"], []
    for step in range(12):
        angle = 2 * np.pi * (step + 2) * scene.dt / scene.library.durations[0]
        history.append(
            {
                "gait_phase": [np.sin(angle), np.cos(angle)],
                "motion_command": np.r_[
                    read.motion["joint_pos"][step], read.motion["joint_vel"][step]
                ],
                "motion_anchor_ori_b": rotations.to_matrix(scene.clip.anchor_turn())[
                    0, :, :2
                ].ravel(),
                "base_ang_vel": scene.state.qvel[0, 3:6].copy(),
                "projected_gravity": -scene.root_axes[0, 2],
                "joint_pos_rel": (scene.joint_angles[0] - default)[order],
                "joint_vel_rel": scene.joint_velocities[0, order],
                "last_action": ((scene.targets[0] - default) / scale)[order],
            }
        )
        given = [
            history[max(step - age, 0)][name]
            for name, _, steps in read.inputs
            for age in reversed(range(steps))
        ]
        (seen,) = network.run(None, {"obs": np.concatenate(given, dtype=np.float32)[None]})
        apart.append(np.abs(seen - trained))
        action = rng.normal(0, 0.1, (1, len(order)))
        trained = scene.advance(action)[0]["observation"]
    # A gait's table has rows a few milliseconds apart.
    assert np.max(apart) < 1e-3 if recipe == "g1" else np.mean(apart) < 0.01


def test_each_frame_of_a_still_motion_is_told_from_the_others(deployed):
    scene = exported_observation(deployed["g1"][0])[0]
    still = Clip("still", np.array([0, 4.0]), scene.state.qpos[[0, 0]], loop=False)
    read = Reader(graph := Graph(batch=1), scene, still)
    graph.output("frame", read("frame"), dtype="int64")
    graph.split_input("obs", {name: size for name, size, _ in read.inputs})
    network, rows = session(graph), np.c_[read.motion["joint_pos"], read.motion["joint_vel"]]
    assert [network.run(None, {"obs": row[None]})[0][0] for row in rows] == list(range(len(rows)))
    assert len(rows) > 20 and np.ptp(rows, axis=0).max() < 0.002
