"""A reference that follows the heading command by motion matching, as in DReCon.

See Bergamin, Clavet, Holden and Forbes (2019). A few clips cannot hold every speed and turn, so the
one that plays is also hurried or slowed, and bent onto the course.
"""

from typing import Any

import numpy as np

from handspring.envs.scene.config import Chance, Positive
from handspring.envs.scene.view import SceneView, once_per_state
from handspring.envs.terms.body import root_height
from handspring.envs.terms.clips.tracking import ReferenceClip
from handspring.envs.terms.geometry import unit_vectors
from handspring.envs.terms.goals.heading import Heading
from handspring.envs.terms.term import Read
from handspring.motion import rotations
from handspring.motion.clips.library import State
from handspring.motion.clips.matching import LOOK_AHEAD, Moments, Wish, best_turn, wrapped

_SEARCH_SECONDS, _STAYING_BONUS, _BLEND_SECONDS = 0.2, 0.3, 0.07
_SLOWEST, _FASTEST, _MOST_SLIP = 0.7, 1.25, 0.25
_LAG_SECONDS, _ANTICIPATION = 0.15, 0.5
_LEASH, _HIDING_COST = 0.1, 4.0
_AT_REST, _LONGEST_TUMBLE, _SLIPPED, _SETTLING_SECONDS = 0.3, 2.0, 0.35, 0.2
_WALKING, _DOWN, _RISING = range(3)


