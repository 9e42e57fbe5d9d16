"""Motions that need a prop, and meshes for them. Z is up, and the character faces +X."""

import numpy as np

from handspring.motion import rotations
from handspring.motion.retarget.feet import _reach
from handspring.motion.retarget.geometry import blur, smoothstep
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.sets.props import CORNERS, hull_triangles

DT, STEP_SECONDS, ANKLE, SEAT = 1 / 60, 0.7, 0.05, 0.4


def climbing(character, heights, run=0.3):
    """A walk whose footprints, `run` apart, have these heights. It starts on two at height 0."""
    prints = np.c_[run * np.arange(-1, len(heights) + 1), np.r_[0, 0, heights]]
    steps = np.arange(-0.3, len(heights) + 0.3, DT / STEP_SECONDS)
    feet = []
    for first in (0, 1):
        foot = np.tile(prints[first], (len(steps), 1))
        for number in range(first, len(heights), 2):
            phase, (ahead, up) = (steps - number) / 0.75, prints[number + 2] - prints[number]
            foot[:, 0] += ahead * smoothstep(1.25 * phase - 0.2)
            foot[:, 1] += (max(up, 0) + 0.06) * smoothstep(phase / 0.55)
            foot[:, 1] += (min(up, 0) - 0.06) * smoothstep(3 * phase - 2)
        feet.append(foot)
    qpos = np.tile(character.model.qpos0, (len(steps), 1))
    qpos[:, 0] = blur((feet[0][:, 0] + feet[1][:, 0]) / 2, 12) + 0.03
    qpos[:, 2] = blur(np.minimum(feet[0][:, 1], feet[1][:, 1]), 6) + 0.8
    for side, foot, across in zip(("left", "right"), feet, (0.07, -0.07), strict=True):
        target = np.insert(foot + np.array([0, ANKLE]), 1, across, axis=1)
        _reach(qpos, Humanoid(character, ""), side, target, rotations.IDENTITY, DT)
    return qpos


def posed(character, root, ankles, seconds=1.0, pitch=0.0):
    """A still pose with the soles level. `ankles` are the left's and the right's places."""
    qpos = np.tile(character.model.qpos0, (round(seconds / DT) + 1, 1))
    qpos[:, :3], qpos[:, 3:7] = root, rotations.about(1, pitch)
    for side, ankle in zip(("left", "right"), ankles, strict=True):
        target = np.tile(ankle, (len(qpos), 1))
        _reach(qpos, Humanoid(character, ""), side, target, rotations.IDENTITY, DT)
    return qpos


def sitting(character, seconds=1.0):
    ankles = [0.42, 0.1, ANKLE], [0.42, -0.1, ANKLE]
    qpos = posed(character, [0, 0, SEAT + 0.055], ankles, seconds)
    for side in ("left", "right"):
        qpos[:, Humanoid(character, "").columns(f"{side}_elbow")] = 1.4
    return qpos


def box(low, high):
    return hull_triangles((np.add(low, high) + CORNERS * np.subtract(high, low)) / 2)


def prism(outline, half_width):
    """One closed mesh, from an anticlockwise outline in X and Z. Its two ends are fans."""
    near, far = (np.insert(np.array(outline, float), 1, y, 1) for y in (-half_width, half_width))
    triangles = []
    for at in range(len(near)):
        triangles += [[near[at - 1], far[at - 1], far[at]], [near[at - 1], far[at], near[at]]]
        if at > 1:
            triangles += [[near[0], near[at - 1], near[at]], [far[0], far[at], far[at - 1]]]
    return np.array(triangles)


def staircase(count, rise, run=0.3, start=0.2):
    outline = [(start, 0), (start + count * run, 0)]
    for step in range(count, 0, -1):
        outline += [(start + step * run, step * rise), (start + (step - 1) * run, step * rise)]
    return prism(outline, 0.5)


def chair(seat=SEAT):
    """Its legs, seat and back are one mesh."""
    under = [(-0.22, 0), (-0.18, 0), (-0.18, seat - 0.04), (0.2, seat - 0.04), (0.2, 0), (0.24, 0)]
    return prism([*under, (0.24, seat), (-0.18, seat), (-0.18, 0.9), (-0.22, 0.9)], 0.22)


def obj_text(**objects):
    lines = []
    for name, triangles in objects.items():
        lines.append(f"o {name}")
        for triangle in triangles:
            lines += [*("v {:.6f} {:.6f} {:.6f}".format(*own) for own in triangle), "f -3 -2 -1"]
    return "\n".join([*lines, ""])
