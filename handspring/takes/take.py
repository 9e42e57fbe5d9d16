"""A simulated take of a clip: making it, judging it and writing it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np
import threadpoolctl

from handspring.base.outputs import writing
from handspring.envs.scene.scene import CharacterScene, EvalSettings
from handspring.evaluation.trained import Trained
from handspring.motion.measures.quality import TrackingQuality, tracking_quality
from handspring.replay import exports
from handspring.replay.display import page, video
from handspring.replay.frames import Ending, Frame
from handspring.replay.torques import mean_torques
from handspring.takes import TAKE_SUFFIXES
from handspring.takes.causes import Obstacle, find_obstacles
from handspring.takes.search import Search, SearchSettings

if TYPE_CHECKING:
    from handspring.motion.retarget.rig_file import RigFile


class Take:
    """One unbroken physical trajectory that follows a clip, in the clip's own world frame.

    Attributes:
        qpos: [frames, nq] MuJoCo poses, `dt` seconds apart.
        reference: The clip's poses at the same times.
        rig: The file whose skeleton a .bvh or .glb is written on, if not the character's own.
    """

    def __init__(self, scene: CharacterScene, states: np.ndarray, policy: str) -> None:
        self.character, self.model, self.dt = scene.character, scene.sim.model, scene.dt
        self.title = Path(scene.library.clips[0].name).name
        self.subtitle = f"Simulated with the policy {Path(policy).name}"
        self.rig: RigFile | None = None
        self.guard: Callable[[], AbstractContextManager[object]] = nullcontext
        """Protects the take's inputs while it is written, where no command is doing so."""
        self._states = states
        self.qpos = states[:, 1 : 1 + self.character.model.nq]  # a state starts with its time
        times = self.dt * np.arange(len(states))
        self.reference = scene.library.unrolled_states(np.zeros(len(times), int), times).qpos
        self._quality: TrackingQuality = tracking_quality(
            self.character, self.qpos, self.reference, self.dt
        )

    def report(self) -> dict[str, Any]:
        """The figures that `handspring simulate --json` prints."""
        obstacles = [obstacle._asdict() for obstacle in self._obstacles()]
        seconds = self.dt * (len(self.qpos) - 1)
        return {"seconds": seconds} | self._quality._asdict() | {"obstacles": obstacles}

    def write(self, path: str | Path) -> None:
        """Write a page (.html), a video (.mp4 or .gif) or a motion (.glb, .bvh, .txt or .npz)."""
        with self.guard(), writing(path, "-o", TAKE_SUFFIXES) as draft:
            frames = self._frames(with_physics=draft.suffix == ".npz")
            if draft.suffix in page.SUFFIXES:
                page.write_page(self, frames, draft)
            elif draft.suffix in video.SUFFIXES:
                video.write_video(video.render(self, frames), 1 / self.dt, draft)
            else:
                exports.write_motion(self, frames, draft, self.rig)

    def _obstacles(self) -> list[Obstacle]:
        return find_obstacles(self.character, self.reference, self.dt, self._quality.fell_at)

    def _frames(self, with_physics: bool) -> list[Frame]:
        data, fell_at = mujoco.MjData(self.model), self._quality.fell_at
        frames = [
            Frame(qpos, reference, physics=self._physics(data, index) if with_physics else {})
            for index, (qpos, reference) in enumerate(zip(self.qpos, self.reference, strict=True))
        ]
        last = -1 if fell_at is None else round(fell_at / self.dt)
        ending = Ending("clip_end", False) if fell_at is None else Ending("lost", True)
        frames[last] = replace(frames[last], ending=ending)
        frames[0] = replace(frames[0], begins_episode=True)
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
