"""Character scenes as other libraries expect them: ordinary environments that draw themselves."""

import copy
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from handspring.base.errors import InputError
from handspring.config.agent_file import load_agent
from handspring.config.options import Options
from handspring.envs.gym.single import SingleEnv
from handspring.envs.protocols import Observation
from handspring.envs.scene.scene import CharacterScene
from handspring.factories.choosing import EnvFactory, load_factory
from handspring.factories.gym import GymFactory
from handspring.replay.frames import Frame

if TYPE_CHECKING:
    from handspring.replay.display.video import Camera

_RENDER_MODES = ["rgb_array"]
_UNHURRIED = {"vector_physics": False, "restart_every": 1}


def make_single(options: Options, render_mode: str | None) -> gymnasium.Env:
    factory = _factory(options)
    if isinstance(factory, GymFactory):
        return factory.make(**({"render_mode": render_mode} if render_mode else {}))
    return SingleScene(factory.make_env(1), render_mode)


def make_batch(options: Options, count: int, render_mode: str | None) -> VectorEnv:
    if count < 1:
        raise InputError(f"num_envs must be 1 or more, not {count}.")
    if isinstance(factory := _factory(options), GymFactory):
        raise InputError(f"env is not a key of a scene. Give {factory.name} itself to make_vec.")
    return BatchedScene(factory.make_env(count), render_mode)


def _factory(options: Options) -> EnvFactory:
    run, mode = options.run, None
    if run.agent_files and not run.env:
        mode = load_agent(run.agent_files[0], run.set, options.folders).action_mode
    # A recipe's short cuts suit only its own large batches, and delay the end of an episode.
    plain = {
        key: value for key, value in _UNHURRIED.items() if key in options.given - options.typed
    }
    return load_factory(options.changed(**plain), None, mode)


class _Artist:
    """Draws a scene's characters. OpenGL starts with the first picture, as few runs ask for one."""

    title = subtitle = ""

    def __init__(self, scene: CharacterScene, render_mode: str | None) -> None:
        if render_mode not in (None, *_RENDER_MODES):
            raise InputError(
                f'A scene has no render_mode {render_mode!r}. Use "rgb_array", or watch a trained '
                "policy in a window with handspring replay."
            )
        self._scene, self.character, self.dt = scene, scene.character, scene.dt
        self.metadata = {"render_modes": _RENDER_MODES, "render_fps": round(1 / scene.dt)}
        self.model = copy.copy(scene.sim.model)  # the camera moves its floor and its light
        self._camera: Camera | None = None

    def frame(self, index: int) -> Frame:
        scene = self._scene
        return Frame(
            scene.sim.batch.qpos[index].copy(),
            reference=scene.reference.qpos[index] if scene.clip else None,
            markers=scene.markers(index),
            # The camera then jumps to the character, as it must when it draws several in turn.
            begins_episode=scene.num_envs > 1 or scene.steps[index] == 0,
        )

    def picture(self, frame: Frame) -> np.ndarray:
        from handspring.replay.display.video import Camera

        self._camera = self._camera or Camera(self, captioned=False)
        return np.ascontiguousarray(self._camera.picture(frame))

    def close(self) -> None:
        if self._camera:
            self._camera.close()
            self._camera = None


class SingleScene(SingleEnv):
    def __init__(self, scene: CharacterScene, render_mode: str | None) -> None:
        super().__init__(scene)
        self._scene, self._artist = scene, _Artist(scene, render_mode)
        self.render_mode, self.metadata = render_mode, self._artist.metadata
        self._last_frame: Frame | None = None
        """Kept from an episode's end until `reset`, as the scene itself starts anew at once."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        self._last_frame = None
        return super().reset(seed=seed, options=options)

    def step_batch(self, actions: np.ndarray) -> tuple[Any, ...]:
        results = _, _, terminated, truncated, _ = self._scene.advance(actions)
        self._last_frame = None
        if terminated[0] or truncated[0]:
            self._last_frame = self._artist.frame(0)
            self._scene.restart_ended()
        return results

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return self._artist.picture(self._last_frame or self._artist.frame(0))

    def close(self) -> None:
        self._artist.close()


class BatchedScene(VectorWrapper):
    def __init__(self, scene: CharacterScene, render_mode: str | None) -> None:
        super().__init__(scene)
        self._artist = _Artist(scene, render_mode)
        scene.render_mode, scene.metadata = render_mode, scene.metadata | self._artist.metadata

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        frames = map(self._artist.frame, range(self.num_envs))
        return tuple(map(self._artist.picture, frames))

    def close(self, **kwargs: Any) -> None:
        self._artist.close()
        super().close(**kwargs)
