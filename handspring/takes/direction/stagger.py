"""Turns planned footsteps into a reference for the whole body, which leads back into the clip."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import mujoco
import numpy as np
import scipy

from handspring.motion import rotations
from handspring.motion.measures.check import runs
from handspring.motion.measures.soles import Sole
from handspring.motion.retarget.geometry import Z, blur, smoothstep
from handspring.optimiser.physics.layout import Layout
from handspring.optimiser.physics.ranges import feet_of
from handspring.optimiser.physics.rollout import STATE
from handspring.optimiser.problem import Problem, rates_of
from handspring.takes.direction.footsteps import KNOT, Footsteps, Gait, Upset, plan_footsteps

# Lengths are a person's metres, and times are the knots of `footsteps`.
_HORIZON, _SETTLING, _REJOINING, _RECOIL = 66, 15, 5, 3.5
_ANKLE, _PLANTED, _PLANTED_SPEED, _LIFT, _LONG_STEP = 0.16, 0.025, 0.7 * KNOT, 0.08, 0.15
_EARLY = 0.75  # under 1, a swinging foot is highest before it is halfway
_UNWINDING = 9  # the time over which a spin of the body passes into its travel
_ON_FEET = 0.4  # the least share of the time that a clip which can stagger has a foot planted
_BENT = 0.35  # rad: a straight knee gives the inverse kinematics no way to shorten the leg
_ITERATIONS, _LONGEST_TURN = 5, 0.5
_FOOT, _FOOT_TURN, _CENTRE, _CENTRE_HEIGHT, _TRUNK, _LEG = 10.0, 1.0, 10.0, 3.0, 1.5, 0.1


class Stagger(NamedTuple):
    problem: Problem
    """From the knot of the upset on."""
    drift: np.ndarray
    """[steps + 1, 2] how far the body is to be from the clip's place."""
    cost: float
    rejoins: int
    """The knot by which it is back in the clip's own steps."""
    settles: int
    """The knot from which the reference is just the clip, moved."""


class _Body(NamedTuple):
    """Where it is in each of some poses."""

    centre: np.ndarray
    feet: np.ndarray
    """[N, feet, 3] the middle of each sole, with the height of its lowest point."""
    turns: np.ndarray
    """[N, feet, 4]"""


