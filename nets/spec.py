"""The JSON description of a network's hidden layers."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_pascal

from handspring.nets.activations import Activation

MAX_UNITS = 8192
MAX_LAYERS = 16
MAX_HIDDEN_WEIGHTS = 50_000_000

Units = Annotated[int, Field(ge=1, le=MAX_UNITS)]
Initializer = Literal["glorot_uniform", "he_uniform", "he_normal", "lecun_normal", "orthogonal"]
_OTHER_KEYS = dict.fromkeys(["lstm", "gru", "rnn"], 'recurrent layers go under "Memory"')
_OTHER_KEYS |= dict.fromkeys(["conv", "cnn"], 'image layers go under "Convolutions"')


class JsonConfig(BaseModel):
    """A part of an agent file: keys in DeepMimic's style, and no others."""

    model_config = ConfigDict(
        alias_generator=to_pascal,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,  # a launch uses one agent's classes, out of dozens
    )


class GoalGating(JsonConfig):
    shared_units: Units = 128
    """The width of the first layer that the goal passes through, which all gates share."""
    units: Units = 64
    """The width of each gate. Every hidden layer has one, which computes its scale and its bias."""


class Memory(JsonConfig):
    kind: Literal["gru", "lstm"] = "gru"
    """The kind of recurrent layer."""
    units: int = Field(64, ge=1, le=2048)
    """Its width."""


class Convolution(JsonConfig):
    filters: int = Field(ge=1, le=512)
    """The number of channels that the layer gives."""
    size: int = Field(3, ge=1, le=32)
    """The height and the width of each filter, in pixels. The image is not padded."""
    stride: int = Field(1, ge=1, le=32)
    """The number of pixels by which a filter moves at a time."""


def _is_unset(value: Any) -> bool:
    """Such keys are not written, so that a spec equals one from a checkpoint that lacks them."""
    return value is None


class NetSpec(JsonConfig):
    layers: list[Units] = Field(max_length=MAX_LAYERS)
    """The widths of the hidden layers. An empty list makes a linear model."""
    activation: Activation = "relu"
    """The activation of every hidden layer. `gelu` is the tanh approximation."""
    initializer: Initializer = "glorot_uniform"
    """How the hidden layers' weights are drawn at the start."""
    layer_norm: bool = False
    """Normalise each hidden layer before its activation."""
    goal_gating: GoalGating | None = None
    """Let the goal scale and shift each hidden layer. This has no effect where there is no goal."""
    convolutions: list[Convolution] | None = Field(
        None, max_length=MAX_LAYERS, exclude_if=_is_unset
    )
    """The convolutional layers through which each image passes first. An empty list flattens the
    images. Give this key if, and only if, the environment shows images."""
    memory: Memory | None = Field(None, exclude_if=_is_unset)
    """A recurrent layer, which comes after any convolutions and before `Layers`."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_other_layers(cls, data: Any) -> Any:
        layers = str(data.get("Layers", "")).lower() if isinstance(data, dict) else ""
        for word, place in _OTHER_KEYS.items():
            if word in layers:
                raise ValueError(f"Layers lists only the widths of dense layers; {place}")
        return data

    @model_validator(mode="after")
    def _limit_size(self) -> Self:
        if (
            sum(a * b for a, b in zip(self.layers, self.layers[1:], strict=False))
            > MAX_HIDDEN_WEIGHTS
        ):
            raise ValueError(f"more than {MAX_HIDDEN_WEIGHTS:,} hidden weights, the limit")
        return self
