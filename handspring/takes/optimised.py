"""Performs a clip by trajectory optimisation."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np

from handspring.base.errors import InputError
from handspring.base.progress import progress
from handspring.envs.entities.physics import MAIN, Entities, build_model
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip, place
from handspring.optimiser.meeting import meet
from handspring.optimiser.physics.layout import Layout
from handspring.optimiser.physics.model import Physics, take_physics
from handspring.optimiser.physics.rollout import STATE, Unstable
from handspring.optimiser.problem import Problem
from handspring.optimiser.references import reference_poses, solid_ends
from handspring.optimiser.settings import Settings
from handspring.optimiser.trajectory import Cycle, optimise
from handspring.takes.direction.director import Director
from handspring.takes.direction.script import Script
from handspring.takes.performance import WIDEST_GAP, Performance, Proof

_LEAST_FPS, _MOST_FPS = 23.0, 125.0
_RUN_UP_SECONDS = 0.5


def perform(
    entities: Entities,
    clip: Clip,
    seconds: float | None = None,
    helped: bool = True,
    cores: int = 1,
    settings: Settings = Settings(),  # noqa: B008 - it is frozen
    fps: float | None = None,
    script: Script | None = None,
    filed: Sequence[Clip] = (),
) -> Performance:
    """Follows `clip` from its first frame: once, or for `seconds`.

    One cycle of a clip that loops ends as it began. `helped` allows the assist. Without `fps`,
    frames come at the rate of the clip's file. Any other character performs its own first clip, and
    `filed` then has each one's motion as it was before any cleaning.
    """
    character, fps = entities.main.character, fps or frame_rate(clip)
    director = script and Director(script, entities, clip, seconds)
    if paced := director and director.paced:
        clip, seconds = paced.clip, None
    closes = clip.loop and seconds is None
    looped = replace(clip, carry_position=True) if clip.loop else None
    frames, fps = count_frames(clip, seconds, fps)
    physics = take_physics(entities, fps, director.loading if director else None)
    rate, steps, substeps = (
        fps * physics.frame_steps,
        frames * physics.frame_steps,
        physics.substeps,
    )

    # A cycle is joined at full speed, after a run-up, and is looked beyond if it is short.
    knots = math.ceil((steps + closes * _RUN_UP_SECONDS * rate) / substeps)
    start = knots * substeps - steps if closes else 0
    knots += closes * max(settings.window - steps // substeps, 0)
    times = (np.arange(knots * substeps + 1) - start) / rate
    reference = reference_poses(looped or clip, character, times)
    poses = reference_poses(paced.aim, character, times) if paced else reference
    _, *partners = entities.characters.values()
    others = [reference_poses(each.clips[0], each.character, times) for each in partners]
    poses = _in_scene(physics.model, [poses, *others])
    problem = Problem.of(
        physics.model, poses, substeps, solid_ends(entities, physics.model), settings
    )
    if partners:
        cast = zip(filed, entities.characters.values(), strict=True)
        captured = [own.poses(each.character, times) for own, each in cast]
        problem = meet(problem, _in_scene(physics.model, captured))
    cycle = Cycle(start, start + steps, poses[[start, start + steps]]) if closes else None
    with progress(None, "Simulating", frames) as bar:
        how = helped, cycle, cores, lambda done: bar.update(int(done * frames) - bar.n)
        try:
            states = (
                director.optimise(problem, times, *how) if director else optimise(problem, *how)
            )
        except Unstable:
            raise InputError(
                f"{clip.name}: the simulation of this character blows up, even with its servos "
                "just aiming at the clip. Check the character's masses, gains and torque limits."
            ) from None

    states, gap = states[: steps + 1], None
    # A state starts with its time.
    qpos = states[:: physics.frame_steps, 1 : 1 + character.model.nq]
    if looped and closes:
        closed, gap = _closed(qpos, paced.aim if paced else looped, character)
        qpos = closed if gap <= WIDEST_GAP * character.scale else qpos
    (by_frame, assist), *measured = _measure(physics, states)
    title, shown = Path(clip.name).name, slice(start, start + steps + 1, physics.frame_steps)
    performance = Performance(
        title,
        f"A simulated character was asked to perform {title}. This is what it did, under physics.",
        character,
        build_model(entities, physics.substeps, drawn=True),
        1 / fps,
        qpos,
        reference[shown],
        by_frame,
        assist,
        Proof(physics.mjcf, states),
        None if gap is None or gap > WIDEST_GAP * character.scale else looped,
        gap,
        clip.source_fps,
        "" if helped else "Leave out --assist none to have the character helped there.",
        director.account(poses[shown], qpos, shown) if director else None,
        loose=states[:: physics.frame_steps, 1 + qpos.shape[1] : 1 + physics.model.nq],
    )
    for each, own, (by_frame, assist) in zip(partners, others, measured, strict=True):
        partner = replace(
            performance.titled(Path(each.clips[0].name).name),
            character=each.character,
            model=build_model(Entities({MAIN: each}), physics.substeps, drawn=True),
            qpos=performance.scene_poses[:, qpos.shape[1] :][:, : own.shape[1]],
            reference=own[shown],
            physics=by_frame,
            assist=assist,
            loose=None,
        )
        performance = replace(performance, partner=partner)
    return performance


def _in_scene(model: mujoco.MjModel, poses: Sequence[np.ndarray]) -> np.ndarray:
    """Each character's poses, and then any loose props where they start."""
    own = np.hstack(poses)
    return np.c_[own, np.tile(model.qpos0[own.shape[1] :], (len(own), 1))]


