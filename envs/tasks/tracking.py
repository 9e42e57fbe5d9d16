"""`imitate`: follow a clip in time (DeepMimic, Peng et al. 2018)."""

from typing import TYPE_CHECKING

import numpy as np

from handspring.envs.protocols import FIXED, Scaling
from handspring.envs.tasks.task import Task
from handspring.motion import rotations
from handspring.motion.library import State

if TYPE_CHECKING:
    from handspring.envs.scene import CharacterScene

_HARMONICS = np.array([1, 2, 3])
_JOINT_SCALE = 20.0  # per metre
# A target is held for a whole step, and the servo lags it by about one more.
TARGET_LEAD_STEPS = 1.5


class Tracking(Task):
    follows_clip = True

    def __init__(self, scene: "CharacterScene") -> None:
        super().__init__(scene)
        self.time, self.turn = np.zeros((2, scene.num_envs))
        self.origin = np.zeros((scene.num_envs, 3))
        self._cached: tuple[State, State, np.ndarray] | None = None

        character, model = scene.character, scene.character.model
        total = sum(character.pose_weights.values())
        weights = [character.pose_weights[model.body(body).name] for body in model.dof_bodyid]
        self._dof_weights = np.array(weights)[3:] / total
        self._term_weights = np.array(self.config.reward_weights) / sum(self.config.reward_weights)
        self._term_scales = np.array(self.config.reward_scales, dtype=float)
        self._term_scales[:2] *= len(character.bodies) / 15

    def reset(self, ids: np.ndarray) -> None:
        scene = self.scene
        self.time[ids], self.turn[ids] = scene.start_time[ids], scene.start_turn[ids]
        self.origin[ids] = scene.start_origin[ids]

    def update(self) -> None:
        scene, library, clips = self.scene, self.scene.library, self.scene.start_clip
        self.time += scene.dt
        wrapped = library.loops[clips] & (self.time >= library.durations[clips])
        if not wrapped.any():
            return
        self.time[wrapped] %= library.durations[clips[wrapped]]
        self.origin[wrapped] += rotations.turn(library.cycle_shifts[clips], self.turn)[wrapped]
        self.turn[wrapped] += library.cycle_turns[clips[wrapped]]
        self._sync(np.flatnonzero(wrapped))

    def _sync(self, ids: np.ndarray) -> None:
        """Turn the reference about its root, and move it, onto the character."""
        scene = self.scene
        local = scene.library.states(scene.start_clip[ids], self.time[ids]).qpos
        root = rotations.turn(local[:, :2], self.turn[ids]) + self.origin[ids, :2]
        if self.config.sync_char_root_rot:
            self.turn[ids] = scene.heading[ids] - rotations.heading(local[:, 3:7])
        if self.config.sync_char_root_pos:
            root = scene.root_pos[ids, :2]
        self.origin[ids, :2] = root - rotations.turn(local[:, :2], self.turn[ids])

    def reference(self) -> tuple[State, np.ndarray]:
        """The reference now, and [N, nv] the difference from the character's pose to it."""
        scene, state = self.scene, self.scene.sim.state
        # Every step and reset makes a new state object, so its identity marks the instant.
        if self._cached is None or self._cached[0] is not state:
            local = scene.library.states(scene.start_clip, self.time)
            reference = local.placed(self.origin, self.turn)
            self._cached = state, reference, scene.character.difference(state.qpos, reference.qpos)
        return self._cached[1:]

    def reference_target(self) -> np.ndarray:
        scene = self.scene
        return scene.library.states(scene.start_clip, self.time + TARGET_LEAD_STEPS * scene.dt).qpos

    def errors(self) -> np.ndarray:
        """[N, 5] the pose, velocity, end-effector, root and centre-of-mass errors."""
        state = self.scene.sim.state
        reference, difference = self.reference()
        pose, velocity = difference**2, (reference.qvel - state.qvel) ** 2
        spins = [rotations.rotate(s.qpos[:, 3:7], s.qvel[:, 3:6]) for s in (reference, state)]
        velocity[:, 3:6] = (spins[0] - spins[1]) ** 2
        root = pose[:, :3] + 0.1 * pose[:, 3:6] + 0.01 * velocity[:, :3] + 0.001 * velocity[:, 3:6]
        errors = [
            pose[:, 3:] @ self._dof_weights,
            velocity[:, 3:] @ self._dof_weights,
            np.sum((self._ends(reference) - self._ends(state)) ** 2, axis=(1, 2)),
            root.sum(axis=1),
            0.1 * np.sum((reference.com_vel - state.com_vel) ** 2, axis=1),
        ]
        return np.stack(errors, axis=1)

    def _ends(self, state: State) -> np.ndarray:
        """End effectors in the heading frame: from the root across, and from the floor up."""
        offsets = state.offsets[:, self.scene.character.end_indices]
        ends = rotations.turn(offsets, -rotations.heading(state.qpos[:, 3:7]))
        ends[..., 2] += state.qpos[:, 2:3]
        return ends

    def reward(self) -> np.ndarray:
        reward = np.exp(-self._term_scales * self.errors()) @ self._term_weights
        if share := self.config.joint_reward_share:
            return (1 - share) * reward + share * np.exp(-_JOINT_SCALE * self._pose_error())
        return reward

    def _pose_error(self) -> np.ndarray:
        """[N] as evaluation measures it, but without warping time."""
        apart = self.reference()[0].offsets - self.scene.sim.state.offsets
        return rotations.length(apart).mean(axis=1)

    def failed(self) -> np.ndarray:
        failed = self.scene.fallen
        if self.config.enable_root_rot_fail:
            failed |= rotations.length(self.reference()[1][:, 3:6]) > np.pi / 2
        if self.config.pose_fail_dist and not self.scene.testing:
            failed |= self._pose_error() > self.config.pose_fail_dist
        return failed

    def succeeded(self) -> np.ndarray:
        library, clips = self.scene.library, self.scene.start_clip
        return ~library.loops[clips] & (self.time >= library.durations[clips])

    def layout(self) -> dict[str, int]:
        phase = {"phase": 2 * len(_HARMONICS)} if self.scene.controller.observe_phase else {}
        return phase | {"pose_difference": self.scene.character.model.nv}

    def scaling(self) -> Scaling:
        phase, difference = self.layout().get("phase", 0), self.layout()["pose_difference"]
        return Scaling.join(Scaling.unit(phase, FIXED), Scaling.unit(difference))

    def observe(self) -> list[np.ndarray]:
        scene, difference = self.scene, self.reference()[1]
        if not scene.controller.world_root_rot:
            difference = np.hstack([scene.to_heading_frame(difference[:, :3]), difference[:, 3:]])
        if not scene.controller.observe_phase:
            return [difference]
        clips = scene.start_clip
        # Half a turn for a clip that does not loop, so that its end differs from its start.
        span = np.where(scene.library.loops[clips], 2 * np.pi, np.pi)
        angles = (span * self.time / scene.library.durations[clips])[:, None] * _HARMONICS
        return [np.sin(angles), np.cos(angles), difference]