class MatchedClip(ReferenceClip):
    """Plays whichever moment of the clips best suits the `heading` command.

    The speed changes by at most `Acceleration` in m/s², and the course by `TurnRate` in radians a
    second. After a fall it plays a clip that gets up, if there is one. In training, each episode
    passes over `HiddenShare` of the clips, so that the policy meets many kinds of jump, and
    `RecoverShare` of the failed episodes are followed by one that starts with their fall.
    """

    saved = (
        *("time", "turn", "origin", "speed", "course", "turning", "rate", "spin", "slip"),
        *("since_search", "since_blend", "blend_pose", "blend_qvel", "blend_offsets"),
        *("blend_com_vel", "stage", "since_fall", "since_slip", "falls"),
        *("clips", "hidden", "clip_root"),
    )
    endless = True

    def __init__(
        self,
        scene: SceneView,
        acceleration: Positive = 2.0,
        turn_rate: Positive = 2.5,
        hidden_share: Chance = 0,
        recover_share: Chance = 0,
    ) -> None:
        super().__init__(scene)
        self._acceleration, self._turn_rate = acceleration, turn_rate
        self._stick, self.moments = scene.command(Heading), Moments(scene.library)
        self._hidden_share = 0 if scene.testing else hidden_share
        self._recover_share = 0 if scene.testing or not self.moments.can_get_up else recover_share
        count = scene.num_envs
        self.clips = np.zeros(count, dtype=int)
        self.hidden = np.zeros((count, len(scene.library.durations)), dtype=bool)
        self.clip_root = np.tile(scene.character.model.qpos0[:7], (count, 1))
        """The root's present pose in the clip's own axes."""
        self.speed, self.course, self.turning = np.zeros((3, count))
        """The stick, eased to what a person can do."""
        self.rate, self.spin, self.slip = np.ones(count), np.zeros(count), np.zeros((count, 2))
        """How the clip is altered: its pace, and what is added to its turning and its velocity."""
        self.since_search, self.since_blend, self.since_fall, self.since_slip = np.zeros((4, count))
        self.blend_pose, self.blend_qvel, self.blend_offsets, self.blend_com_vel = (
            np.zeros(like.shape) for like in (scene.state.qvel, *scene.state[1:])
        )
        """What the last jump between clips would have changed. It is added back, and fades."""
        self.stage, self.falls = np.zeros((2, count), dtype=int)

    def reset(self, ids: np.ndarray) -> None:
        super().reset(ids)
        scene = self.scene
        self.clips[ids] = scene.start_clip[ids]
        self.hidden[ids] = scene.np_random.random(self.hidden[ids].shape) < self._hidden_share
        moments = self._present()[ids]
        self.clip_root[ids] = scene.library.states(self.clips[ids], self.time[ids]).qpos[:, :7]
        self.origin[ids, :2] = scene.root_pos[ids, :2]
        self.speed[ids] = self.moments.speeds[moments]
        self.course[ids] = scene.heading[ids] - self.moments.sways[moments]
        self.stage[ids] = np.where(self.moments.rising[moments], _RISING, _WALKING)
        self.rate[ids], self.since_blend[ids] = 1, 10
        for values in (
            self.turning,
            self.spin,
            self.slip,
            self.since_search,
            self.since_fall,
            self.falls,
        ):
            values[ids] = 0

    def update(self) -> None:
        scene = self.scene
        self.origin[:, :2] = self._played(np.array([scene.dt])).qpos[:, :2]
        self.time += self.rate * scene.dt
        self.clip_root = scene.library.unrolled_states(self.clips, self.time).qpos[:, :7].copy()
        self.turn += self.spin * scene.dt
        for clock in (self.since_search, self.since_blend, self.since_fall, self.since_slip):
            clock += scene.dt
        gap = scene.root_pos[:, :2] - self.origin[:, :2]
        self.origin[:, :2] += gap * (1 - _LEASH / rotations.length(gap).clip(_LEASH))[:, None]
        self._handle_falls()
        self._ease_towards_stick()
        self._search()
        self._fit_to_course()

    def restart_in_place(self, failed: np.ndarray) -> np.ndarray:
        staying = failed[self.scene.np_random.random(len(failed)) < self._recover_share]
        self.stage[staying] = _DOWN
        self.since_fall[staying] = self.since_slip[staying] = 0
        return staying

    @property
    def is_down(self) -> np.ndarray:
        """[N] whether each character has fallen, and is not yet on its feet again."""
        return self.stage != _WALKING

    @once_per_state
    def reference(self) -> State:
        return self.ahead(np.zeros(1))

    def ahead(self, seconds: np.ndarray) -> State:
        played, count = self._played(seconds), len(seconds)
        blends = np.where(self.is_down, _SETTLING_SECONDS, _BLEND_SECONDS)
        ages = ((self.since_blend[:, None] + seconds) / blends[:, None]).reshape(-1, 1)
        kept = (1 + ages) * np.exp(-ages)  # a critically damped spring
        pose, qvel, offsets, com_vel = (
            np.repeat(values, count, axis=0)
            for values in (self.blend_pose, self.blend_qvel, self.blend_offsets, self.blend_com_vel)
        )
        qpos = self.scene.character.displace(played.qpos, kept * pose)
        qpos[:, 2] += np.repeat(self.scene.root_level, count)
        return State(
            qpos,
            played.qvel + kept * qvel,
            played.offsets + kept[..., None] * offsets,
            played.com_vel + kept * com_vel,
        )

    def pose_ahead(self, seconds: float) -> np.ndarray:
        return self.ahead(np.array([seconds])).qpos

    def joints_ahead_in_onnx(self, graph: Any, read: Read, seconds: float) -> str:
        return read("reference_ahead")  # the search is no part of a graph

    def _present(self) -> np.ndarray:
        return self.moments.at(self.clips, self.time)

    def _played(self, seconds: np.ndarray) -> State:
        """The altered clip at each of `seconds` from now, with no blend. `origin` is its root."""
        library, count = self.scene.library, len(seconds)
        own = self.clips, self.time, self.rate, self.turn, self.spin, self.slip, self.origin
        clips, time, rate, turn, spin, slip, origin = (np.repeat(a, count, axis=0) for a in own)
        spans = np.tile(seconds, len(self.time))
        local = library.unrolled_states(clips, time + rate * spans)
        moved = local.qpos[:, :2] - np.repeat(self.clip_root[:, :2], count, axis=0)
        moved = rotations.turn(moved, turn + spin * spans / 2)
        qpos, qvel, offsets, com_vel = local.placed(np.zeros(3), turn + spin * spans)
        qpos[:, :2] = origin[:, :2] + moved + slip * spans[:, None]
        qvel, com_vel = qvel * rate[:, None], com_vel * rate[:, None]
        qvel[:, :2] += slip
        com_vel[:, :2] += slip
        qvel[:, 3:6] += spin[:, None] * rotations.to_matrix(qpos[:, 3:7])[:, 2]
        return State(qpos, qvel, offsets, com_vel)

    def _ease_towards_stick(self) -> None:
        dt, stick = self.scene.dt, self._stick
        to_turn = wrapped(stick.direction - self.course)
        # A runner cannot turn as sharply as a walker, and one who stands does not turn at all.
        sharpest = np.minimum(self._turn_rate, 1.5 * self._acceleration / self.speed.clip(0.1))
        sharpest *= np.minimum(self.speed / 0.4, 1)
        wanted = np.clip(to_turn / (2 * _LAG_SECONDS), -sharpest, sharpest)
        self.turning += (wanted - self.turning) * dt / (0.5 * _LAG_SECONDS + dt)
        self.course += self.turning * dt
        change = (self._aim() - self.speed) / (_LAG_SECONDS + dt)
        self.speed += np.clip(change, -self._acceleration, self._acceleration) * dt
        self.speed[self.is_down] = self.turning[self.is_down] = 0

    def _aim(self) -> np.ndarray:
        """The speed to make for, which is lower while the course is still far from the stick's."""
        facing = np.cos(self._stick.direction - self.course)
        return np.maximum(self._stick.speed * facing, np.minimum(self._stick.speed, 0.8))

    def _search(self) -> None:
        present, moments = self._present(), self.moments
        due = (self.since_search >= _SEARCH_SECONDS - 1e-6) | ~moments.usable[present]
        if not len(ids := np.flatnonzero(due & ~self.is_down)):
            return
        reach = self._acceleration * _ANTICIPATION
        later = self.speed + np.clip(self._aim() - self.speed, -reach, reach)
        costs = moments.costs(present[ids], Wish(self.speed[ids], later[ids], self.turning[ids]))
        if self._hidden_share:
            costs += np.float32(_HIDING_COST) * self.hidden[ids][:, moments.clips]
        costs[np.arange(len(ids)), present[ids]] -= _STAYING_BONUS
        best, self.since_search[ids] = costs.argmin(axis=1), 0
        if (jumping := best != present[ids]).any():
            self._jump(ids[jumping], best[jumping], self.ahead(np.zeros(1)))

    def _jump(self, ids: np.ndarray, moments: np.ndarray, before: State) -> None:
        """Go to other moments, and blend there from the states `before`."""
        scene = self.scene
        self.clips[ids], self.time[ids] = (
            self.moments.clips[moments],
            self.moments.times[moments],
        )
        new = scene.library.states(self.clips[ids], self.time[ids])
        self.clip_root[ids] = new.qpos[:, :7]
        self.turn[ids] = best_turn(new.offsets, before.offsets[ids])
        self._fit_to_course()
        after = self._played(np.zeros(1))
        after.qpos[:, 2] += scene.root_level
        self.blend_pose[ids] = scene.character.difference(after.qpos[ids], before.qpos[ids])
        blends = self.blend_qvel, self.blend_offsets, self.blend_com_vel
        for blend, was, now in zip(blends, before[1:], after[1:], strict=True):
            blend[ids] = was[ids] - now[ids]
        self.since_blend[ids] = 0

    def _fit_to_course(self) -> None:
        present, moments, walking = self._present(), self.moments, ~self.is_down
        path = rotations.heading(self.clip_root[:, 3:]) - moments.sways[present]
        speeds = moments.speeds[present]
        rate = np.clip((self.speed + 0.1) / (speeds + 0.1), _SLOWEST, _FASTEST)
        slip = np.clip(self.speed - rate * speeds, -_MOST_SLIP, _MOST_SLIP)
        self.turn = np.where(walking, self.course - path, self.turn)
        self.rate = np.where(walking, rate, self.stage == _RISING)
        self.spin = walking * (self.turning - rate * moments.turnings[present])
        self.slip = (walking * slip)[:, None] * unit_vectors(self.course)

    def _handle_falls(self) -> None:
        scene, heights = self.scene, root_height(self.scene)
        fell = (self.stage == _WALKING) & (heights < self.moments.lying_height)
        self.falls += fell
        if not (fell | self.is_down).any():
            return
        wanted = scene.library.states(self.clips, self.time).qpos[:, 2]
        down = fell | ((self.stage == _RISING) & (heights < wanted - _SLIPPED))
        self.stage[down], self.since_slip[down], self.since_fall[fell] = _DOWN, 0, 0

        ending = self.time > scene.library.durations[self.clips] - LOOK_AHEAD / 2
        risen = (self.stage == _RISING) & ending
        self.since_blend[risen] = 10
        self.stage[risen], self.course[risen] = _WALKING, scene.heading[risen]
        ids = np.flatnonzero(self.stage == _DOWN)
        if len(ids) and self.moments.can_get_up:
            # Until it comes to rest, the character is asked only to lie as it already does.
            self.origin[ids, :2] = scene.root_pos[ids, :2]
            self._jump(ids, self.moments.nearest_lying(scene.state.offsets[ids]), scene.state)
            still = (rotations.length(scene.velocity) < _AT_REST) & (self.since_slip > 0.5)
            self.stage[(self.stage == _DOWN) & (still | (self.since_slip > _LONGEST_TUMBLE))] = (
                _RISING
            )


def stays_down(scene: SceneView, seconds: Positive = 12) -> np.ndarray:
    """The character has fallen, and has no clip to get up with, or has tried for `Seconds`."""
    clip = scene.command(MatchedClip)
    return clip.is_down & (clip.since_fall > (seconds if clip.moments.can_get_up else 1))
