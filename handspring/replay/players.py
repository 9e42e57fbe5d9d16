"""Players make the frames of a replay, either by running a policy or by reading a clip."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Protocol

import mujoco
import numpy as np

from handspring.agents.policy import critic_value
from handspring.base.progress import progress
from handspring.envs.entities.physics import Entities, build_model
from handspring.envs.protocols import Observation
from handspring.envs.scene.scene import CharacterScene, EvalSettings
from handspring.evaluation.trained import Trained
from handspring.factories.scene import SceneFactory
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.library import MotionLibrary
from handspring.replay.commentary import Commentary
from handspring.replay.frames import Ending, Frame, Source, Timeline, pose_errors
from handspring.replay.ghost import NearestPhase
from handspring.replay.story import SUCCESS, Event, Verdict
from handspring.replay.torques import mean_torques

_ENDLESS = 1e9


class Player(Source, Protocol):
    """A source that makes its frames one at a time."""

    def restart(self) -> Frame:
        """Begin a new episode, and return its first frame."""

    def advance(self) -> Frame:
        """Return the next frame. After an episode's last frame, that is the first of another."""

    def frame(self) -> Frame:
        """Return the present frame again, with any change that the user has made to the scene."""


class _WholeClips(MotionLibrary):
    """Starts a clip that does not loop at its beginning, so that a replay shows all of it."""

    def draw(
        self, rng: np.random.Generator, count: int, by_duration: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        clips, times = super().draw(rng, count, by_duration)
        return clips, times * self.loops[clips]


class PolicyPlayer:
    """Runs a trained policy in its scene, one episode after another."""

    def __init__(self, trained: Trained, seed: int) -> None:
        scene: CharacterScene = trained.make_env(
            1, EvalSettings(_ENDLESS, measured=False, drawn=True)
        )
        self.scene, self.character = scene, scene.character
        self.model, self.dt = scene.sim.model, scene.dt
        self.title = Path(trained.name).resolve().name
        self._commentary = Commentary(scene)
        self.subtitle = (
            f"A simulated {'robot' if scene.actuators.is_robot else 'character'} was asked to "
            f"{self._commentary.asked(_names(scene.library.clips))}. This is what it did, "
            f'driven by the trained policy "{self.title}".'
        )
        if scene.follows_clip:
            scene.library = _WholeClips(scene.character, scene.library.clips)
        self._policy = trained.policy_for(scene)
        self._agent = trained.tree["agent"]
        self._nearest_phase = lru_cache(8)(partial(NearestPhase, scene.library))
        self._ending: Ending | None = None
        self._frame: Frame
        self._scratch = mujoco.MjData(self.model)
        scene.reset(seed=seed)

    def restart(self) -> Frame:
        return self._begin(self.scene.reset()[0])

    def _begin(self, observation: Observation) -> Frame:
        self._observation, self._ending = observation, None
        self._torques = np.zeros(self.model.nv)
        self._policy.reset()
        self._commentary.begin_episode()
        return self.frame()

    def advance(self) -> Frame:
        scene, batch = self.scene, self.scene.sim.batch
        if self._ending:
            return self._begin(scene.restart_ended())
        before, actions = batch.state[0].copy(), self._policy.act(self._observation)
        self._observation, _, terminated, _, info = scene.advance(actions)
        if reason := scene.ended_by(0):
            failed = info["invalid"][0] or (terminated[0] and not info["success"][0])
            # A replay sets no time limit, so only the end of a clip can have set one.
            self._ending = Ending("clip_end" if reason == "time_limit" else reason, bool(failed))
        if info["invalid"][0]:
            # MuJoCo has put the character back in its rest pose, so show the last real one.
            self._commentary.look(self._ending)
            self._frame = replace(
                self._frame,
                begins_episode=False,
                ending=self._ending,
                events=self._commentary.events,
            )
            return self._frame
        self._torques = mean_torques(self.model, self._scratch, before, batch.ctrl[0], self.dt)
        return self._capture()

    def frame(self) -> Frame:
        return self._frame if self._ending else self._capture()

    def verdict(self, frames: list[Frame]) -> Verdict:
        return Timeline(self.dt, frames).verdict(self._commentary.all_clear())

    def _capture(self) -> Frame:
        scene, commentary = self.scene, self._commentary
        values = critic_value(self._agent, self._observation)
        qpos, reference, errors = scene.sim.batch.qpos[0].copy(), self._reference(), None
        if reference is not None:
            errors = pose_errors(self.character, [Frame(qpos, reference)])
        commentary.look(self._ending)
        self._frame = Frame(
            qpos,
            reference,
            commentary.markers,
            commentary.readings(errors, values),
            commentary.events,
            begins_episode=bool(scene.steps[0] == 0),
            physics={
                "qvel": scene.state.qvel[0],
                "torques": self._torques[6 : self.character.model.nv],
                "contacts": scene.contacts[0],
            },
            ending=self._ending,
        )
        return self._frame

    def _reference(self) -> np.ndarray | None:
        scene = self.scene
        if scene.clip:
            return scene.reference.qpos[0]
        if not scene.follows_clip:
            return None
        lift = scene.root_level[:, None] * [0, 0, 1]
        pose = self._nearest_phase(int(scene.start_clip[0])).reference(
            scene.state.placed(-lift, np.zeros(1))
        )
        pose[:3] += lift[0]
        return pose


def _names(clips: Sequence[Clip]) -> str:
    return Path(clips[0].name).name if len(clips) == 1 else f"{len(clips)} clips"


class ClipPlayer:
    """Plays a scene's clips in turn, with no physics. A single loop goes on for ever."""

    def __init__(self, factory: SceneFactory) -> None:
        self.character, self._clips = factory.character, factory.clips
        actuators = factory.spec.entities.main.actuators
        self.model = build_model(Entities.alone(self.character, actuators), 1, drawn=True)
        self.dt = 1 / actuators.rate
        self.title = _names(factory.clips)
        self.subtitle = (
            "This is the motion as its file has it, played on the character with no physics."
        )

    def restart(self) -> Frame:
        self._index = self._step = 0
        return self.frame()

    def advance(self) -> Frame:
        if self._at_end():
            self._index, self._step = (self._index + 1) % len(self._clips), 0
        else:
            self._step += 1
        return self.frame()

    def frame(self) -> Frame:
        qpos = self._clips[self._index].poses(self.character, np.array([self._step * self.dt]))[0]
        ending = Ending("clip_end", failed=False) if self._at_end() else None
        name = Path(self._clips[self._index].name).name
        events = [Event(SUCCESS, f"The end of {name}")] if ending else []
        return Frame(qpos, events=events, begins_episode=self._step == 0, ending=ending)

    def _at_end(self) -> bool:
        clip = self._clips[self._index]
        endless = clip.loop and len(self._clips) == 1
        return not endless and (self._step + 1) * self.dt > clip.duration + 1e-9


def record(player: Player, seconds: float) -> list[Frame]:
    """The player's frames over `seconds`, from the start of a new episode."""
    steps = range(max(round(seconds / player.dt), 1))
    return [player.restart(), *(player.advance() for _ in progress(steps, "Playing"))]
