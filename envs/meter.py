"""The evaluation metrics of a character's episodes."""

from typing import TYPE_CHECKING

import numpy as np

from handspring.motion.clip import place
from handspring.motion.kinematics import forward_kinematics
from handspring.motion.metrics import mean_speed, pose_error

if TYPE_CHECKING:
    from handspring.envs.scene import CharacterScene

SURVIVAL_POSE_ERROR = 0.3


class EpisodeMeter:
    """Records each episode, and scores it when it ends."""

    def __init__(self, scene: "CharacterScene", seconds: float) -> None:
        self._scene = scene
        self._full_steps = max(int(np.ceil(seconds / scene.dt - 1e-6)), 1)
        frames, count = self._full_steps + 1, scene.num_envs
        self._offsets = np.zeros((count, frames, len(scene.character.bodies), 3), np.float32)
        self._root = np.zeros((count, frames, 3))
        self._returns = np.zeros(count)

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
        metrics = {"survival": (~failed).astype(float)}
        if scene.follows_clip:
            errors = np.full((3, scene.num_envs), np.nan)
            for index in np.flatnonzero(ended).tolist():
                errors[:, index] = self._errors(index, failed[index])
            survived = errors[0] < SURVIVAL_POSE_ERROR
            metrics["survival"] = survived.astype(float)
            metrics["pose_error_m"] = np.where(survived, errors[0], np.nan)
            metrics["speed_error_mps"] = errors[1]
            if scene.terrain:
                metrics["speed_share"] = np.where(survived, errors[2], np.nan)
        else:
            # As in training, a success goes on paying in full; a failure pays nothing more.
            unplayed = success * scene.rewards.best * (self._full_steps - scene.steps)
            metrics["task_return"] = (self._returns + unplayed) / self._full_steps
        return metrics | scene.metrics()

    def _store(self, ids: np.ndarray) -> None:
        scene = self._scene
        self._offsets[ids, scene.steps[ids]] = scene.sim.state.offsets[ids]
        self._root[ids, scene.steps[ids]] = scene.root_pos[ids]

    def _errors(self, index: int, failed: bool) -> tuple[float, float, float]:
        """Pose error, which a failed episode lacks, and the root speed's error and share."""
        scene = self._scene
        frames = scene.steps[index] + 1
        clip = scene.library.clips[scene.start_clip[index]]
        poses = clip.poses(scene.character, scene.start_time[index] + scene.dt * np.arange(frames))
        speeds = [mean_speed(path, scene.dt) for path in (self._root[index, :frames], poses)]
        pace = abs(speeds[0] - speeds[1]), speeds[0] / speeds[1] if speeds[1] else np.nan
        if failed:
            return np.nan, *pace
        poses = place(poses, np.zeros(3), np.full(frames, scene.start_turn[index]))
        joints = forward_kinematics(scene.character, poses).joint_pos
        error = pose_error(self._offsets[index, :frames], joints - joints[:, :1])
        return error, *pace
