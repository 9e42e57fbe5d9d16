"""Makes the frames of a steered character, and keeps its score."""

from dataclasses import replace

import numpy as np

from handspring.base.errors import InputError
from handspring.envs.scene.scene import CharacterScene
from handspring.envs.terms.clips.steering import MatchedClip
from handspring.envs.terms.geometry import unit_vectors
from handspring.envs.terms.goals.heading import Heading
from handspring.evaluation.trained import Trained
from handspring.factories.scene import SceneFactory
from handspring.motion import rotations
from handspring.replay.frames import Frame
from handspring.replay.players import PolicyPlayer
from handspring.replay.steering.script import RANDOM_TOP_SPEED, Script
from handspring.replay.story import NOTE, ORDER, Event, Verdict

_CLIP_ENDINGS = ("lost", "clip_end")


def steerable(trained: Trained) -> Trained:
    """The tracker, with motion matching in place of its clip."""
    factory = trained.factory
    if not (isinstance(factory, SceneFactory) and factory.config.scene == "tracker"):
        raise InputError(
            f"--policy {trained.name}: only a policy from the tracker scene can be steered."
        )
    terms = factory.spec.terms
    commands = {"heading": {"TarSpeedMin": 0, "TarSpeedMax": RANDOM_TOP_SPEED}, "matched_clip": {}}
    endings = dict.fromkeys(terms["Terminations"].keys() & _CLIP_ENDINGS)
    factory = factory.edited(
        {"Commands": dict.fromkeys(terms["Commands"]), "Terminations": endings}
    )
    factory = factory.edited({"Commands": commands, "Terminations": {"stays_down": {}}})
    return replace(trained, factory=factory)


class SteeredPlayer(PolicyPlayer):
    """Follows a `script`. With none, it stands until the window's keys change its heading."""

    def __init__(self, trained: Trained, seed: int, script: Script | None) -> None:
        super().__init__(steerable(trained), seed)
        self.title = "Steering"
        self._script, self._order = script, -1
        self._stick, self._clip = self.scene.command(Heading), self.scene.command(MatchedClip)
        self._steps, self._falls, self._rises, self._errors = 0, 0, 0, 0.0

    def restart(self) -> Frame:
        self.scene.reset()
        return self._obey_script(self._stand(self.scene.root_pos[:, :2], 0.0, 0.0))

    def advance(self) -> Frame:
        scene, stick = self.scene, self._stick
        if self._ending:
            return self._obey_script(self._stand_again())
        was_down, frame = self._clip.is_down[0], super().advance()
        self._steps += 1
        self._falls += int(self._clip.is_down[0] > was_down)
        self._rises += int(self._clip.is_down[0] < was_down)
        asked = stick.speed[0] * unit_vectors(stick.direction[0])
        self._errors += float(np.linalg.norm(scene.velocity[0, :2] - asked))
        return frame if self._ending else self._obey_script(frame)

    def report(self) -> dict[str, float]:
        return {
            "seconds": self._steps * self.dt,
            "falls": self._falls,
            "got_up": self._rises,
            "velocity_error_mps": self._errors / max(self._steps, 1),
        }

    def verdict(self, frames: list[Frame]) -> Verdict:
        verdict, report = super().verdict(frames), self.report()
        falls, rises = report["falls"], report["got_up"]
        after = "" if not rises else ", and it got up" + f" from {rises}" * (rises < falls)
        error = (
            f"On average, its velocity missed the order by {report['velocity_error_mps']:.2f} m/s."
        )
        return Verdict(verdict.summary + after, verdict.failed, [*verdict.reasons, error])

    def _obey_script(self, frame: Frame) -> Frame:
        """Gives the orders that are due, and returns the frame as it then is."""
        script, stick, before = self._script, self._stick, self._order_given()
        if not script or (order := script.order_at(self._steps * self.dt)) <= self._order:
            return frame
        push = script.pushes[self._order + 1 : order + 1].sum(axis=0)
        stick.speed[:], stick.direction[:] = script.speeds[order], script.directions[order]
        is_first, self._order = self._order < 0, order
        if push.any():
            self.scene.push(np.array([0]), np.r_[push, 0][None])
        orders, now = [self._order_given()], self.frame()
        events = frame.events + (orders if is_first or orders != [before] else []) + now.events
        return replace(now, events=events, physics=frame.physics)

    def _order_given(self) -> Event:
        speed, angle = self._stick.speed[0], np.degrees(self._stick.direction[0]) % 360
        words = f"Asked for {speed:.2g} m/s, heading {angle:.0f} degrees"
        return Event(ORDER, words if speed else "Asked to stop")

    def _stand_again(self) -> Frame:
        """Where it lies, unless that is on uneven ground."""
        scene, orders = self.scene, (self._stick.speed[0], self._stick.direction[0])
        if scene.terrain or scene.ended_by(0) == "blown_up":
            scene.reset()
        frame = self._stand(scene.root_pos[:, :2], *orders)
        return replace(frame, events=[Event(NOTE, "Put back on its feet, with no physics")])

    def _stand(self, spots: np.ndarray, speed: float, direction: float) -> Frame:
        scene = self.scene
        stand_at(scene, spots, np.array([direction]))
        self._stick.speed[:] = speed
        return self._begin(scene.observer.observe())


def stand_at(scene: CharacterScene, spots: np.ndarray, directions: np.ndarray) -> None:
    """Starts every character as nearly still as the clips allow, with its stick let go."""
    moments, stick = scene.command(MatchedClip).moments, scene.command(Heading)
    stillest = np.full(scene.num_envs, moments.stillest)
    clips, times = moments.clips[stillest], moments.times[stillest]
    facing = rotations.heading(scene.library.states(clips, times).qpos[:, 3:7])
    scene.start_at(np.arange(scene.num_envs), clips, times, directions - facing, spots)
    stick.speed[:], stick.direction[:], stick.change_in[:] = 0, directions, np.inf
