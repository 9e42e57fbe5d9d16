"""The graph from an action to servo targets, which the scene's action terms write themselves."""

from handspring.base.errors import InputError
from handspring.config.options import Options
from handspring.deploy.export.graph import Graph
from handspring.envs.scene.managers.actions import Chain
from handspring.envs.scene.scene import CharacterScene
from handspring.envs.scene.scene_file import ACTOR, user_code_in, with_code
from handspring.envs.tasks.compiler import pinned
from handspring.envs.terms.term import Read
from handspring.factories.choosing import load_factory
from handspring.factories.scene import SceneFactory
from handspring.storage.checkpoint import Tree


def acting_scene(tree: Tree, options: Options) -> CharacterScene:
    """The stored scene. Of a user's code, only an action's shapes an export and must be named."""
    stored = tree["environment"]
    terms, keys = stored["terms"], stored["scene"]
    if not (options.scene.scene_file or user_code_in({"Actions": terms["Actions"]})):
        built_in = {
            part: {name: own for name, own in terms[part].items() if _is_built_in(own["Term"])}
            for part in ("Commands", "Actions", ACTOR)
        }
        keys = keys if _is_built_in(keys["scene"]) else keys | {"scene": "imitate"}
        stored = stored | {"terms": built_in, "edits": {}, "scene": keys}
    factory = load_factory(options, stored)
    assert isinstance(factory, SceneFactory)
    trained = pinned({"Actions": terms["Actions"]}, "The checkpoint")  # with any newer keys
    if with_code(factory.spec.terms)["Actions"] != trained["Actions"]:
        raise InputError("--scene_file: its Actions are not those of training. Name the run's own.")
    return factory.make_env(1)


def _is_built_in(term: str) -> bool:
    return ".py:" not in term and term != "task_goal"


def add_targets(graph: Graph, chain: Chain, action: str, read: Read) -> str:
    values = graph("Slice", action, [chain.columns.start], [chain.columns.stop], [1])
    for entry, term in chain.terms:
        try:
            values = term.in_onnx(graph, values, read)
        except NotImplementedError:
            raise InputError(f"{entry.place}: give it an in_onnx method to export it.") from None
    return values
