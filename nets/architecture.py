"""The layers that a net spec stands for, in order."""

from handspring.nets.images import Image, ImageEncoder
from handspring.nets.layers import Activate, Dense, GoalEncoder, GoalGate, Layer, LayerNorm
from handspring.nets.recurrent import Recurrent
from handspring.nets.spec import NetSpec


def hidden_layers(spec: NetSpec, goal_size: int, images: tuple[Image, ...] = ()) -> list[Layer]:
    """What lies between the normalised inputs, which end with the goal, and the output layer."""
    gating = spec.goal_gating if goal_size and spec.layers else None
    layers: list[Layer] = []
    if gating:
        layers.append(GoalEncoder(goal_size, Dense("gate", gating.shared_units, "relu")))
    for index, image in enumerate(images):
        layers.append(ImageEncoder(index, image, tuple(spec.convolutions or ()), spec.activation))
    if spec.memory:
        layers.append(Recurrent(spec.memory))
    for index, units in enumerate(spec.layers):
        layers.append(Dense(f"hidden{index}", units))
        if spec.layer_norm:
            layers.append(LayerNorm(f"norm{index}"))
        if gating:
            layers.append(GoalGate(index, units, gating.units))
        layers.append(Activate(spec.activation))
    return layers
