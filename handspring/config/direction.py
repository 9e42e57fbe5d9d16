"""How a take is directed: the flags of `handspring simulate`, and the file of `--direction`."""

from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_pascal

from handspring.base.files import MAX_CONFIG_BYTES, read_json, user_path
from handspring.base.validation import validate
from handspring.config.arguments import REPEATED
from handspring.config.options import OptionsModel

_MOST_EVENTS, _MOST_KEYS = 200, 10_000

Time = Annotated[float, Field(ge=0, le=3600)]
Impulse = Annotated[float, Field(ge=-5000, le=5000)]
Gravity = Annotated[float, Field(ge=0, le=50)]
Mass = Annotated[float, Field(ge=0.1, le=10)]
Strength = Annotated[float, Field(ge=0.01, le=10)]


def _in_order(keys: list[tuple[float, Any]]) -> list[tuple[float, Any]]:
    for (earlier, _), (later, _) in pairwise(keys):
        if later < earlier:
            raise ValueError(f"the key at {later:g} s follows one at {earlier:g} s. Sort the keys")
    return keys


def _track(value: Any) -> tuple[object, ...]:
    """The annotations of a list of [time, value] keys, for which one value may stand."""
    either = value | list[tuple[Time, value]]
    as_keys = BeforeValidator(
        lambda given: given if isinstance(given, (list, tuple)) else [(0, given)], either
    )
    return Field(max_length=_MOST_KEYS), AfterValidator(_in_order), as_keys


class _Part(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_pascal,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
    )


class Hit(_Part):
    """A blow or a shove, which the character does not see coming."""

    time: Time
    """The second of the clip at which it begins."""
    body: str
    """One of the character's bodies, such as `chest`, or any bone of the clip's own rig."""
    impulse: tuple[Impulse, Impulse, Impulse]
    """Along X, Y and Z, in newton seconds. The humanoid weighs 45 kg, so 45 gives it 1 m/s."""
    seconds: float = Field(0.1, gt=0, le=5)
    """How long the force lasts."""
    axes: Literal["take", "file"] | None = None
    """The axes of this hit, if they are not the timeline's."""


class Limp(_Part):
    """The muscles let go, or take hold again."""

    time: Time
    """The second of the clip at which the change begins."""
    seconds: float = Field(0, ge=0, le=60)
    """How long the change takes."""
    bodies: list[str] = Field([], max_length=_MOST_EVENTS)
    """These bodies or bones go limp, with all that hangs from them. With none, the whole body
    does."""
    amount: float = Field(1, ge=0, le=1)
    """How limp they become. At 0 they follow the clip again."""


class Direction(_Part):
    """What happens to a character, and when.

    `Strength`, `Mass` and `Gravity` each take one number, or a list of [second, number] keys that
    are joined by straight lines.
    """

    axes: Literal["take", "file"] = "take"
    """The axes of the hits. Those of a `.txt` take have X ahead, Y up and Z to the right, as the
    clip starts. With `file`, they are those of the clip's own file."""
    hits: list[Hit] = Field([], max_length=_MOST_EVENTS)
    """Blows and shoves."""
    limp: list[Limp] = Field([], max_length=_MOST_EVENTS)
    """When the body, or a part of it, goes limp."""
    strength: Annotated[list[tuple[Time, Strength]], *_track(Strength)] = []
    """Multiplies the greatest torque of every joint."""
    mass: Annotated[list[tuple[Time, Mass]], *_track(Mass)] = []
    """Multiplies the mass of every body."""
    gravity: Annotated[list[tuple[Time, Gravity]], *_track(Gravity)] = []
    """In m/s². The Earth's is 9.81, and the Moon's is 1.62."""
    assist: Annotated[list[tuple[Time, bool]], *_track(bool)] = []
    """Whether a force from outside may help: true or false, or a list of [second, true or false]
    switches. Until the first switch, it may help a character that has not been weakened."""

    @property
    def is_steady(self) -> bool:
        """Whether nothing changes in the course of the take."""
        tracks = self.strength, self.mass, self.gravity, self.assist
        return not (self.hits or self.limp or any(keys and keys[-1][0] for keys in tracks))


def _as_rows(hits: Any) -> Any:
    """A program may give one hit without a list around it."""
    return [hits] if hits and not isinstance(hits[0], (list, tuple)) else hits


class DirectionFlags(OptionsModel):
    hit: Annotated[
        list[tuple[Time, str, Impulse, Impulse, Impulse]], BeforeValidator(_as_rows), REPEATED
    ] = Field([])
    """Hit the character, as in `--hit 1.5 chest 0 0 45`: the second, a body or a bone, and the
    impulse in newton seconds ahead, up and to the right. Repeat the flag for several hits."""
    limp: Time | None = None
    """Have the whole body go limp at this second."""
    gravity: Gravity | None = None
    """Gravity in m/s², such as the Moon's 1.62. The clip's pace and its jumps change to suit."""
    mass: Mass | None = None
    """Multiply the character's mass. A heavier one jumps lower, and a hit moves it less."""
    strength: Strength | None = None
    """Multiply the character's strength. A weaker one jumps lower, and gets no assist."""
    direction: Any = None
    """A JSON timeline of hits, limpness, strength, mass, gravity and the assist. The flags above
    add to its hits and its limpness, and replace its other values."""

    def directed(self) -> Direction | None:
        """All that the flags and the timeline ask for, or None if that is nothing."""
        given, source = self.direction or {}, "direction"
        if not isinstance(given, dict):
            given, source = read_json(user_path(str(given)), MAX_CONFIG_BYTES), str(given)
        timeline = validate(Direction, given, source)
        hits = [hit.model_copy(update={"axes": hit.axes or timeline.axes}) for hit in timeline.hits]
        hits += [
            Hit.model_validate({"Time": time, "Body": body, "Impulse": impulse})
            for time, body, *impulse in self.hit
        ]
        limp = [] if self.limp is None else [Limp.model_validate({"Time": self.limp})]
        changes: dict[str, Any] = {"axes": "take", "hits": hits, "limp": timeline.limp + limp}
        for key in ("strength", "mass", "gravity"):
            if (value := getattr(self, key)) is not None:
                changes[key] = [(0.0, value)]
        direction = timeline.model_copy(update=changes)
        return (
            None
            if direction.model_dump() == Direction.model_validate({}).model_dump()
            else direction
        )
