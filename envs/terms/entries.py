"""One entry of a scene: the term that it names, its checked keys, and the term once it is built."""

import inspect
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model, model_validator
from pydantic.alias_generators import to_pascal

from handspring.base.errors import InputError, suggest
from handspring.base.user_code import load_by_path
from handspring.base.validation import validate
from handspring.envs.entities.physics import MAIN
from handspring.envs.scene.config import NonNegative, Positive
from handspring.envs.scene.view import MissingPart
from handspring.envs.terms import catalog
from handspring.envs.terms.term import Action, FunctionTerm, Term

During = Literal["training", "evaluation", "always"]


class EntryKeys(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_pascal, extra="forbid", frozen=True, allow_inf_nan=False
    )

    term: str
    """A built-in term's name, or your own as `file.py:name`. By default it is the entry's name."""
    entity: str = MAIN
    """The character that the term reads or acts on. By default it is the main one."""


class ObservationKeys(EntryKeys):
    noise: NonNegative = 0
    """The standard deviation of Gaussian noise that is added to each value during training."""
    history: int = Field(1, ge=1, le=64)
    """How many of the latest steps' values are observed, oldest first."""
    goal: bool = False
    """Whether these values are part of the goal, which comes last and can gate a network."""
    fixed_scale: tuple[float, Positive] | None = None
    """A mean and a standard deviation for the normalizer to keep, in place of learning them."""


class RewardKeys(EntryKeys):
    weight: float = Field(1, ge=-1e12, le=1e12)
    """Multiplies the term. A negative weight makes it a penalty."""
    during: During = "always"
    """Whether the term is paid in training, in evaluations and replays, or in both. A reward that
    only guides training leaves an evaluation's return as it was."""


class TerminationKeys(EntryKeys):
    outcome: Literal["failure", "success", "timeout"] = "failure"
    """What it means when the term ends an episode. After a timeout, the critic's value stands in
    for the rest of the episode."""
    during: During = "always"
    """Whether the term applies in training, in evaluations and replays, or in both."""


class EventKeys(EntryKeys):
    every: tuple[Positive, Positive] | None = None
    """The shortest and the longest wait between events, in seconds."""
    at: Literal["reset", "startup"] | None = None
    """In place of `Every`: act as each episode starts, or once when the environment is seeded."""
    during: During = "training"
    """Whether the event happens in training, in evaluations and replays, or in both."""

    @model_validator(mode="after")
    def _check_timing(self) -> Self:
        if (self.every is None) == (self.at is None):
            raise ValueError('say when it happens, with either "Every": [1, 3] or "At": "reset"')
        return self


@dataclass(frozen=True, eq=False)
class Kind:
    keys: type[EntryKeys]
    built_in: dict[str, catalog.Maker]
    given: int = 1
    """How many of a function's parameters the scene fills: itself, and for an event the `ids`."""
    base: type[Term] | None = None
    """If it is set, a term must be a subclass of this, and not a function."""


_OBSERVATION = Kind(ObservationKeys, catalog.OBSERVATIONS)
KINDS = {
    "Commands": Kind(EntryKeys, catalog.COMMANDS, base=Term),
    "Actions": Kind(EntryKeys, catalog.ACTIONS, base=Action),
    "Observations.Actor": _OBSERVATION,
    "Observations.Critic": _OBSERVATION,
    "Observations.Discriminator": Kind(EntryKeys, catalog.BODY_OBSERVATIONS),
    "Rewards": Kind(RewardKeys, catalog.REWARDS),
    "Terminations": Kind(TerminationKeys, catalog.TERMINATIONS),
    "Events": Kind(EventKeys, catalog.EVENTS, given=2),
}
"""By the section of a scene file that holds them."""


