"""The optimiser's weights and limits.

A knot lasts about 1/30 s. A weight is the inverse of the error that costs a half at each knot.
Lengths are a person's, and are scaled to the character's size.
"""

from dataclasses import dataclass, field

from handspring.motion.measures.quality import LOST_DISTANCE


@dataclass(frozen=True)
class Weights:
    local: float = 100.0
    """Per metre of the joints' error, with the roots put together."""
    world: float = 40.0
    """Per metre of their error in the world."""
    sole: float = 40.0
    """Per metre of the hands' and feet's error across the floor."""
    sole_height: float = 80.0
    turn: float = 4.0
    """Per radian of each joint's error."""
    speed: float = 3.0
    """Per m/s of the joints' error in velocity."""
    spin: float = 0.08
    """The metres that a radian of any joint counts as, in velocities and accelerations."""
    calm: float = 3.0
    """Per error in acceleration, as a share of the reference's own plus `tremor`."""
    tremor: float = 1.5
    """In m/s²."""
    liveliness: float = 0.8
    """The share of the reference's acceleration that is aimed for, as some of it is noise."""
    slide: float = 45.0
    """Per m/s at which a sole slides."""
    near: float = 0.02
    """The height in metres at which sliding stops counting."""
    rest: float = 1000.0
    """Per metre by which a point of a sole misses the floor that it should rest on."""
    resting_height: float = 0.025
    resting_speed: float = 0.5
    """A point of the reference should rest if it is lower and slower than these."""
    press: float = 0.001
    """It aims this far below the floor, which spreads the load over the sole."""
    grip: float = 80.0
    """Per metre by which two performers' hands that meet are out of place beside each other."""
    effort: float = 2.5
    """Per radian by which a servo's target is moved."""
    spread: float = 50.0
    """For the square of the assist, so that a steady force is preferred to blows."""
    opening: float = 10.0
    """Multiplies the cost of the first state, which is free to move."""
    balance: float = 150.0
    """Per metre of the capture point's error at the end of a window."""


@dataclass(frozen=True)
class Prices:
    """What a body weight of assist costs at each knot, and what may be paid to be rid of it."""

    least: float = 50.0
    """At first, and wherever the assist turns out to be needed."""
    rise: float = 3.5
    most: float = 2000.0
    weaned: float = 400.0
    """At knots that an earlier window has freed of it."""
    small: float = 0.08
    """Where help is needed, the price falls from that to the least over this much assist."""
    local_error: float = 0.065
    """The greatest mean over a window, in metres."""
    world_error: float = 0.25
    """The greatest at any knot."""
    capture_error: float = 0.15
    drift: float = 0.1
    """The greatest errors at its end: in the capture point, and in m/s beyond the usual speed."""
    hopeless: float = 1.7
    """The multiple of those four at which the attempt is given up."""
    trifling: float = 0.012
    """A mean assist below this is priced beyond `most`."""
    needy: float = 0.05
    """While the mean assist of the knots that are about to be kept is above this, none is tried."""


@dataclass(frozen=True)
class Iterations:
    usual: int = 8
    """For each window. A stretch's first and a take's last get twice as many."""
    cheap: int = 4
    """Before the assist's price rises."""
    rises: int = 7
    each_rise: int = 2
    polish: int = 3
    tolerance: float = 0.04
    slack: float = 2.0
    """An iteration is worthwhile if it saves this, plus `tolerance` of the tracking cost."""
    patience: int = 2
    """How many in a row may not be."""


@dataclass(frozen=True)
class Settings:
    weights: Weights = field(default_factory=Weights)
    prices: Prices = field(default_factory=Prices)
    iterations: Iterations = field(default_factory=Iterations)
    window: int = 30
    keep: int = 10
    """The knots of each window that are kept before it moves on."""
    undivided: int = 75
    """A take of more knots than this is drafted in stretches, side by side."""
    stretch: int = 150
    """The most knots in a stretch, on average."""
    straying: float = 0.3
    stray_slack: float = 4.0
    """A draft is optimised again where following it costs that share more, plus this."""
    joining: tuple[float, float] = (300.0, 30.0)
    """The weights, per metre and per m/s, on arriving in a draft's state."""
    closing: tuple[tuple[float, float], ...] = (
        (600.0, 40.0),
        (2000.0, 60.0),
        (6000.0, 100.0),
        (6000.0, 200.0),
        (20000.0, 400.0),
    )
    """Such weights, in turn, on ending a cycle in the state that it began in."""
    closed: float = 0.0015
    """They stop once no joint is further from it than this."""
    lost: float = LOST_DISTANCE
    """A take that may have no help goes limp once it is this far from the reference."""
    seed: int = 0
    """Any but 0 adds a little noise to the first guess."""
