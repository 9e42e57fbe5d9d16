"""The evaluation metrics of a character's episodes."""

from typing import TYPE_CHECKING

import numpy as np

from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import place
from handspring.motion.measures.metrics import mean_speed, pose_error
from handspring.motion.measures.quality import foot_slide, jitter

if TYPE_CHECKING:
    from handspring.envs.scene.scene import CharacterScene, EvalSettings

SURVIVAL_POSE_ERROR = 0.3
_CLIP_METRICS = ("pose_error_m", "speed_error_mps", "clip_speed_mps")
_CLIP_METRICS_ON_FLOOR = ("foot_slide_mps", "reference_foot_slide_mps")
_CLIP_METRICS_ON_TERRAIN = ("speed_share",)
_JITTERS = ("jitter_mps2", "reference_jitter_mps2")


class EpisodeMeter:
    """Records each episode, and scores it when it ends."""

    def __init__(self, scene: "CharacterScene", settings: "EvalSettings") -> None:
        self._scene, self._compared, seconds = scene, settings.compared, settings.seconds
        self._full_steps = max(int(np.ceil(seconds / scene.dt - 1e-6)), 1)
        self._poses = np.zeros((scene.num_envs, self._full_steps + 1, scene.character.model.nq))
        self._returns = np.zeros(scene.num_envs)
        own = _CLIP_METRICS_ON_TERRAIN if scene.terrain else _CLIP_METRICS_ON_FLOOR
        self._clip_metrics = (*_CLIP_METRICS, *own, *_JITTERS)

    def start(self, ids: np.ndarray) -> None:
        self._returns[ids] = 0
        self._store(ids)

    def record(
        self, reward: np.ndarray, ended: np.ndarray, failed: np.ndarray, success: np.ndarray
    ) -> dict[str, np.ndarray]:
        scene = self._scene
        self._returns += reward
        self._store(np.arange(scene.num_envs))
        if not ended.any():
            return {}
        metrics = {}
        if scene.terrain:  # an episode that leaves it ends early, and so has not survived
            left = ~(failed | success | scene.terrain.contains(scene.root_pos))
            metrics["left_terrain"], failed = left.astype(float), failed | left
        metrics["survival"] = (~failed).astype(float)
        if scene.follows_clip and self._compared:
            metrics |= {name: np.full(scene.num_envs, np.nan) for name in self._clip_metrics}
            for index in np.flatnonzero(ended).tolist():
                figures = self._against_clip(index, failed[index])
                for name in self._clip_metrics:
                    metrics[name][index] = figures.get(name, np.nan)
            metrics["survival"] = np.isfinite(metrics["pose_error_m"]).astype(float)
        elif not scene.follows_clip:
            # As in training, a success goes on paying in full; a failure pays nothing more.
            unplayed = success * scene.rewards.best * (self._full_steps - scene.steps)
            metrics["task_return"] = (self._returns + unplayed) / self._full_steps
        return metrics | scene.metrics()

    def _store(self, ids: np.ndarray) -> None:
        self._poses[ids, self._scene.steps[ids]] = self._scene.state.qpos[ids]

    def _against_clip(self, index: int, failed: bool) -> dict[str, float]:
        """An episode that does not survive has only the speeds."""
        scene, character, dt = self._scene, self._scene.character, self._scene.dt
        poses = self._poses[index, : scene.steps[index] + 1]
        clip = scene.library.clips[scene.start_clip[index]]
        wanted = clip.poses(character, scene.start_time[index] + dt * np.arange(len(poses)))
        speed, clip_speed = mean_speed(poses, dt), mean_speed(wanted, dt)
        figures = {"speed_error_mps": abs(speed - clip_speed), "clip_speed_mps": clip_speed}
        if failed:
            return figures
        wanted = place(wanted, np.zeros(3), np.full(len(poses), scene.start_turn[index]))
        own, reference = (forward_kinematics(character, qpos) for qpos in (poses, wanted))
        error = pose_error(*(p.joint_pos - p.joint_pos[:, :1] for p in (own, reference)))
        if not error < SURVIVAL_POSE_ERROR:
            return figures
        for prefix, placement in (("", own), ("reference_", reference)):
            figures[f"{prefix}foot_slide_mps"] = foot_slide(character, placement, dt)
            figures[f"{prefix}jitter_mps2"] = jitter(placement, dt)
        share = speed / clip_speed if clip_speed else np.nan
        return figures | {"pose_error_m": error, "speed_share": share}
