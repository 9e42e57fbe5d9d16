"""The task of following a motion."""

import numpy as np

from handspring.base.errors import log
from handspring.deploy.sim2sim.folder import Deployment
from handspring.deploy.sim2sim.program import motion_frames, torso
from handspring.deploy.sim2sim.reference import Reference
from handspring.deploy.sim2sim.task import Run, ground_speed, step_times
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import body_rotation, forward_kinematics

_LARGEST_LURCH = 0.3  # rad


class Following:
    def __init__(
        self, deployment: Deployment, character: Character, joints: np.ndarray, reference: Reference
    ) -> None:
        self._dt, self._joints, self._reference = deployment.dt, joints, reference
        self._stand = np.array(deployment.settings.default_joint_pos)
        self._times = step_times(reference.seconds, self._dt)
        frames = motion_frames(np.arange(len(self._times)), deployment.settings.step_dt)
        self._frames = np.minimum(frames, len(reference.frames) - 1)
        anchor = torso(character) if deployment.plays_motion else character.bodies[0]
        self._anchor = body_rotation(character.model, anchor, reference.frames)
        self._qpos = qpos = reference.clip.poses(character, self._times)
        self._places = forward_kinematics(character, qpos).joint_pos
        self._ends = not reference.clip.loop and reference.seconds >= reference.clip.duration
        gaps = np.abs(qpos[0, 7 + joints] - self._stand)
        if deployment.plays_motion and gaps.max() > _LARGEST_LURCH:
            log.warning(
                f"The motion starts {gaps.max():.2f} rad from the robot's stand, at "
                f"{character.joints[joints[gaps.argmax()]]}. Unitree's program does not blend into "
                "a motion, so the robot will lurch."
            )
        self.heights, self.origin = qpos[:, 2], qpos[0, :7]
        self.figures = {"clip_speed_mps": ground_speed(qpos, self._dt)}

        headings = np.unwrap(rotations.heading(qpos[:, 3:7]))
        travel = rotations.turn(np.diff(qpos[:, :2], axis=0), -headings[:-1])
        # Nobody holds the stick for a policy that it does not steer.
        pace = np.r_[travel.mean(axis=0), np.diff(headings).mean()] / self._dt
        self._stick = deployment.is_steered * pace

    def sticks(self, rng: np.random.Generator) -> np.ndarray:
        return np.tile(self._stick, (len(self._times), 1))

    def shown(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        frame, joints, reference = self._frames[step], self._joints, self._reference
        return (
            reference.frames[frame, 7 + joints],
            reference.speeds[frame, joints],
            self._anchor[frame],
        )

    def measure(self, run: Run) -> dict[str, float]:
        last = len(run.qpos) - 1
        apart = run.places[1:] - self._places[1 : last + 1]
        errors = rotations.length(apart - apart[:, :1]).mean(axis=1)
        measures = {"body_error_m": errors.mean()}
        if (clip := self._reference.clip).lead_in or clip.lead_out:
            part = clip.lead_in, clip.duration - clip.lead_out
            within = errors[slice(*np.searchsorted(self._times[1:], part))]
            measures["clip_body_error_m"] = within.mean() if within.size else np.nan
        measures["drift_m"] = rotations.length(run.qpos[-1, :2] - self._qpos[last, :2])
        if self._ends:
            end = {
                "end_error_rad": np.abs(run.qpos[-1, 7 + self._joints] - self._stand).max(),
                "end_speed_mps": rotations.length(run.root_velocities[-1, :3]),
            }
            measures |= dict.fromkeys(end, np.nan) if run.fall else end
        return measures
