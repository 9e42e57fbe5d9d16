"""Whether an agent can use memory, images or several choices, as a run asks it to."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from handspring.envs.protocols import EnvSpec
from handspring.nets.spec import MAX_HIDDEN_WEIGHTS, NetSpec

if TYPE_CHECKING:
    from handspring.agents.configs.base import AgentConfig

_EXAMPLE = '[{"Filters": 16, "Size": 4, "Stride": 2}]'


def inability(agent: "AgentConfig", env: EnvSpec) -> str | None:
    """Why `agent` cannot have the nets that its file describes in `env`, if it cannot."""
    name, readers = agent.agent_type, agent.image_nets()
    if env.choices and not agent.takes_several_choices:
        return f"{name} cannot take MultiDiscrete or MultiBinary actions; use PPO or TRPO"
    if env.packing and not readers:
        return f"this {name} agent cannot learn from images; use PPO, TRPO, SAC or BC"
    for key, net in _nets(agent.model_dump()):
        if net.memory and key not in agent.memory_nets():
            able = " and ".join(agent.memory_nets())
            advice = f"only {able} can" if able else "PPO, AMP, REINFORCE, NPG, TRPO and BC can"
            return f"{key}.Memory: this net of {name} cannot be recurrent ({advice}); leave it out"
        if net.convolutions is not None and not env.packing:
            return f"{key}.Convolutions: the environment shows no image; leave it out"
        if env.packing and key in readers and (problem := _unreadable(net, env)):
            return f"{key}.Convolutions: {problem}"
    return None


def _nets(keys: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, NetSpec]]:
    for key, value in keys.items():
        if key.endswith("Net") and isinstance(value, dict) and "Layers" in value:
            yield prefix + key, NetSpec.model_validate(value)
        elif key == "Learner":
            yield from _nets(value, "Learner.")


def _unreadable(net: NetSpec, env: EnvSpec) -> str | None:
    if net.convolutions is None:
        return f"the environment shows images, so give this key, such as {_EXAMPLE}"
    assert env.packing
    features = 0
    for image in env.packing.images:
        frames, height, width, channels = image.frames()
        shape = [height, width, frames * channels]
        for number, layer in enumerate(net.convolutions, 1):
            if layer.size > min(shape[:2]):
                return (
                    f"layer {number} has a Size of {layer.size}, but the image is only {shape[0]} "
                    f"by {shape[1]} there; lower its Size or an earlier Stride"
                )
            shape = [
                *((side - layer.size) // layer.stride + 1 for side in shape[:2]),
                layer.filters,
            ]
        features += math.prod(shape)
    first = 4 * net.memory.units if net.memory else next(iter(net.layers), 1)
    if features * first > MAX_HIDDEN_WEIGHTS:
        return (
            f"they leave {features:,} features, so the next layer would pass the limit of "
            f"{MAX_HIDDEN_WEIGHTS:,} weights; raise a Stride"
        )
    return None
