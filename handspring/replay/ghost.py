"""The reference pose for a policy that has no clock, such as one that AMP trained."""

import numpy as np

from handspring.motion import rotations
from handspring.motion.clips.clip import place
from handspring.motion.clips.library import MotionLibrary, State
from handspring.motion.measures.metrics import PoseSet

_MOST_POSES = 10_000  # a longer clip is searched more coarsely, so that the window keeps up


class NearestPhase:
    """Finds the moment of a clip that looks most like the character, whichever way it faces."""

    def __init__(self, library: MotionLibrary, clip: int) -> None:
        count = min(library.steps[clip] + 1, _MOST_POSES)
        states = library.states(
            np.full(count, clip), np.linspace(0, library.durations[clip], count)
        )
        self._qpos, self._joints = states.qpos, _joints(states)

    def reference(self, character: State) -> np.ndarray:
        """The clip's pose that is nearest to the batch's first character, moved to its place."""
        nearest = PoseSet(_joints(character)[:1]).distance(self._joints).argmin()
        return carried(self._qpos[[nearest]], character.qpos[:1])[0]


def _joints(state: State) -> np.ndarray:
    """Joint positions, with heights from the floor to tell a crouch from a tuck in the air."""
    return state.offsets + state.qpos[:, None, :3] * [0, 0, 1]


def carried(reference: np.ndarray, qpos: np.ndarray) -> np.ndarray:
    """Poses `reference` [N, nq], moved across the floor and turned onto the roots of `qpos`."""
    # The nearest turn about Z. Matching headings instead would spin the ghost in mid-flip.
    between = rotations.multiply(qpos[:, 3:7], rotations.inverse(reference[:, 3:7]))
    turn = 2 * np.arctan2(between[:, 3], between[:, 0])
    origin = (qpos[:, :3] - rotations.turn(reference[:, :3], turn)) * [1, 1, 0]
    return place(reference, origin, turn)
