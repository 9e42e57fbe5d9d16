"""An export rebuilds the joystick's gait from what Unitree's program remembers."""

import json

import numpy as np
import onnxruntime
import pytest

from handspring.cli import main
from handspring.deploy.export.graph import Graph
from handspring.deploy.export.robot_inputs import Reader, action_order
from handspring.deploy.sim2sim.program import RELEASED_STICK
from handspring.envs.scene.scene import EvalSettings
from handspring.envs.scene.scene_file import ACTOR
from tests.support import make_scene

# Held as the program starts, then too slight to count, released until it stands, and held again.
STICKS = np.repeat([[0.8, -0.3, 0.5], [0.05, 0, 0.05], [0, 0, 0], [-0.4, 0, -1]], [14, 9, 40, 6], 0)
ROBOTS = {"quadruped": ("go2", "builtin:trot"), "biped": ("g1", "builtin:walk")}


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "hides_clock"), [("quadruped", False), ("biped", True)])
def test_the_observation_is_trainings_under_either_program(robots, tmp_path, kind, hides_clock):
    edits = {
        "Observations": {"Actor": {"reference_outline": {}}},
        "Commands": {"gait": {"Period": 0.5}},
    }
    (tmp_path / "scene.json").write_text(json.dumps(edits))
    robot, clip = ROBOTS[kind]
    scene = make_scene(
        f"--scene joystick --robot_file args/robots/{robot}.json --motion_file {clip} "
        f"--character_files {robots / kind}.xml --scene_file {tmp_path / 'scene.json'}",
        count=1,
        evaluation=EvalSettings(measured=False),
    )
    read = Reader(graph := Graph(batch=1), scene, scene.library.clips[0])
    graph.output("seen", read.observation(scene.scene_spec.terms[ACTOR]), scene.observer.actor.size)
    graph.split_input("obs", {name: size * steps for name, size, steps in read.inputs})
    network = onnxruntime.InferenceSession(graph.model().SerializeToString())
    joystick, order, rng = scene.clip.stick, action_order(scene), np.random.default_rng(0)
    default, scale = map(scene.actuators.values, ("default", "action_scale"))

    def readings(stick, phase):
        shown = np.linalg.norm(stick) >= RELEASED_STICK or not hides_clock
        return {
            "velocity_commands": stick,
            "gait_phase": shown * np.r_[np.sin(2 * np.pi * phase), np.cos(2 * np.pi * phase)],
            "base_ang_vel": scene.state.qvel[0, 3:6].copy(),
            "projected_gravity": -scene.root_axes[0, 2],
            "joint_pos_rel": (scene.joint_angles[0] - default)[order],
            "joint_vel_rel": scene.joint_velocities[0, order],
            "last_action": ((scene.targets[0] - default) / scale)[order],
        }

    history = []
    for stick in STICKS:
        joystick.history[:, -1] = stick * (np.linalg.norm(stick) >= RELEASED_STICK)
        qpos, qvel = scene.state.qpos, scene.state.qvel
        pose = scene.character.displace(qpos, rng.normal(0, 0.05, qvel.shape))
        pose[:, 2] = 2  # in the air, where it tumbles and cannot fall over
        scene.entity.place(np.arange(1), pose, rng.normal(size=qvel.shape))
        # The program fills its history with a reading that it takes just before the first step.
        history = history or [readings(stick, joystick.phase - scene.dt / scene.clip.period)]
        history.append(readings(stick, joystick.phase))
        given = [
            history[max(len(history) - 1 - age, 0)][name]
            for name, _, steps in read.inputs
            for age in reversed(range(steps))
        ]
        (seen,) = network.run(None, {"obs": np.concatenate(given, dtype=np.float32)[None]})
        np.testing.assert_allclose(seen, scene.observer.observe()["observation"], atol=0.01)
        scene.simulate(np.zeros(scene.action_space.shape))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "model"),
    [("g1_walk", "g1/unitree_mujoco/scene_29dof.xml"), ("go2_walk", "go2/scene.xml")],
)
def test_a_shipped_policy_exports_and_follows_the_stick(outside_data, tmp_path, name, model):
    """It is shipped with its clip and not its gait, so this fails if the gait is made otherwise."""
    model = str(outside_data / "robots" / model)
    main(["export", name, "--deploy", str(tmp_path / "out"), "--character_files", model])
    figures = json.loads((tmp_path / "out/export.json").read_text())["sim2sim"]
    assert figures["stands_still"] == 1 and figures["velocity_error_mps"] < 0.2
