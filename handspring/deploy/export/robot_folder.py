"""A robot's policy as the folder that unitree_rl_mjlab's deployment program reads."""

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import yaml

from handspring.base.errors import InputError, log
from handspring.base.outputs import reserve, writing
from handspring.config.options import Options
from handspring.deploy.export.actor import add_action
from handspring.deploy.export.graph import Graph
from handspring.deploy.export.robot_inputs import (
    REFERENCE,
    Affine,
    needed_inputs,
    observation_parts,
    reading,
)
from handspring.deploy.export.targets import acting_scene, add_targets
from handspring.envs.entities.physics import MAIN
from handspring.envs.scene.scene import CharacterScene
from handspring.envs.scene.scene_file import ACTOR
from handspring.motion.formats.robot_clips import beyondmimic_arrays
from handspring.nets.numpy_net import NumpyNet
from handspring.storage.checkpoint import Tree

POLICY, SETTINGS, MOTION = "exported/policy.onnx", "params/deploy.yaml", "params/motion.npz"
_PHASE = "gait_phase"
_ORDER = [REFERENCE, "motion_anchor_ori_b", "base_ang_vel", "projected_gravity"]
_ORDER += ["joint_pos_rel", "joint_vel_rel", "last_action"]
_PHASE_ROWS = 256
# That program advances its phase whenever it reads it, which it does once more at a reset.
_PHASE_LEAD_STEPS = 2
_MOTION_FPS = 50.0  # the only rate at which it plays a motion

Inputs = list[tuple[str, int, int]]


def write_deployment(tree: Tree, folder: Path, options: Options) -> None:
    for name in (POLICY, SETTINGS, MOTION):
        reserve(folder / name, "--deploy")
    scene = _robot_scene(tree, options)
    model, inputs = _policy(tree, scene)
    settings = yaml.safe_dump(_settings(scene, inputs), sort_keys=False, default_flow_style=None)
    with writing(folder / POLICY, "--deploy") as draft:
        draft.write_bytes(model.SerializeToString())
    with writing(folder / SETTINGS, "--deploy") as draft:
        draft.write_text(settings)
    for name in (POLICY, SETTINGS):
        with suppress(OSError):  # a file of that name is left alone, and some disks have no links
            (folder / Path(name).name).symlink_to(name)
    if not _runs_on_phase(scene) and len(scene.library.clips) == 1:
        arrays: Any = beyondmimic_arrays(scene.library.clips[0], scene.character, _MOTION_FPS)
        with writing(folder / MOTION, "--deploy") as draft:
            np.savez(draft, **arrays)
    if scene.real_robot().clock == _PHASE and not _runs_on_phase(scene):
        log.warning(
            "The clip is not one loop, so the policy reads motion_command. This robot's deployment "
            "program has only a gait_phase, and must be given a way to play the motion."
        )


def _robot_scene(tree: Tree, options: Options) -> CharacterScene:
    stored, agent = tree["environment"], tree["agent"]
    if not ("characters" in stored and stored["characters"][MAIN]["actuators"]["anchor"]):
        raise InputError(
            "--deploy: this policy was not trained for a real robot. Train one with --arg_file "
            "args/g1.txt or args/go2.txt, or with a --robot_file of your own."
        )
    if (
        agent["policy"]["kind"] != "actor"
        or NumpyNet.from_state(agent["networks"]["actor"]).state_sizes
    ):
        raise InputError(
            "--deploy: Unitree's program runs one network with no memory. Train PPO with no "
            "Memory, and give the actor's terms a History instead."
        )
    scene = acting_scene(tree, options)
    if [chain.view for chain in scene.acting.chains] != [scene]:
        raise InputError("--deploy: the policy drives another character too. Train it for one.")
    return scene


def _runs_on_phase(scene: CharacterScene) -> bool:
    return scene.real_robot().clock == _PHASE and scene.library.loops.tolist() == [True]


