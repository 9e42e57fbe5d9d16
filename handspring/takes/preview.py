"""Performs a clip with a tracking policy: quickly, with no assist, and less closely."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import threadpoolctl

from handspring.base.errors import InputError
from handspring.base.progress import progress
from handspring.envs.scene.scene import CharacterScene, EvalSettings
from handspring.evaluation.trained import Trained
from handspring.factories.scene import SceneFactory
from handspring.replay.torques import mean_torques
from handspring.takes.performance import Performance


def preview(
    trained: Trained, seconds: float | None = None, seed: int = 0, events: Collection[str] = ()
) -> Performance:
    """Follows the one clip of `trained`'s scene from its first frame: once, or for `seconds`.

    `events` names those of the scene's that should happen, though they are for training.
    """
    factory = tracking_factory(trained)
    evaluation = EvalSettings(np.inf, measured=False, drawn=True, disturbances=events)
    scene: CharacterScene = replace(trained, factory=factory.unsynced()).make_env(1, evaluation)
    policy = trained.policy_for(scene)
    scene.reset(seed=seed)
    scene.start_from_beginning(np.zeros(1, int))
    duration, loops = scene.library.durations[0], scene.library.loops[0]
    seconds = seconds if seconds and loops else min(seconds or np.inf, duration)

    model, data, memory = scene.sim.model, mujoco.MjData(scene.sim.model), policy.initial_state(1)
    batch, torques = scene.sim.batch, np.zeros(model.nv)

    def record() -> list[np.ndarray]:
        rows = batch.qpos, scene.reference.qpos, batch.qvel, batch.sensordata > 0
        return [*(row[0].copy() for row in rows), torques[6:]]

    frames = [record()]
    with threadpoolctl.threadpool_limits(1):
        # A file's frame time is rounded, which must not cost the take its last frame.
        for _ in progress(range(max(int(seconds / scene.dt + 0.05), 1)), "Simulating"):
            actions, memory = policy.step(scene.observer.observe(), memory)
            before = batch.state[0].copy()
            scene.simulate(actions)
            torques = mean_torques(model, data, before, batch.ctrl[0], scene.dt)
            frames.append(record())
    qpos, reference, *physics = map(np.array, zip(*frames, strict=True))
    title = Path(scene.library.clips[0].name).name
    return Performance(
        title,
        f"The policy {Path(trained.name).name} was asked to perform {title}. This is what it did.",
        scene.character,
        model,
        scene.dt,
        qpos,
        reference,
        dict(zip(("qvel", "contacts", "torques"), physics, strict=True)),
        source_fps=scene.library.clips[0].source_fps,
        remedy="This was only a preview. Leave out --no_search and --policy to have it followed.",
    )


def tracking_factory(trained: Trained) -> SceneFactory:
    if not (isinstance(trained.factory, SceneFactory) and trained.factory.tracks_clip()):
        raise InputError(
            f"--policy {trained.name}: this policy does not follow a clip in time. Name one that "
            "was trained in the tracker scene or the imitate scene."
        )
    return trained.factory