class Staggerer:
    """For the first character of `problem`, whose `start` is the upset state."""

    def __init__(self, problem: Problem, anchored: bool) -> None:
        self._problem, self._anchored, model = problem, anchored, problem.model
        self._layout = layout = Layout(model)
        self._data, self._root = mujoco.MjData(model), layout.character_roots[0]
        mujoco.mj_kinematics(model, data := self._data)
        self._feet, self._soles = [], []
        for foot in feet_of(layout, problem.ends):  # which may be only a toe
            lowest, parts = data.xpos[foot, 2], [foot]
            while data.xpos[model.body_parentid[foot], 2] < lowest + _ANKLE * layout.size / 2:
                if (foot := model.body_parentid[foot]) == self._root or not foot:
                    break
                parts.append(foot)
            parts.sort(key=model.body_mass.__getitem__)  # the heaviest stands for the foot
            self._feet.append(parts[-1])
            self._soles.append(self._sole(parts))
        self._rest = self._survey(model.qpos0[None])
        self._legs = layout.moves[self._feet].any(axis=0) & layout.driven
        self._steps = KNOT * layout.slowness / model.opt.timestep * np.arange(_HORIZON + 1)
        """The physics step of each of the plan's knots."""

    def staggers(self) -> Iterator[Stagger]:
        """The most promising first."""
        problem, layout, size = self._problem, self._layout, self._layout.size
        poses = self._poses_at(self._steps)
        own = self._survey(poses)
        gait = self._gait(poses, own) if len(self._feet) > 1 else None
        if not gait or gait.down.any(axis=1).mean() < _ON_FEET:
            yield Stagger(problem, np.zeros((len(problem.poses), 2)), 0.0, 0, 0)
            return
        assert problem.start is not None
        mujoco.mj_setState(problem.model, self._data, problem.start, STATE)
        qpos, qvel = self._data.qpos.copy(), self._data.qvel.copy()
        moment = np.outer([0, 0.1], qvel) * KNOT * layout.slowness
        now = self._survey(layout.displace(np.tile(qpos, (2, 1)), moment))
        upset = Upset(
            now.centre[0] / size,
            10 * (now.centre[1] - now.centre[0]) / size,
            now.feet[0, :, :2] / size,
            10 * (now.feet[1] - now.feet[0])[:, :2] / size,
            now.feet[0, :, 2] / size < _PLANTED,
            self._pushes(qpos, qvel, own.centre[0, 2]),
        )
        # Whatever else the hit has done to the pose dies away.
        times = np.arange(_HORIZON + 1)[:, None] / _RECOIL
        apart = layout.difference(poses[:1], qpos[None])
        parting = (qvel - problem.velocities[0]) * _RECOIL * KNOT * layout.slowness
        seeds = layout.displace(poses, (apart + (apart + parting) * times) * np.exp(-times))
        for plan in plan_footsteps(gait, upset, self._anchored):
            wanted = self._feet_of(plan, gait, upset, own, now)
            reached = self._reach(seeds, wanted, plan.rejoins)
            yield self._stagger(plan, layout.difference(poses, reached), wanted.centre - own.centre)

    def _stagger(self, plan: Footsteps, changes: np.ndarray, drift: np.ndarray) -> Stagger:
        problem, layout = self._problem, self._layout
        last = np.zeros(layout.nv + 2)
        last[:2] = last[-2:] = plan.shift * layout.size
        left = smoothstep((_HORIZON - np.arange(_HORIZON + 1)) / _SETTLING)[:, None]
        curve = scipy.interpolate.CubicSpline(
            self._steps, last + left * (np.c_[changes, drift[:, :2]] - last)
        )
        by_step = curve(np.minimum(np.arange(len(problem.poses)), self._steps[-1]))
        poses = layout.displace(problem.poses, by_step[:, :-2])
        knots = np.ceil(self._steps[[plan.rejoins, -1]] / problem.substeps).astype(int).tolist()
        moved = replace(problem, poses=poses, velocities=rates_of(layout, poses))
        return Stagger(moved, by_step[:, -2:], plan.cost, *knots)

    def _poses_at(self, steps: np.ndarray) -> np.ndarray:
        """Past its end, the clip holds its pose."""
        poses, layout = self._problem.poses, self._layout
        steps = np.minimum(steps, len(poses) - 1)
        before = np.minimum(steps.astype(int), len(poses) - 2)
        change = layout.difference(poses[before], poses[before + 1])
        return layout.displace(poses[before], (steps - before)[:, None] * change)

    def _gait(self, poses: np.ndarray, own: _Body) -> Gait:
        size = self._layout.size
        centre, feet = own.centre / size, own.feet / size
        slow = rotations.length(np.gradient(feet, axis=0)) < _PLANTED_SPEED
        lowest = feet[..., 2] == feet[..., 2].min(axis=1, keepdims=True)
        down = (feet[..., 2] < _PLANTED) & (slow | (lowest & (feet[..., 2] < _PLANTED / 2)))
        down = scipy.ndimage.median_filter(down, (5, 1), mode="nearest")
        home = (self._rest.feet[0] - self._rest.centre)[:, :2] / size
        heading = np.unwrap(rotations.heading(poses[:, 3:7]))
        return Gait(centre, feet[..., :2], down, blur(heading, _RECOIL), home - home.mean(axis=0))

    def _pushes(self, qpos: np.ndarray, qvel: np.ndarray, height: float) -> np.ndarray:
        """[knots, 2] what is left of any push, and what it will take to stop the body's spin."""
        problem, data, spins = self._problem, self._data, []
        for data.qpos, data.qvel in (qpos, qvel), (problem.poses[0], problem.velocities[0]):
            mujoco.mj_fwdPosition(problem.model, data)
            mujoco.mj_fwdVelocity(problem.model, data)
            mujoco.mj_subtreeVel(problem.model, data)
            spins.append(data.subtree_angmom[self._root].copy())
        seconds, forces = KNOT * self._layout.slowness, np.zeros((_HORIZON + 1, 3))
        forces[:_UNWINDING] = np.cross(spins[0] - spins[1], Z) / height / (_UNWINDING * seconds)
        for push in problem.conditions.pushes if problem.conditions else ():
            forces[self._steps < push.steps.stop] += push.force
        mass = problem.model.body_subtreemass[self._root]
        return forces[:, :2] / mass * seconds**2 / self._layout.size

    def _feet_of(self, plan: Footsteps, gait: Gait, upset: Upset, own: _Body, now: _Body) -> _Body:
        """The path of the centre of mass and of each foot, through the air too."""
        size, times = self._layout.size, np.arange(_HORIZON + 1)
        as_clip = smoothstep((times - plan.rejoins) / _REJOINING + (not plan.rejoins))[:, None]
        fading = (1 - smoothstep(times / _REJOINING))[:, None]
        places, heights = plan.feet.copy(), as_clip * own.feet[..., 2] / size
        for foot, down in enumerate(plan.down.T):
            for first, last in runs(~down):
                lifts, lands = max(first - 1, 0), min(last, _HORIZON)
                span = times[lifts : lands + 1]
                path = gait.feet[span, foot] * (lands > plan.rejoins)
                start = (places[lifts, foot] if first else upset.feet[foot]) - path[0]
                end = places[lands, foot] - path[-1] if last == lands else plan.shift
                speed = (0 if first else upset.foot_velocities[foot]) - (path[1] - path[0])
                speed *= not first or lifts < plan.rejoins
                share = ((span - lifts) / (lands - lifts))[:, None]
                path += start + smoothstep(share) * (end - start)
                places[span, foot] = path + share * (1 - share) ** 2 * speed * min(len(span), 6)
                # A fast foot lags behind its path, and would trip on a low one.
                length = np.linalg.norm(end - start)
                lift = _LIFT * (min(length / _LONG_STEP + (first < plan.rejoins), 1) + length)
                arch = np.sin(np.pi * share[:, 0] ** _EARLY) * (last == lands)
                arch *= lift * min(len(span) / 8, 1)
                heights[span, foot] = np.maximum(heights[span, foot], arch)
        # A foot that is soon to land has less time to come down.
        landing = np.clip(plan.down.argmax(axis=0), 2, _REJOINING)
        raised = now.feet[0, :, 2] / size - heights[0]
        heights += raised * (1 - smoothstep(times[:, None] / landing))
        feet = np.dstack([places, np.maximum(heights, 0)]) * size

        flat = rotations.multiply(rotations.about(2, gait.heading)[:, None], self._rest.turns)
        turns = _turned(flat, as_clip[..., None] * rotations.difference(flat, own.turns))
        turns = _turned(turns, fading[..., None] * rotations.difference(turns[0], now.turns[0]))
        return _Body(plan.centre * size, feet, turns)

    def _reach(self, seeds: np.ndarray, wanted: _Body, rejoins: int) -> np.ndarray:
        """The poses nearest `seeds` that have the feet and the centre of mass where `wanted`."""
        model, layout, data = self._problem.model, self._layout, self._data
        hinges = np.flatnonzero(model.jnt_limited & self._legs[model.jnt_dofadr])
        columns, (low, high) = model.jnt_qposadr[hinges], model.jnt_range[hinges].T
        times, seeds = np.arange(len(seeds))[:, None], seeds.copy()
        bent = smoothstep(times / 2) * (0.3 + 0.7 * smoothstep((rejoins - times) / _REJOINING + 1))
        bent = bent * np.minimum(_BENT, (high - low) / 8)
        seeds[:, columns] = np.clip(seeds[:, columns], low + bent, high - bent)
        seeds[:, :3] += wanted.centre - self._survey(seeds).centre

        stay = np.where(self._legs, _LEG, _TRUNK) ** 2
        stay[:3] = 0
        weights = [np.array([_CENTRE, _CENTRE, _CENTRE_HEIGHT]) / layout.size]
        for foot in self._feet:  # a leg of few joints cannot also turn its foot
            turning = _FOOT_TURN * (layout.moves[foot] @ layout.driven >= 5)
            weights.append(np.repeat([_FOOT / layout.size, turning], 3))
        firm, poses = np.concatenate(weights), seeds.copy()
        rows, errors, back = (
            np.zeros((len(firm), layout.nv)),
            np.zeros(len(firm)),
            np.zeros(layout.nv),
        )
        aims = self._frames(wanted)
        for knot, pose in enumerate(poses):
            for _ in range(_ITERATIONS):
                data.qpos = pose
                mujoco.mj_kinematics(model, data)
                mujoco.mj_comPos(model, data)
                mujoco.mj_jacSubtreeCom(model, data, rows[:3], self._root)
                errors[:3] = wanted.centre[knot] - data.subtree_com[self._root]
                for index, foot in enumerate(self._feet):
                    shift, turn = (slice(at + 6 * index, at + 6 * index + 3) for at in (3, 6))
                    mujoco.mj_jacBody(model, data, rows[shift], rows[turn], foot)
                    errors[shift] = aims[knot, index] - data.xpos[foot]
                    mujoco.mju_subQuat(errors[turn], wanted.turns[knot, index], data.xquat[foot])
                    errors[turn] = data.xmat[foot].reshape(3, 3) @ errors[turn]
                layout.subtract(seeds[knot], pose, out=back)
                weighted = rows.T * firm**2
                move = np.linalg.solve(
                    weighted @ rows + np.diag(stay + 1e-6), weighted @ errors + stay * back
                )
                mujoco.mj_integratePos(
                    model, pose, move, 1 / max(abs(move).max() / _LONGEST_TURN, 1)
                )
                pose[columns] = np.clip(pose[columns], low + bent[knot] / 2, high - bent[knot] / 2)
        return poses

    def _sole(self, parts: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The centres and radii of a foot's points at rest, in the frame of its last part."""
        model, data = self._problem.model, self._data
        soles = {part: Sole(model, part) for part in parts if model.body_geomnum[part]}
        points = [
            data.xpos[p] + rotations.rotate(data.xquat[p], s.centres) for p, s in soles.items()
        ]
        local = (np.vstack(points) - data.xpos[parts[-1]]) @ data.xmat[parts[-1]].reshape(3, 3)
        return local, np.concatenate([sole.radii for sole in soles.values()])

    def _offsets(self, turns: np.ndarray) -> np.ndarray:
        """[N, feet, 3] from each foot's joint to what `_Body.feet` holds."""
        offsets = np.zeros((*turns.shape[:2], 3))
        for foot, (centres, radii) in enumerate(self._soles):
            points = rotations.rotate(turns[:, foot, None], centres)
            offsets[:, foot, :2] = points[..., :2].mean(axis=1)
            offsets[:, foot, 2] = (points[..., 2] - radii).min(axis=1)
        return offsets

    def _frames(self, body: _Body) -> np.ndarray:
        return body.feet - self._offsets(body.turns)

    def _survey(self, poses: np.ndarray) -> _Body:
        model, data, found = self._problem.model, self._data, []
        for data.qpos in poses:
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            centre = data.subtree_com[self._root].copy()
            found.append((centre, data.xpos[self._feet], data.xquat[self._feet]))
        centres, joints, turns = map(np.array, zip(*found, strict=True))
        return _Body(centres, joints + self._offsets(turns), turns)


def _turned(quats: np.ndarray, turns: np.ndarray) -> np.ndarray:
    return rotations.multiply(quats, rotations.from_rotvec(turns))
