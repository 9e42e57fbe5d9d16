"""Makes copies of the Gymnasium environment that `--env` names."""

import contextlib
import importlib
import io
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from handspring.base.errors import InputError
from handspring.base.user_code import load_by_path
from handspring.config.agent_file import parse_assignment
from handspring.envs.entities.simulation import silence_mujoco
from handspring.envs.gym.adapter import GymAdapter
from handspring.envs.gym.options import GymOptions
from handspring.envs.gym.small.registry import SMALL_TASKS, make_batch, make_single
from handspring.envs.gym.team_env import TeamEnv
from handspring.envs.gym.teams import Teams, form_teams, is_game
from handspring.envs.gym.wrappers import wrap
from handspring.envs.scene.scene import EvalSettings


@dataclass(frozen=True)
class GymFactory:
    name: str
    options: GymOptions
    teams: Teams | None = None
    """Only a PettingZoo game has any. The environments that are made are those of `team`."""
    team: str = ""

    def with_teams(self, agents: int) -> "GymFactory":
        """Deals out the players to that many agents, if this is a game."""
        if ":" not in self.name:
            return self
        with self._blaming_kwargs():
            env = self._make_bare(self._kwargs())
        env.close()
        if not is_game(env):
            return self
        if hasattr(env, "agent_iter"):
            raise InputError(
                f"--env {self.name}: its players take turns. Name a parallel environment, or wrap "
                "this one with pettingzoo.utils.aec_to_parallel in a file of your own."
            )
        if self.options.wraps:
            raise InputError(
                "--frame_skip, --frame_stack and --reward_delay do not apply to a PettingZoo game. "
                "Wrap it in a file of your own, and pass --env file.py:make."
            )
        teams = form_teams(env, agents, self.name)
        return replace(self, teams=teams, team=next(iter(teams)))

    def make(self, **settings: Any) -> gymnasium.Env:
        silence_mujoco()
        with self._blaming_kwargs():
            env = self._make_bare(self._kwargs() | settings)
        if is_game(env) != bool(self.teams):
            raise InputError(
                f"--env {self.name}: only a checkpoint from a PettingZoo game can play one, and it "
                "can play nothing else. Use the environment that it was trained in."
            )
        return env if self.teams else wrap(env, self.options, self.name)

    def adapt(self, make: Callable[[], Any], count: int) -> "GymAdapter | TeamEnv":
        """`count` copies from `make`, as one vector environment."""
        if not self.teams:
            return GymAdapter(make, count, self.name)
        games = [make() for _ in range(count)]
        return TeamEnv(games, self.teams, self.team, self.name, self.options.horizon)

    def make_env(self, count: int, evaluation: EvalSettings | None = None) -> VectorEnv:
        if self.name not in SMALL_TASKS or self.options.wraps:
            return self.adapt(self.make, count)
        with self._blaming_kwargs():
            task = make_batch(self.name, count, **self._kwargs())
        task.horizon = self.options.horizon or task.horizon
        return task

    def settings(self) -> dict[str, Any]:
        return {"env": self.name} | self.options.model_dump()

    def warnings(self) -> list[str]:
        return []

    def get_state(self) -> dict[str, Any]:
        state = {"env": self.name, "options": self.options.model_dump()}
        return state | ({"teams": self.teams, "team": self.team} if self.teams else {})

    def _kwargs(self) -> dict[str, Any]:
        return dict(parse_assignment(word, "--env_kwargs") for word in self.options.env_kwargs)

    def _make_bare(self, settings: dict[str, Any]) -> gymnasium.Env:
        horizon = self.options.horizon
        if self.name in SMALL_TASKS:
            return make_single(self.name, horizon, **settings)
        if ".py:" not in self.name and self.name.endswith(":parallel_env"):
            try:
                make = pkgutil.resolve_name(self.name)
            except (ImportError, AttributeError, ValueError) as error:
                raise InputError(f"--env {self.name}: {error}. Install its package.") from None
            return make(**settings)
        if ".py:" in self.name:
            env = load_by_path(self.name)(**settings)
            if is_game(env):
                return env
            if not isinstance(env, gymnasium.Env):
                raise InputError(
                    f"--env {self.name}: must return a gymnasium.Env, not a {type(env).__name__}. "
                    "An environment written for the older Gym library must be ported to Gymnasium."
                )
            return gymnasium.wrappers.TimeLimit(env, horizon) if horizon else env
        if self.name not in gymnasium.registry:
            _register_robotics()
        try:
            return gymnasium.make(self.name, horizon, disable_env_checker=True, **settings)
        except (gymnasium.error.Error, ImportError) as error:
            raise InputError(f"--env {self.name}: {error}") from None

    @contextlib.contextmanager
    def _blaming_kwargs(self) -> Any:
        try:
            yield
        except (TypeError, ValueError, OSError) as error:
            if isinstance(error, InputError) or not self.options.env_kwargs:
                raise
            reason = str(error).partition(" was raised from")[0]
            raise InputError(f"--env_kwargs: {self.name} refuses them: {reason}.") from None


def _register_robotics() -> None:
    """Register Gymnasium-Robotics' ids if it is installed, and hide the notices that it prints."""
    with contextlib.suppress(ImportError), contextlib.redirect_stderr(io.StringIO()):
        importlib.import_module("gymnasium_robotics")
