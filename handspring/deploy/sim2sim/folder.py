"""Reads `deploy.yaml` and `policy.onnx`, in the form that unitree_rl_mjlab gives them."""

import filecmp
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import onnxruntime
import yaml
from pydantic import BaseModel, ConfigDict, Field

from handspring.base.errors import InputError
from handspring.base.files import MAX_CONFIG_BYTES, find_file, read_text
from handspring.base.validation import validate
from handspring.deploy.sim2sim.program import MOTION_INPUTS

MOTION = "motion.npz"
"""The motion that the program plays to the policy."""
GAIT = "gait.npz"
"""The clip that a policy holds within itself. Only `sim2sim` reads it."""
LEADS = "lead_seconds"
"""The array in a motion that says how long its lead-in and its lead-out are, for `sim2sim`."""
MAX_VALUES = 100_000
_Range = tuple[float, float]
_Gain = Annotated[float, Field(ge=0, le=1e6)]


class _Keys(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Observation(_Keys):
    params: dict[str, Any] | None = None
    clip: _Range | None = None
    scale: list[float] | None = None
    history_length: int = Field(1, ge=1, le=1000)


class Action(_Keys):
    joint_names: list[str] | None = None
    scale: list[float] | None = None
    offset: list[float] | None = None
    clip: list[_Range] | None = None


class _Actions(_Keys):
    positions: Action = Field(alias="JointPositionAction")


class _StickRanges(_Keys):
    lin_vel_x: _Range
    lin_vel_y: _Range
    ang_vel_z: _Range


class _Velocity(_Keys):
    ranges: _StickRanges


class _Commands(_Keys):
    base_velocity: _Velocity | None = None


class Motor(_Keys):
    """What the policy was trained with. Unitree's program does not read this."""

    torque_limit: float | None = Field(default=None, gt=0, le=1e6)
    speed_limit: float | None = Field(default=None, ge=0.01, le=1e6)
    armature: float = Field(default=0, ge=0, le=1e6)


class Settings(_Keys):
    joint_ids_map: list[int] = Field(min_length=1)
    step_dt: float = Field(ge=1e-3, le=1)
    stiffness: list[_Gain]
    damping: list[_Gain]
    default_joint_pos: list[float]
    commands: _Commands | None = None
    actions: _Actions
    observations: dict[str, Any] = Field(min_length=1)
    motors: dict[str, Motor] = {}


class Group(_Keys):
    """The observations that make one of the network's inputs."""

    terms: dict[str, Observation] = Field(min_length=1)
    scale_first: bool = False
    use_gym_history: bool = False


class Deployment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path, self._policy_path = _find(folder, "deploy.yaml"), _find(folder, "policy.onnx")
        self.settings = validate(Settings, _read_yaml(self.path), str(self.path))
        listed = self.settings.observations
        if any(isinstance(entry, dict) and "params" in entry for entry in listed.values()):
            listed = {"obs": listed}
        self.groups = {name: self._group(entries) for name, entries in listed.items()}
        self.observed = {name for group in self.groups.values() for name in group.terms}
        self.plays_motion = bool(self.observed & MOTION_INPUTS)
        self.is_steered = "velocity_commands" in self.observed
        self.dt = round(self.settings.step_dt, 8)
        """The time between steps. The last digits of `step_dt` only tip the program's rounding."""
        self._check_lengths()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            self._session = onnxruntime.InferenceSession(self._policy_path, options)
        except Exception as error:  # its errors share no class of their own
            raise self._unusable(error) from None
        self._inputs = [given.name for given in self._session.get_inputs()]

    @cached_property
    def stick_ranges(self) -> np.ndarray:
        """[2, 3] the least and the greatest velocity command."""
        if not (velocity := (self.settings.commands or _Commands()).base_velocity):
            raise InputError(
                f"{self.path}: has no commands.base_velocity.ranges, so Unitree's program would "
                "abort as it reads velocity_commands or gait_phase. Export a new folder."
            )
        return np.transpose(list(velocity.ranges.model_dump().values()))

    def motion_path(self, may_choose: bool) -> Path | None:
        """The folder's own motion. Unitree names each after its dance, so the name may be any.

        Args:
            may_choose: Whether the user has named a motion, which settles a choice of several.
        """
        found = sorted(self.path.parent.glob("*.npz"))
        own = [path for path in found if path.name == (MOTION if self.plays_motion else GAIT)]
        found = own or found * self.plays_motion
        if len(found) > 1 and not may_choose:
            raise InputError(
                f"{found[0].parent}: holds {len(found)} motions. Choose one with --motion_file."
            )
        return found[0] if len(found) == 1 else None

    def act(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        """For one robot. The inputs are [1, size] and in single precision."""
        try:
            feed = {name: inputs[name] for name in self._inputs if name in inputs}
            return np.ravel(self._session.run(None, feed)[0])
        except Exception as error:
            raise self._unusable(error) from None

    def _check_lengths(self) -> None:
        settings, count = self.settings, len(self.settings.joint_ids_map)
        lists = settings.actions.positions.model_dump(exclude={"joint_names"}, exclude_none=True)
        for key, values in (lists | {"default_joint_pos": settings.default_joint_pos}).items():
            if len(values) != count:
                raise InputError(f"{self.path}: {key} needs {count} values, as joint_ids_map has.")

    def _group(self, entries: Any) -> Group:
        if not isinstance(entries, dict):
            raise InputError(f"{self.path}: observations: give each one its params, even if {{}}.")
        switches = {
            key: entries[key] for key in ("scale_first", "use_gym_history") if key in entries
        }
        terms = {key: entry for key, entry in entries.items() if key not in switches}
        return validate(Group, switches | {"terms": terms}, str(self.path), "observations.")

    def _unusable(self, error: Exception) -> InputError:
        said = " ".join(str(error).split())[:300]
        return InputError(
            f"{self._policy_path}: cannot be run with {self.path.name} ({said}). Export a new "
            "folder."
        )


def _find(folder: Path, name: str) -> Path:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Make one with handspring export RUN --deploy.")
    paths = [path for pattern in (f"*/{name}", name) for path in sorted(folder.glob(pattern))]
    found = [find_file(str(path), [Path()]) for path in paths]
    if not found:
        raise InputError(
            f"{folder}: neither it nor a subfolder holds {name}. Name a policy's folder."
        )
    for other in found[1:]:
        if not filecmp.cmp(found[0], other, shallow=False):
            raise InputError(
                f"{found[0]} and {other} differ. Keep one, or name one policy's folder."
            )
    return found[0]


def _read_yaml(path: Path) -> Any:
    try:
        document = yaml.safe_load(read_text(path, MAX_CONFIG_BYTES))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{path}: not valid YAML. {' '.join(str(error).split())[:200]}") from None
    # An alias repeats a whole branch, so a short file can stand for an enormous one.
    waiting = [document]
    for _ in range(MAX_VALUES):
        if not waiting:
            return document
        value = waiting.pop()
        if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
            raise InputError(f"{path}: has a key that is not text. Put it in quotes.")
        if isinstance(value, (dict, list)) and len(waiting) < MAX_VALUES:
            waiting += value.values() if isinstance(value, dict) else value
    raise InputError(f"{path}: holds more than the limit of {MAX_VALUES:,} values.")
