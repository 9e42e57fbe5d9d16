"""What a simulation of a clip yields, whatever drove it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import mujoco
import numpy as np

from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip

WIDEST_GAP = 0.1
"""A cycle that ends more metres from its start is left so, as blending it could hide a fall."""


class Proof(NamedTuple):
    """All that plain MuJoCo needs to replay a take."""

    mjcf: str
    states: np.ndarray
    """[steps + 1, size] rows of mjSTATE_INTEGRATION. One `mj_step` takes each to the next."""


class Struck(NamedTuple):
    """A hit, and what came of it."""

    time: float
    seconds: float
    body: str
    impulse: np.ndarray
    recovered: bool


class Directed(NamedTuple):
    """What a direction did to a take. Times are seconds from its first frame."""

    aim: np.ndarray
    """[frames, nq] what the take is judged against: the clip, moved as far as hits have carried it,
    with its jumps changed, and with any limp limb as that hangs."""
    hits: Sequence[Struck]
    fell_at: float | None
    """When the character was left to fall, if that was as directed."""
    is_limp: bool
    """Whether it was limpness that felled it."""
    is_loaded: bool
    """Whether its gravity, mass or strength were changed."""
    times: np.ndarray | None
    """The second of the clip that each frame shows, if the clip's pace was changed."""


@dataclass(frozen=True)
class Performance:
    title: str
    subtitle: str
    character: Character
    model: mujoco.MjModel
    """The character on its floor, as it is drawn."""
    dt: float
    qpos: np.ndarray
    """[frames, nq] the model's poses, `dt` seconds apart."""
    reference: np.ndarray
    """The clip's poses at those times."""
    physics: dict[str, np.ndarray]
    """One row for each frame, by its name in an exported `.npz`."""
    assist: np.ndarray = field(default_factory=lambda: np.zeros(1))
    """[steps] the size of the assist in each physics step, as a share of the body's weight."""
    proof: Proof | None = None
    looped: Clip | None = None
    """If the last frame repeats the first, the clip whose cycle this is."""
    loop_gap: float | None = None
    """How far the furthest joint was from closing the loop, in metres, before that was blended."""
    source_fps: float = 0.0
    """The frame rate of the capture that the clip was imported from, or 0."""
    remedy: str = ""
    """A sentence on how else to perform a clip that this way loses."""
    directed: Directed | None = None
    loose: np.ndarray | None = None
    """[frames, 7 for each] the poses of the loose props, which follow `qpos` in the model's."""

    partner: "Performance | None" = None
    """That of a second performer, whose poses are also the first columns of `loose`."""

    @property
    def scene_poses(self) -> np.ndarray:
        """`qpos`, and then `loose`."""
        return self.qpos if self.loose is None else np.c_[self.qpos, self.loose]

    @property
    def aim(self) -> np.ndarray:
        """The poses that the take is judged against."""
        return self.directed.aim if self.directed else self.reference

    def titled(self, title: str) -> Self:
        return replace(
            self, title=title, subtitle=self.subtitle.replace(f" {self.title}.", f" {title}.")
        )
