"""Rigged animals for tests, with Y up and facing +Z, as in glTF."""

from dataclasses import replace

import numpy as np

from handspring.motion import rotations
from handspring.motion.formats.bvh_writer import write_bvh
from handspring.motion.formats.gltf.writer import with_bare_model, write_glb
from handspring.motion.formats.source_motion import Poses, SourceMotion, unposed

FPS, CYCLE, SPEED = 30, 0.6, 0.5
"""A cycle's seconds, and the metres a second that its steps stand for."""
_THIGH, _HEIGHT, _SEGMENT = 0.25, 0.45, 0.5


def animal(pairs=2, frames=19, size=1.0, travels=False):
    """It trots on `pairs` of legs, under a root bone that is on the floor.

    Its ears twitch and its tail wags. Another `size` changes lengths, and time by their root.
    """
    times, bones = np.arange(frames) / FPS, {"root": (None, [0, 0, 0])}
    trunk = ["hips", *(f"spine{number}" for number in range(1, pairs))]
    turns, beat = {}, np.sin(2 * np.pi * times / CYCLE)
    for number, name in enumerate(trunk):
        bones[name] = (trunk[number - 1], [0, 0, _SEGMENT]) if number else ("root", [0, _HEIGHT, 0])
        for side, way in ("L", 1), ("R", -1):
            thigh, shin = f"thigh{number}.{side}", f"shin{number}.{side}"
            bones[thigh], bones[shin] = (name, [0.12 * way, 0, 0]), (thigh, [0, -0.225, 0.109])
            bones[f"{shin}.End"] = shin, [0, -0.225, -0.109]
            phase = (times / CYCLE + (number + (way > 0)) / 2) % 1
            turns[thigh], turns[shin] = (rotations.about(0, angle) for angle in _leg(phase))
    bones |= {"head": (trunk[-1], [0, 0.1, 0.15]), "head.End": ("head", [0, 0, 0.25])}
    bones |= {"ear": ("head", [0, 0.05, 0.05]), "ear.End": ("ear", [0, 0.04, 0])}
    bones |= {"tail": ("hips", [0, 0, -0.1]), "tail.End": ("tail", [0, 0, -0.3])}
    turns |= {"ear": rotations.about(2, 0.5 * beat), "tail": rotations.about(1, 0.3 * beat)}
    turns["head"] = rotations.about(0, 0.1 * beat)

    names = list(bones)
    parents = [names.index(parent) if parent else -1 for parent, _ in bones.values()]
    offsets = size * np.array([offset for _, offset in bones.values()], float)
    shifts, quats = unposed(frames, offsets)
    for name, turn in turns.items():
        quats[:, names.index(name)] = turn
    shifts[:, 0, 2] = travels * size * SPEED * times
    poses = Poses.from_local(parents, shifts, quats)
    rest = Poses.from_offsets(parents, offsets)
    return SourceMotion("animal", names, parents, rest, poses, np.sqrt(size) / FPS)


def _leg(phase):
    """The angles of the hip and the knee. The foot is down for the first half of the cycle."""
    reach, swing = SPEED * CYCLE / 4, np.maximum(2 * phase - 1, 0)
    ahead = np.where(swing, -reach * np.cos(np.pi * swing), reach * (1 - 4 * phase))
    down = _HEIGHT - 0.06 * np.sin(np.pi * swing)
    bend = np.arccos(np.hypot(ahead, down) / (2 * _THIGH)) - np.arccos(_HEIGHT / (2 * _THIGH))
    return -np.arctan2(ahead, down) - bend, 2 * bend


def rehung(motion, parents):
    """The same poses, with some bones under other `parents`, by name."""
    number = motion.names.index
    hung = [
        number(parents[n]) if n in parents else p
        for n, p in zip(motion.names, motion.parents, strict=True)
    ]
    return replace(motion, parents=hung)


def save(motion, path):
    """A .glb gets a thin skin around each bone."""
    if path.suffix == ".bvh":
        write_bvh(motion, path)
    else:
        write_glb(with_bare_model(motion, rotations.IDENTITY, 1.0), path)
    return path
