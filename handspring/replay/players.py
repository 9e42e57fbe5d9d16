"""Players: a policy in its scene, or a bare clip, as a stream of frames."""

from dataclasses import dataclass, field
from typing import Protocol

import mujoco
import numpy as np

from envs.physics import build_model
from envs.protocols import as_vector
from envs.scene import CharacterScene, Trial
from envs.tasks.task import Marker
from envs.tasks.tracking import Tracking
from handspring.stage import SceneStage
from handspring.trained import Trained
from motion.character import Character
from nets.numpy_net import NumpyNet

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


class Player(Protocol):
    character: Character
    model: mujoco.MjModel
    dt: float

    def restart(self) -> Frame: ...

    def advance(self) -> Frame: ...


class PolicyPlayer:
    def __init__(self, trained: Trained, seed: int) -> None:
        self.scene: CharacterScene = trained.make_env(1, Trial(_ENDLESS, measured=False))
        self.character, self.model, self.dt = (
            self.scene.character,
            self.scene.sim.model,
            self.scene.dt,
        )
        self._policy = trained.policy
        critic = trained.tree["agent"]["networks"].get("critic")
        self._critic = NumpyNet.from_state(critic) if critic else None
        self.scene.reset(seed=seed)

    def restart(self) -> Frame:
        self._observation, _ = self.scene.reset()
        return self._frame()

    def advance(self) -> Frame:
        self._observation, *_ = self.scene.step(self._policy.act(self._observation))
        return self._frame()

    def _frame(self) -> Frame:
        scene, critic, value = self.scene, self._critic, None
        if critic:
            value = float(critic.restore_units(critic(as_vector(self._observation)))[0, 0])
        qpos, markers = scene.sim.batch.qpos[0].copy(), scene.task.markers(0)
        return Frame(qpos, self._reference(), markers, value, bool(scene.steps[0] == 0))

    def _reference(self) -> np.ndarray | None:
        scene = self.scene
        if isinstance(scene.task, Tracking):
            return scene.task.reference()[0].qpos[0]
        return None


class ClipPlayer:
    """Plays a stage's clips in turn; a single loop goes on for ever."""

    def __init__(self, stage: SceneStage) -> None:
        self.character, self._clips = stage.character, stage.clips
        self.model = build_model(stage.character, stage.controller, substeps=1)
        self.dt = 1 / stage.controller.rate

    def restart(self) -> Frame:
        self._index = self._step = 0
        return self._frame()

    def advance(self) -> Frame:
        clip = self._clips[self._index]
        self._step += 1
        if self._step * self.dt > clip.duration + 1e-9 and not (
            clip.loop and len(self._clips) == 1
        ):
            self._index, self._step = (self._index + 1) % len(self._clips), 0
        return self._frame()

    def _frame(self) -> Frame:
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