def _policy(tree: Tree, scene: CharacterScene) -> tuple[onnx.ModelProto, Inputs]:
    agent, (chain,) = tree["agent"], scene.acting.chains
    parts = observation_parts(scene, tree["environment"]["terms"][ACTOR])
    asked: list[Affine] = []

    def note(name: str) -> str:
        asked.append(reading(scene, name))
        return name

    add_targets(trial := Graph(), chain, "", note)  # as the input's width depends on what is read
    if trial.model().graph.input:
        raise InputError("--deploy: an action has inputs of its own. Use only its readings.")
    inputs = given = needed_inputs([*parts, *asked], _ORDER.index)
    if on_phase := _runs_on_phase(scene) and inputs[0][0] == REFERENCE:
        given = [(_PHASE, 2, inputs[0][2]), *inputs[1:]]
    graph, width = Graph(batch=1), sum(size * steps for _, size, steps in given)
    readings = graph.input("obs", width)
    if on_phase:
        split = 2 * given[0][2]
        phases, rest = (
            graph("Slice", readings, [a], [b], [1]) for a, b in ((0, split), (split, width))
        )
        readings = graph("Concat", _reference_at(graph, phases, scene), rest, axis=1)

    matrix = np.hstack([part.matrix(inputs) for part in parts])
    seen = graph("Gemm", readings, matrix, np.concatenate([part.constant for part in parts]))
    action = add_action(
        graph, NumpyNet.from_state(agent["networks"]["actor"]), seen, agent["actions"]
    )

    def read(name: str) -> str:
        value = reading(scene, name)
        return graph("Gemm", readings, value.matrix(inputs), value.constant)

    targets = add_targets(graph, chain, action, read)
    default, scale = map(scene.actuators.values, ("default", "action_scale"))
    graph.output("actions", graph("Div", graph("Sub", targets, default), scale), len(scale))
    model = graph.model()
    model.producer_name, model.producer_version = "handspring", version("handspring")
    return model, given


def _reference_at(graph: Graph, phases: str, scene: CharacterScene) -> str:
    """The clip's angles and speeds for each sine and cosine, from the nearest row of a table."""
    shares = np.arange(_PHASE_ROWS) / _PHASE_ROWS
    times = shares * scene.library.durations[0] - _PHASE_LEAD_STEPS * scene.dt
    states = scene.library.states(np.zeros(_PHASE_ROWS, dtype=int), times)
    clock = np.array([np.sin(2 * np.pi * shares), np.cos(2 * np.pi * shares)])
    rows = graph(
        "ArgMax", graph("MatMul", graph("Reshape", phases, [-1, 2]), clock), axis=1, keepdims=0
    )
    table = np.hstack([states.qpos[:, 7:], states.qvel[:, 6:]])
    return graph("Reshape", graph("Gather", table, rows), [1, -1])


def _settings(scene: CharacterScene, inputs: Inputs) -> dict[str, Any]:
    robot, character = scene.real_robot(), scene.character
    motors = character.physics["motors"]

    def listed(key: str) -> list[float]:
        return robot.values(key).tolist()

    def parameters(name: str) -> dict[str, Any]:
        if name == _PHASE:
            return {"period": float(scene.library.durations[0])}
        anchor = {"anchor_body_name": robot.anchor} if "anchor" in name else {}
        return {"command_name": "motion"} | anchor if name.startswith("motion") else {}

    action = {"clip": None, "joint_names": list(character.joints), "scale": listed("action_scale")}
    return {
        "joint_ids_map": np.argsort(motors).tolist(),
        "step_dt": 1 / robot.rate,
        # That program reads the gains in the order of the motors, and all else in the policy's.
        **{key: [listed(key)[joint] for joint in motors] for key in ("stiffness", "damping")},
        "default_joint_pos": listed("default"),
        "commands": {},
        "actions": {
            "JointPositionAction": action | {"offset": listed("default"), "joint_ids": None}
        },
        "observations": {
            name: {
                "params": parameters(name),
                "clip": None,
                "scale": [1.0] * size,
                "history_length": steps,
            }
            for name, size, steps in inputs
        },
    }
