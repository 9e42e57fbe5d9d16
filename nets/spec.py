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
_RECURRENT_OR_IMAGE = ("lstm", "gru", "rnn", "conv", "cnn")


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

    @model_validator(mode="before")
    @classmethod
    def _refuse_other_layers(cls, data: Any) -> Any:
        layers = str(data.get("Layers", "")).lower() if isinstance(data, dict) else ""
        if any(word in layers for word in _RECURRENT_OR_IMAGE):
            raise ValueError("recurrent and image layers are not supported; list dense widths")
        return data

    @model_validator(mode="after")
    def _limit_size(self) -> Self:
        if (
            sum(a * b for a, b in zip(self.layers, self.layers[1:], strict=False))
            > MAX_HIDDEN_WEIGHTS
        ):
            raise ValueError(f"more than {MAX_HIDDEN_WEIGHTS:,} hidden weights, the limit")
        return self