@dataclass(frozen=True)
class Entry:
    place: str
    """Its file, section and name, for messages."""
    maker: catalog.Maker
    keys: Any
    """An instance of the `keys_model` of its maker."""
    parameters: dict[str, Any]

    def applies(self, testing: bool) -> bool:
        return self.keys.during in ("always", "evaluation" if testing else "training")

    def build(self, scene: Any) -> Any:
        """`scene` is any of its views. The term is given that of its own character."""
        if self.keys.entity not in scene.views:
            hint = suggest(self.keys.entity, scene.views)
            raise InputError(f"{self.place}: no character is called {self.keys.entity}. {hint}")
        view = scene.views[self.keys.entity]
        if inspect.isfunction(self.maker):
            return FunctionTerm(view, self.maker, self.parameters)
        try:
            return self.maker(view, **self.parameters)
        except MissingPart as error:
            raise MissingPart(f"{self.place}: {error}") from None

    def value(self, term: Term, count: int) -> np.ndarray:
        """Calls the built term. The result has `count` rows, so it cannot broadcast by mistake."""
        try:
            values = np.asarray(term())
        except InputError as error:
            raise InputError(f"{self.place}: {str(error).rstrip('.')}.") from None
        flat = isinstance(self.keys, (RewardKeys, TerminationKeys))
        if values.shape[:1] != (count,) or (flat and values.ndim > 1) or values.dtype == object:
            wanted = "one number" if flat else "one row"
            raise InputError(
                f"{self.place}: must return an array with {wanted} for each of the {count} "
                f"characters, but its result has the shape {values.shape}."
            )
        return values if flat else values.reshape(count, -1)

    def require_finite(self, values: np.ndarray) -> None:
        if not (finite := np.isfinite(values)).all():
            raise InputError(
                f"{self.place}: gave {values[~finite][0]}. It must give finite values."
            )


def check_entry(section: str, name: str, keys: dict[str, Any], source: str) -> Entry:
    """This runs the user's file, if the entry names one. `keys` must hold `Term`."""
    kind, term, place = KINDS[section], keys["Term"], f"{source}: {section}.{name}"
    if ".py:" in term:
        maker = load_by_path(term)
    elif not (maker := kind.built_in.get(term)):
        raise InputError(
            f"{place}: no term is called {term}. {suggest(term, kind.built_in)} For a term of your "
            'own, add "Term": "file.py:name".'
        )
    is_class = inspect.isclass(maker) and issubclass(maker, kind.base or Term)
    if not (is_class or (inspect.isfunction(maker) and not kind.base)):
        allowed = f"{'a function or ' * (not kind.base)}a subclass"
        base = (kind.base or Term).__name__
        raise InputError(f"{place}: {term} must be {allowed} of handspring.{base}.")
    try:
        model = keys_model(kind, maker)
    except (PydanticUserError, NameError, TypeError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"{place}: {term} has an unusable parameter: {reason}.") from None
    checked = validate(model, keys, source, f"{section}.{name}.")
    parameters = {
        parameter.name: checked if _is_config(parameter) else getattr(checked, parameter.name)
        for parameter in _parameters(kind, maker)
    }
    return Entry(place, maker, checked, parameters)


@cache
def keys_model(kind: Kind, maker: catalog.Maker) -> type[BaseModel]:
    """The keys of its kind, and one for each of the term's parameters."""
    bases, fields = [kind.keys], {}
    for parameter in _parameters(kind, maker):
        if _is_config(parameter):
            bases.insert(0, parameter.annotation)
        elif parameter.name in kind.keys.model_fields:
            raise TypeError(f"every such entry has a key called {parameter.name}, so rename it")
        else:
            empty = parameter.empty
            annotation = Any if parameter.annotation is empty else parameter.annotation
            default = ... if parameter.default is empty else parameter.default
            fields[parameter.name] = (Annotated[annotation, Field()], default)
    return create_model(maker.__name__, __base__=tuple(bases), **fields)  # type: ignore[call-overload]


def _parameters(kind: Kind, maker: catalog.Maker) -> list[inspect.Parameter]:
    function = maker.__init__ if inspect.isclass(maker) else maker
    given = 2 if inspect.isclass(maker) else kind.given
    found = list(inspect.signature(function).parameters.values())[given:]
    # Only these annotations are evaluated, as the scene's may be a name kept for type checkers.
    return [
        p.replace(annotation=eval(p.annotation, function.__globals__))
        if isinstance(p.annotation, str)
        else p
        for p in found
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def _is_config(parameter: inspect.Parameter) -> bool:
    """A task's command takes all its keys as one model."""
    return inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, BaseModel)
