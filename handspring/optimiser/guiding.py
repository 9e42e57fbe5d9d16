"""Solves short pieces of a character's clips, each by itself, for a policy to learn from."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handspring.envs.entities.physics import Entities
from handspring.envs.scene.demonstrating import Guide
from handspring.optimiser.ilqr import Solver
from handspring.optimiser.physics.model import take_physics
from handspring.optimiser.physics.rollout import Unstable
from handspring.optimiser.problem import Problem
from handspring.optimiser.references import reference_poses, solid_ends
from handspring.optimiser.settings import Settings
from handspring.optimiser.weaning import Weaner

_LONGEST_PIECE, _RUN_UP, _LOOK_AHEAD = 0.9, 0.3, 0.7  # s
_DAMPING = 1000.0  # gentle feedback is the more forgiving


class Piece(NamedTuple):
    clip: int
    start: float
    end: float


def pieces_of(durations: np.ndarray) -> list[Piece]:
    """An even number for each clip, so that two ranks have equal shares."""
    counts = [2 * math.ceil(duration / 2 / _LONGEST_PIECE) for duration in durations]
    return [
        Piece(clip, index * duration / count, (index + 1) * duration / count)
        for clip, (duration, count) in enumerate(zip(durations.tolist(), counts, strict=True))
        for index in range(count)
    ]


def guide_through(entities: Entities, physics_rate: float, piece: Piece) -> Guide | None:
    """Moments from all through the piece, or None if the simulation blows up."""
    main = entities.main
    # A servo's gains and inertia depend on the physics step, so that must be the policy's own.
    physics = take_physics(entities, main.actuators.rate, frame_steps=main.substeps(physics_rate))
    clip = replace(main.clips[piece.clip], carry_position=True)
    step, substeps = physics.model.opt.timestep, physics.substeps
    first = piece.start - _RUN_UP if clip.loop else max(piece.start - _RUN_UP, 0)
    knots = math.ceil((piece.end + _LOOK_AHEAD - first) / step / substeps)
    times = first + step * np.arange(knots * substeps + 1)
    # With the clip's own start among the times, the poses are in its axes.
    poses = reference_poses(clip, main.character, np.r_[times, 0])[:-1]
    ends, settings = solid_ends(entities, physics.model), Settings(window=knots)
    try:
        solver = Solver(Problem.of(physics.model, poses, substeps, ends, settings))
        goal = solver.costs.balance(knots)
        trace = Weaner(solver).solve(solver.guesser.opening(knots), goal, solved=0)
    except Unstable:
        return None
    gains = solver.plan(trace, goal, _DAMPING).gains[:, 6:, :-1]

    kept = np.flatnonzero((piece.start <= times + step / 2) & (times + step / 2 < piece.end))
    # A policy holds its targets for a whole control step, from wherever that begins.
    held = kept[:, None] + np.arange(physics.frame_steps)
    ends_of_hold = solver.simulator.targets[held[:, 0]], solver.simulator.targets[held[:, -1]]
    moves = solver.layout.difference(*ends_of_hold) / 2 + trace.controls[held // substeps].mean(1)
    return Guide(
        np.full(len(kept), piece.clip),
        times[kept].clip(min=0),
        *solver.simulator.split(trace.states[kept]),
        solver.layout.displace(ends_of_hold[0], moves),
        gains[held // substeps].mean(axis=1),
    )
