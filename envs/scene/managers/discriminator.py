"""Describes the characters' steps, and the clips' steps, to a discriminator."""

import inspect

import numpy as np

from handspring.base.errors import InputError
from handspring.envs.scene.view import BodyView, ClipView, SceneView
from handspring.envs.terms.entries import Entry
from handspring.motion.clips.library import State


class DiscriminatorFeatures:
    """A step's features are those of two states that are `--amp_obs_gap` steps apart."""

    saved = ("recent",)

    def __init__(self, scene: SceneView, entries: dict[str, Entry]) -> None:
        self._scene, self._entries, self._gap = scene, entries, scene.config.amp_obs_gap
        self.recent = np.tile(self._describe_state(scene.state), self._gap)
        """The features of the last `--amp_obs_gap` states side by side, oldest first."""

    def start(self, ids: np.ndarray, state: State) -> None:
        features = self._describe_state(state)
        if self._gap > 1:
            features = np.hstack([self._lead_in(ids, self._gap - 1), features])
        self.recent[ids] = features

    def step(self) -> np.ndarray:
        now = describe(self._entries, self._scene)
        before, kept = np.hsplit(self.recent, [now.shape[1]])
        self.recent = np.hstack([kept, now])
        return np.hstack([before, now])

    def of_clips(self, rng: np.random.Generator, count: int) -> np.ndarray:
        (clips, times), dt = self._scene.library.draw(rng, count), self._scene.dt
        ends = times + (1 - self._gap) * dt, times + dt
        return np.hstack(
            [self._describe_state(self._scene.library.unrolled_states(clips, end)) for end in ends]
        )

    def _lead_in(self, ids: np.ndarray, steps: int) -> np.ndarray:
        """An episode's past is its clip's."""
        scene, each = self._scene, np.repeat(ids, steps)
        times = scene.start_time[each] + scene.dt * np.tile(np.arange(-steps, 0), len(ids))
        states = self._scene.library.unrolled_states(scene.start_clip[each], times)
        states = states.placed(scene.start_origin[each], scene.start_turn[each])
        return self._describe_state(states).reshape(len(ids), -1)

    def _describe_state(self, state: State) -> np.ndarray:
        return describe(self._entries, ClipView(self._scene.character, state))


class DifferenceFeatures:
    """A step's features are the reference's less the character's, for ADD."""

    saved = ()

    def __init__(self, scene: SceneView, entries: dict[str, Entry]) -> None:
        self._scene, self._entries = scene, entries
        self.size = describe(entries, ClipView(scene.character, scene.state)).shape[1]

    def start(self, ids: np.ndarray, state: State) -> None:
        """A difference has no past."""

    def step(self) -> np.ndarray:
        scene = self._scene
        wanted, own = (
            describe(self._entries, ClipView(scene.character, state))
            for state in (scene.reference, scene.state)
        )
        return wanted - own


def describe(entries: dict[str, Entry], view: BodyView) -> np.ndarray:
    parts = []
    for entry in entries.values():
        if inspect.isclass(entry.maker):
            raise InputError(f"{entry.place}: must be a function, as a clip has no episodes.")
        try:
            parts.append(entry.value(entry.build(view), view.num_envs))
        except AttributeError as error:
            if not isinstance(error.obj, ClipView):
                raise
            raise InputError(
                f"{entry.place}: reads scene.{error.name}, which a clip does not have. Use "
                "only what docs/terms.md lists for a discriminator."
            ) from None
    features = np.concatenate(parts, axis=1, dtype=np.float32)
    if not np.isfinite(features).all():
        for entry, part in zip(entries.values(), parts, strict=True):
            entry.require_finite(part)
    return features
