"""From a checkpoint to an ONNX file. docs/replay.md describes its inputs, outputs and metadata."""

import json
import math
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mujoco
import onnx

from handspring.base.errors import InputError
from handspring.config.options import parse_options
from handspring.deploy.export.actor import add_actor
from handspring.deploy.export.graph import Graph
from handspring.deploy.export.targets import add_targets
from handspring.envs.packing import Packing
from handspring.envs.scene.scene import CharacterScene
from handspring.factories.choosing import load_factory
from handspring.factories.scene import SceneFactory
from handspring.nets.numpy_net import NumpyNet
from handspring.storage.checkpoint import Tree


def write_onnx(tree: Tree, path: Path) -> None:
    if tree["agent"]["policy"]["kind"] != "actor":
        raise InputError(
            f"{tree['config']['agent']['AgentType']}'s policy is not one network, so ONNX cannot "
            "hold it. Export it as .safetensors, for handspring.load_policy."
        )
    graph, actor = Graph(), NumpyNet.from_state(tree["agent"]["networks"]["actor"])
    packing = Packing(parts) if (parts := tree["agent"]["policy"].get("packing")) else None
    action = add_actor(graph, actor, tree["agent"]["actions"], packing)
    factory, observed = tree["environment"], actor.input_size - actor.goal_size
    name = factory["env"] if "env" in factory else factory["scene"]["scene"]
    metadata = {"environment": Path(name).name if ".py:" in name else name}
    metadata["goal_size"] = actor.goal_size
    if packing:
        plain = [part for part in packing.parts if part not in packing.images]
        metadata["observation_layout"] = [[part.key, math.prod(part.shape)] for part in plain]
    elif "env" in factory:
        metadata["observation_layout"] = [["observation", observed]]
    else:
        mode = tree["config"]["agent"]["ActionMode"]
        scene = _scene(factory, mode)
        layout = factory["observation_layout"] or scene.observation_layout()
        if sum(layout.values()) != observed:
            raise InputError(f"{name} changes the observation, so ONNX cannot describe it.")
        if not scene.robot:  # whose targets depend on its state, and are made by --deploy
            add_targets(graph, scene, action, mode, _tracks_clip(scene, factory["edits"]))
        metadata |= {"observation_layout": list(layout.items())} | _describe(scene)

    model = graph.model()
    model.producer_name, model.producer_version = "handspring", version("handspring")
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    path.write_bytes(model.SerializeToString())


def _scene(stored: Tree, mode: Any) -> CharacterScene:
    # Tasks and scene files do not change the servos, so a plain scene stands in and no code is run.
    keys = ["--scene", "imitate_amp"] if ":" in stored["scene"]["scene"] else []
    factory = load_factory(parse_options(keys), stored | {"edits": {}})
    assert isinstance(factory, SceneFactory)
    return factory.make_env(1, mode)


def _tracks_clip(plain: CharacterScene, edits: Tree) -> bool:
    """Whether there is a `clip` command, once a scene file's `edits` are made to `plain`."""
    commands: Tree = {"clip": {}} if plain.clip else {}
    commands |= edits.get("Commands", {})
    return any(
        keys is not None and keys.get("Term", name) == "clip" for name, keys in commands.items()
    )


def _describe(scene: CharacterScene) -> dict[str, Any]:
    return {
        "observation_axes": "world" if scene.controller.world_root_rot else "heading",
        "control_rate": scene.controller.rate / scene.config.frame_skip,
        "end_effectors": scene.character.end_effectors,
        "joints": [_describe_joint(scene, name) for name in scene.character.joints],
        "clips": [
            {"name": Path(clip.name).name, "duration": clip.duration, "loop": bool(clip.loop)}
            for clip in scene.library.clips
        ],
    }


def _describe_joint(scene: CharacterScene, name: str) -> dict[str, Any]:
    """The servo as simulated, where its damping may be less than the controller file's."""
    joint, servo = scene.sim.model.joint(name), scene.sim.model.actuator(name)
    return {
        "name": name,
        "type": "ball" if joint.type[0] == mujoco.mjtJoint.mjJNT_BALL else "hinge",
        "kp": scene.controller.kp[name],
        "kd": -float(servo.biasprm[2]),
        "torque_limit": scene.character.torque_limits[name],
    }
