"""A robot's policy as the network that Unitree's deployment program runs."""

from importlib.metadata import version

import onnx

from handspring.base.errors import InputError
from handspring.deploy.export.actor import add_action
from handspring.deploy.export.graph import Graph
from handspring.deploy.export.robot_inputs import PHASE, Reader, action_order
from handspring.deploy.export.targets import add_targets
from handspring.envs.scene.scene import CharacterScene
from handspring.envs.scene.scene_file import ACTOR
from handspring.motion.clips.clip import Clip
from handspring.nets.numpy_net import NumpyNet
from handspring.storage.checkpoint import Tree


def robot_policy(tree: Tree, scene: CharacterScene, clip: Clip) -> tuple[onnx.ModelProto, Reader]:
    """The network for following `clip`, and what it reads."""
    agent, (chain,), graph = tree["agent"], scene.acting.chains, Graph(batch=1)
    read, actor = Reader(graph, scene, clip), NumpyNet.from_state(agent["networks"]["actor"])
    seen = read.observation(tree["environment"]["terms"][ACTOR])
    targets = add_targets(graph, chain, add_action(graph, actor, seen, agent["actions"]), read)
    default, scale = map(scene.actuators.values, ("default", "action_scale"))
    actions = graph("Div", graph("Sub", targets, default), scale)
    if read.has_gait:
        # The program can give zeros for the phase, to ask for a stand. The clip has no such place.
        size = graph("ReduceL2", read(PHASE), axes=[1])
        actions = graph("Where", graph("Less", size, 0.5), 0.0, actions)
    graph.output("actions", graph("Gather", actions, action_order(scene), axis=1), len(scale))
    graph.split_input("obs", {name: size * steps for name, size, steps in read.inputs})
    model = graph.model()
    if len(model.graph.input) > 1:
        raise InputError("--deploy: an action has inputs of its own. Use only its readings.")
    model.producer_name, model.producer_version = "handspring", version("handspring")
    return model, read