def count_frames(
    clip: Clip, seconds: float | None = None, fps: float | None = None
) -> tuple[int, float]:
    """How many frames follow a take's first, and their rate. A cycle is a whole number of them."""
    fps = fps or frame_rate(clip)
    if clip.loop and seconds is None:
        frames = max(round(clip.duration * fps), 1)
        return frames, frames / clip.duration
    seconds = seconds if seconds and clip.loop else min(seconds or np.inf, clip.duration)
    # A file's frame time is rounded, which must not cost the take its last frame.
    return max(int(seconds * fps + 0.05), 1), fps


def frame_rate(clip: Clip) -> float:
    """That of the clip's file. A very slow one is multiplied, and a very fast one divided."""
    fps = clip.source_fps or round(1 / float(np.median(np.diff(clip.times))), 4)
    return fps * math.ceil(_LEAST_FPS / fps) / math.ceil(fps / _MOST_FPS)


def _closed(qpos: np.ndarray, clip: Clip, character: Character) -> tuple[np.ndarray, float]:
    """The poses with what is left of the seam spread over the cycle, and how much that was."""
    shift, turn = clip.cycle()
    ending = place(qpos[:1], shift, np.array([turn]))
    joints = forward_kinematics(character, np.vstack([qpos[-1:], ending])).joint_pos
    shares = np.linspace(0, 1, len(qpos))[:, None]
    closed = character.displace(qpos, shares * character.difference(qpos[-1:], ending))
    return closed, float(rotations.length(joints[1] - joints[0]).max())


def _measure(
    physics: Physics, states: np.ndarray
) -> list[tuple[dict[str, np.ndarray], np.ndarray]]:
    """For each character, what `Performance.physics` and `Performance.assist` hold."""
    model, data, layout = physics.model, mujoco.MjData(physics.model), Layout(physics.model)
    frames = (len(states) - 1) // physics.frame_steps + 1
    qvel, torques = np.zeros((2, frames, model.nv))
    contacts = np.empty((frames, model.nsensordata), bool)
    wrenches = np.empty((len(states) - 1, *layout.assists.shape))
    for step, state in enumerate(states):
        mujoco.mj_setState(model, data, state, STATE)
        mujoco.mj_forward(model, data)
        frame, within = divmod(step, physics.frame_steps)
        if not within:
            qvel[frame], contacts[frame] = data.qvel, data.sensordata > 0
        if step < len(wrenches):
            torques[frame + 1] += data.qfrc_actuator / physics.frame_steps
            wrenches[step] = data.qfrc_applied[layout.assists]

    def by_frame(rows: np.ndarray) -> np.ndarray:
        means = rows.reshape(frames - 1, -1, *rows.shape[1:]).mean(axis=1)
        return np.concatenate([0 * means[:1], means])

    measured = []
    for root, dofs, wrench in zip(
        layout.character_roots, layout.assists, wrenches.swapaxes(0, 1), strict=True
    ):
        own, assist = layout.dof_roots == root, rotations.length(wrench / layout.assist_units[dofs])
        rows = {
            "qvel": qvel[:, own],
            "torques": torques[:, own][:, 6:],
            "contacts": contacts[:, model.body_rootid[model.sensor_objid] == root],
            "assist": by_frame(assist),
            "assist_force": by_frame(wrench[:, :3]),
        }
        measured.append((rows, assist))
    return measured
