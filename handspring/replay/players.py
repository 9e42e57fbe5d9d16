"""Players: a policy in its scene, or a bare clip, as a stream of frames."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import mujoco
import numpy as np

from handspring.envs.physics import build_model
from handspring.envs.protocols import as_vector
from handspring.envs.scene import CharacterScene, EvalSettings
from handspring.envs.terms.term import Marker
from handspring.evaluation.trained import Trained
from handspring.motion import rotations
from handspring.motion.character import Character
from handspring.motion.clip import Clip, place
from handspring.motion.library import MotionLibrary
from handspring.nets.numpy_net import NumpyNet
from handspring.replay.torques import mean_torques
from handspring.run.scene_factory import SceneFactory

_ENDLESS = 1e9


@dataclass(frozen=True)
class Frame:
    qpos: np.ndarray
    """Of the player's model: the character, then any ball."""
    reference: np.ndarray | None = None
    """The character's pose in the clip that it imitates."""
    markers: list[Marker] = field(default_factory=list)
    value: float | None = None
    """The critic's estimate."""
    begins_episode: bool = False
    physics: dict[str, np.ndarray] = field(default_factory=dict)
    """What only a simulation knows, by its name in an exported `.npz`."""


class Player(Protocol):
    title: str
    subtitle: str
    character: Character
    model: mujoco.MjModel
    dt: float

    def restart(self) -> Frame: ...

    def advance(self) -> Frame: ...

    def frame(self) -> Frame: ...


class _WholeClips(MotionLibrary):
    """Starts a clip that does not loop at its beginning, so that a replay shows all of it."""

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        clips, times = super().draw(rng, count)
        return clips, times * self.loops[clips]


class PolicyPlayer:
    def __init__(self, trained: Trained, seed: int) -> None:
        scene: CharacterScene = trained.make_env(1, EvalSettings(_ENDLESS, measured=False))
        self.scene, self.character = scene, scene.character
        self.model, self.dt = scene.sim.model, scene.dt
        self.title = Path(trained.name).resolve().name
        self.subtitle = f"{Path(scene.config.scene).name}: {_names(scene.library.clips)}"
        if scene.follows_clip:
            scene.library = _WholeClips(scene.character, scene.library.clips)
        self._policy = trained.policy_for(scene)
        critic = trained.tree["agent"]["networks"].get("critic")
        self._critic = NumpyNet.from_state(critic) if critic else None
        self._scratch, self._torques = mujoco.MjData(self.model), np.zeros(self.model.nv)
        scene.reset(seed=seed)

    def restart(self) -> Frame:
        self._observation, _ = self.scene.reset()
        self._policy.reset()
        return self.frame()

    def advance(self) -> Frame:
        batch = self.scene.sim.batch
        before = batch.state[0].copy()
        self._observation, *_ = self.scene.step(self._policy.act(self._observation))
        self._policy.reset(self.scene.steps == 0)
        self._torques = mean_torques(self.model, self._scratch, before, batch.ctrl[0], self.dt)
        return self.frame()

    def frame(self) -> Frame:
        scene, sim, critic, value = self.scene, self.scene.sim, self._critic, None
        if critic:
            value = float(critic.restore_units(critic(as_vector(self._observation)))[0, 0])
        begins = bool(scene.steps[0] == 0)
        torques = self._torques[6 : self.character.model.nv]
        physics = {
            "qvel": sim.state.qvel[0],
            "torques": np.zeros_like(torques) if begins else torques,
            "contacts": sim.on_floor[0],
        }
        qpos, markers = sim.batch.qpos[0].copy(), scene.markers(0)
        return Frame(qpos, self._reference(), markers, value, begins, physics)

    def _reference(self) -> np.ndarray | None:
        scene = self.scene
        if scene.clip:
            return scene.reference.qpos[0]
        if not scene.follows_clip:
            return None
        time = scene.start_time + scene.steps * scene.dt
        return carried(scene.library.states(scene.start_clip, time).qpos, scene.sim.state.qpos)[0]


def carried(reference: np.ndarray, qpos: np.ndarray) -> np.ndarray:
    """Poses `reference` [N, nq], moved across the floor and turned onto the roots of `qpos`."""
    # The nearest turn about Z. Matching headings instead would spin the ghost in mid-flip.
    between = rotations.multiply(qpos[:, 3:7], rotations.inverse(reference[:, 3:7]))
    turn = 2 * np.arctan2(between[:, 3], between[:, 0])
    origin = (qpos[:, :3] - rotations.turn(reference[:, :3], turn)) * [1, 1, 0]
    return place(reference, origin, turn)


def _names(clips: Sequence[Clip]) -> str:
    return Path(clips[0].name).name if len(clips) == 1 else f"{len(clips)} clips"


class ClipPlayer:
    """Plays a scene's clips in turn; a single loop goes on for ever."""

    def __init__(self, factory: SceneFactory) -> None:
        self.character, self._clips = factory.character, factory.clips
        self.model = build_model(factory.character, factory.controller, substeps=1)
        self.dt = 1 / factory.controller.rate
        self.title, self.subtitle = _names(factory.clips), "Played with no physics"

    def restart(self) -> Frame:
        self._index = self._step = 0
        return self.frame()

    def advance(self) -> Frame:
        clip = self._clips[self._index]
        self._step += 1
        if self._step * self.dt > clip.duration + 1e-9 and not (
            clip.loop and len(self._clips) == 1
        ):
            self._index, self._step = (self._index + 1) % len(self._clips), 0
        return self.frame()

    def frame(self) -> Frame:
        qpos = self._clips[self._index].poses(self.character, np.array([self._step * self.dt]))[0]
        return Frame(qpos, begins_episode=self._step == 0)


def record(player: Player, seconds: float) -> list[Frame]:
    return [
        player.restart(),
        *(player.advance() for _ in range(max(round(seconds / player.dt), 1))),
    ]


def first_episode(frames: list[Frame]) -> list[Frame]:
    """The frames before the first fall, or whatever else ended the episode."""
    restarts = (index for index, frame in enumerate(frames) if index and frame.begins_episode)
    return frames[: next(restarts, len(frames))]
