"""A simulated take of a clip: making it, judging it and writing it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import threadpoolctl

from handspring.base.outcome import Outcome, tabulate
from handspring.envs.scene.scene import CharacterScene, EvalSettings
from handspring.evaluation.trained import Trained
from handspring.motion.measures.quality import tracking_quality
from handspring.replay.frames import Ending, Frame
from handspring.replay.outputs import Recording
from handspring.replay.torques import mean_torques
from handspring.takes.causes import find_obstacles
from handspring.takes.search import Search, SearchSettings


class Take(Recording):
    """One unbroken physical trajectory that follows a clip, in the clip's own world frame.

    Attributes:
        reference: The clip's poses at the times of `qpos`.
        outcome: How well it went. The report, the messages and every file agree with this.
    """

    def __init__(self, scene: CharacterScene, states: np.ndarray, policy: str) -> None:
        self.character, self.model, self.dt = scene.character, scene.sim.model, scene.dt
        self.title = Path(scene.library.clips[0].name).name
        self.subtitle = f"Simulated with the policy {Path(policy).name}"
        self._states = states
        self.qpos = states[:, 1 : 1 + self.character.model.nq]  # a state starts with its time
        times = self.dt * np.arange(len(states))
        self.reference = scene.library.unrolled_states(np.zeros(len(times), int), times).qpos
        self.outcome = self._judge()
        super().__init__(self, self._frames())

    def report(self) -> dict[str, Any]:
        """The figures that `handspring simulate --json` prints."""
        return self.outcome.report()

    def _judge(self) -> Outcome:
        quality = tracking_quality(self.character, self.qpos, self.reference, self.dt)
        figures = {"seconds": self.dt * (len(self.qpos) - 1)} | quality._asdict()
        obstacles = find_obstacles(self.character, self.reference, self.dt, quality.fell_at)
        causes, text = [obstacle.describe() for obstacle in obstacles], tabulate(figures)
        figures["obstacles"] = [obstacle._asdict() for obstacle in obstacles]
        if quality.fell_at is None:
            return Outcome(figures, warnings=causes, text=text)
        lost = f"The character lost the clip at {quality.fell_at:.1f} s."
        return Outcome(figures, " ".join([lost, *causes]), text=text)

    def _frames(self) -> list[Frame]:
        data, fell_at = mujoco.MjData(self.model), self.outcome.figures["fell_at"]
        frames = [
            Frame(qpos, reference, begins_episode=not index, physics=self._physics(data, index))
            for index, (qpos, reference) in enumerate(zip(self.qpos, self.reference, strict=True))
        ]
        last = -1 if fell_at is None else round(fell_at / self.dt)
        ending = Ending("clip_end", False) if fell_at is None else Ending("lost", True)
        frames[last] = replace(frames[last], ending=ending)
        return frames

    def _physics(self, data: mujoco.MjData, index: int) -> dict[str, np.ndarray]:
        mujoco.mj_setState(
            self.model, data, self._states[index], mujoco.mjtState.mjSTATE_INTEGRATION
        )
        mujoco.mj_forward(self.model, data)
        qvel, contacts, torques = data.qvel.copy(), data.sensordata > 0, np.zeros(self.model.nv)
        if index:
            torques = mean_torques(
                self.model, data, self._states[index - 1], data.ctrl.copy(), self.dt
            )
        return {"qvel": qvel, "torques": torques[6:], "contacts": contacts}


def make_take(
    trained: Trained,
    settings: SearchSettings,
    seed: int = 0,
    seconds: float | None = None,
    threads: int = 1,
) -> Take:
    """Follows the one clip of `trained`'s scene from its first frame: all of it, or `seconds`."""
    evaluation = EvalSettings(np.inf, measured=False, threads=threads, drawn=True)
    scene: CharacterScene = trained.make_env(settings.copies, evaluation)
    trained.policy_for(scene)  # refuses one that does not fit
    scene.reset(seed=seed)
    scene.start_from_beginning(np.zeros(scene.num_envs, dtype=int))
    duration, loops = scene.library.durations[0], scene.library.loops[0]
    seconds = duration if seconds is None else seconds if loops else min(seconds, duration)
    with threadpoolctl.threadpool_limits(1):
        search = Search(scene, trained.tree["agent"], settings, seed)
        # A file's frame time is rounded, which must not cost the take its last frame.
        states = search.run(max(int(seconds / scene.dt + 0.05), 1))
    return Take(scene, states, trained.name)
