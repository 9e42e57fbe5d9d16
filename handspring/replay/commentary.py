"""Reads a running scene for a viewer: what was asked, the measures that decide, and what befell.

Everything here is about the scene's first copy, which is the one that a replay shows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from handspring.envs.scene.scene import CharacterScene
from handspring.envs.terms.body import root_height
from handspring.envs.terms.clips import joystick, robot, steering, tracker, tracking
from handspring.envs.terms.general import fall
from handspring.envs.terms.goals import dribble, getup, heading, strike, target
from handspring.envs.terms.term import Marker
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.replay.frames import Ending
from handspring.replay.story import (
    FALL,
    NOTE,
    POSE_ERROR,
    PUSH,
    WORLD_ERROR,
    Event,
    Measure,
    Reading,
    arrow_to,
)

_PUSH_SHOWN_SECONDS, _PUSH_BLAMED_SECONDS = 0.5, 3.0
_PRACTISE = "This policy has not mastered the task. Train it for longer, or on this very motion."
_BLOWN_UP = "The forces grew too large for the simulation's time step."
_BRACE = "Push more gently, or train the policy with pushes that are as hard."
_TASKS: dict[type, str] = {
    dribble.Dribble: "dribble the ball to the target",
    strike.Strike: "strike the target",
    target.Destination: "go to the target",
    heading.Heading: "go where the arrow points, at the speed asked for",
    joystick.Joystick: "walk and turn as a joystick asks",
}

CRITIC = Measure(
    "Critic's value",
    "",
    "The reward that the policy expects from here on. It is a guess, not a score.",
    digits=1,
)
SPEED = Measure(
    "Speed",
    "m/s",
    "How fast the centre of mass moves over the ground. The dashed line is what was asked for.",
    least_top=1,
    digits=2,
)
_CLEARANCE = Measure(
    "Ground clearance",
    "m",
    "The height of the lowest part that must not touch the ground. At 0, the character has fallen.",
    limit=0,
    fails_below=True,
)
_HIP_HEIGHT = Measure(
    "Hip height",
    "m",
    "How high the hips are over the ground. Below the red line, the character has fallen.",
    fails_below=True,
    digits=2,
)
_HEIGHT_ERROR = Measure("Height error", "m", "How far the hips are above or below the ghost's.")
_TURN_ERROR = Measure("Turn error", "deg", "How far the body is turned from the ghost's.", digits=0)
_TARGET_DISTANCE = Measure("Distance to the target", "m", "Measured along the ground.", digits=2)


def _clearance(scene: CharacterScene) -> Reading | None:
    if not (bodies := np.arange(len(scene.character.bodies))[scene.fall_bodies]).size:
        return None
    lowest = forward_kinematics(scene.character, scene.state.qpos[:1]).clearance[0]
    heights = (lowest - scene.ground_height(scene.body_positions[0]))[bodies]
    # On a slope this is only near, so the scene's own contacts say when it is 0.
    return Reading(_CLEARANCE, 0.0 if scene.fallen[0] else max(heights.min(), 1e-3))


def _hip_height(scene: CharacterScene, seconds: float) -> Reading:
    lying = scene.command(steering.MatchedClip).moments.lying_height
    return _against(_HIP_HEIGHT, root_height(scene), lying)


def _turn_error(turns: np.ndarray, limit: float) -> Reading:
    return _against(_TURN_ERROR, np.degrees(rotations.length(turns)), np.degrees(limit))


def _against(measure: Measure, values: np.ndarray, limit: float) -> Reading:
    return Reading(measure._replace(limit=float(limit)), float(values[0]))


_GAUGES: dict[Any, Callable[..., Reading | None]] = {
    steering.stays_down: _hip_height,
    tracker.lost: lambda scene, distance: _against(WORLD_ERROR, scene.clip.world_error(), distance),
    fall: _clearance,
    getup.fall_when_up: _clearance,
    tracker.wrong_height: lambda scene, distance: _against(
        _HEIGHT_ERROR, np.abs(scene.clip.difference()[:, 2]), distance
    ),
    tracking.strayed: lambda scene, distance: _against(
        POSE_ERROR, scene.clip.pose_error(), distance
    ),
    tracking.root_turned: lambda scene: _turn_error(scene.clip.difference()[:, 3:6], np.pi / 2),
    robot.anchor_turned: lambda scene, angle: _turn_error(
        rotations.to_rotvec(scene.clip.anchor_turn()), angle
    ),
    target.too_far: lambda scene, distance: _against(
        _TARGET_DISTANCE, scene.command(target.Destination).distance(), distance
    ),
}
"""For each termination term, the measure that it judges by. The likeliest to decide is first."""


class Commentary:
    """Call `look` whenever the scene has changed, and then read the attributes."""

    def __init__(self, scene: CharacterScene) -> None:
        self._scene, self._episode = scene, 0
        entries = scene.terminations.entries
        own = {name: e for name, e in entries.items() if scene.views[e.keys.entity] is scene}
        self._partners = {name: e.keys.entity for name, e in entries.items() if name not in own}
        """For each termination that judges another character, that character's name."""
        rules = [entry for entry in own.values() if entry.keys.outcome == "failure"]
        self._gauges = [(_GAUGES[m], e.parameters) for m in _GAUGES for e in rules if e.maker is m]
        self._falls = {fall, getup.fall_when_up, steering.stays_down} & {e.maker for e in rules}
        self._can_fail = any(entry.maker not in self._falls for entry in rules)
        self._push, self._pushed_at = np.zeros(3), -np.inf
        self._fall: Event | None = None
        self.events: list[Event] = []
        self.markers: list[Marker] = []

    def asked(self, clips: str) -> str:
        """The words that follow "was asked to"."""
        scene = self._scene
        task = next((words for kind, words in _TASKS.items() if self._command(kind)), None)
        words = (
            task or f"{'follow the motion of' if scene.clip else 'move in the style of'} {clips}"
        )
        return words + " over uneven ground" * bool(scene.terrain)

    def all_clear(self) -> str:
        """What can be said if nothing failed. A scene may have no rule against falling."""
        if self._falls and (self._command(steering.MatchedClip) or _clearance(self._scene)):
            return "No falls"
        return "No failures" if self._can_fail else "Falls are not judged here"

    def begin_episode(self) -> None:
        self._episode, self._pushed_at, self._fall = self._episode + 1, -np.inf, None

    def readings(self, pose_errors: np.ndarray | None, values: np.ndarray | None) -> list[Reading]:
        scene, rules, others = self._scene, self._rules(), []
        if stick := self._command(heading.Heading):
            speed = scene.velocity[0] if scene.steps[0] else scene.state.com_vel[0]
            others.append(Reading(SPEED, float(np.hypot(*speed[:2])), float(stick.speed[0])))
        if pose_errors is not None and all(one.measure.name != POSE_ERROR.name for one in rules):
            others.append(Reading(POSE_ERROR, float(pose_errors[0])))
        others += [] if values is None else [Reading(CRITIC, float(values[0]))]
        return rules[:1] + others + rules[1:]

    def look(self, ending: Ending | None) -> None:
        scene, self.events = self._scene, []
        now, shoved = scene.steps[0] * scene.dt, scene.entity.shoved[0]
        if shoved.any():
            self._push, self._pushed_at, shoved[:] = shoved.copy(), now, 0
        speed, self.markers = float(np.linalg.norm(self._push)), scene.markers(0)
        if now - self._pushed_at < _PUSH_SHOWN_SECONDS:
            along = self._push / speed * min(0.5 + 0.2 * speed, 1.2)
            self.markers.append(arrow_to(scene.root_pos[0], along, PUSH))
        if now == self._pushed_at:
            self.events.append(Event(PUSH, f"Pushed at {speed:.2g} m/s"))

        if self._is_down():
            self._fall = self._fall or self._explained(
                Event(FALL, "Fallen"), Ending("fall", True), now
            )
            self.events.append(self._fall)
        elif self._fall:
            self._fall = None
            self.events.append(Event(NOTE, "Back on its feet"))
        if ending and not (self._fall and ending.failed):
            ended = ending.event(self._episode, now)
            self.events.append(self._explained(ended, ending, now) if ending.failed else ended)

    def _is_down(self) -> bool:
        """In some scenes a fall does not end the episode, as the character may get up."""
        if matched := self._command(steering.MatchedClip):
            return bool(matched.is_down[0] and matched.falls[0])
        rising = self._command(getup.Getup)
        return bool(rising and rising.falls[0] and rising.time_left[0])

    def _explained(self, event: Event, ending: Ending, now: float) -> Event:
        scene, broken = self._scene, [one for one in self._rules() if one.fails]
        cause, remedy = f"The character {ending.verb}.", _PRACTISE
        if ending.reason == "blown_up":
            return event._replace(cause=_BLOWN_UP, remedy="Raise --physics_rate.")
        if partner := self._partners.get(ending.reason):
            return event._replace(cause=f"It was another character that failed: {partner}.")
        if broken and broken[0].measure == _CLEARANCE:
            names = np.array(scene.character.bodies)[scene.fall_bodies]
            touching = names[scene.contacts[0][scene.fall_bodies]][0]
            cause = f"The {touching.replace('_', ' ')} touched the ground."
        elif broken:
            cause = f"The {broken[0].measure.name.lower()} went {broken[0].measure.bound()}."
        if now - self._pushed_at < _PUSH_BLAMED_SECONDS:
            push = (
                f"A push of {np.linalg.norm(self._push):.2g} m/s threw the character off balance."
            )
            cause, remedy = f"{push} {cause}", _BRACE
        return event._replace(cause=cause, remedy=remedy)

    def _rules(self) -> list[Reading]:
        return list(filter(None, (gauge(self._scene, **keys) for gauge, keys in self._gauges)))

    def _command(self, kind: type) -> Any:
        return next((one for one in self._scene.commands.values() if isinstance(one, kind)), None)
