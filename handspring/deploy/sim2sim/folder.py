"""Reads `deploy.yaml` and `policy.onnx`, in the form that unitree_rl_mjlab gives them."""

import filecmp
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import onnxruntime
import yaml
from pydantic import BaseModel, ConfigDict, Field

from handspring.base.errors import InputError
from handspring.base.files import MAX_CONFIG_BYTES, find_file, read_text
from handspring.base.validation import validate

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
    scale: list[float] | None = None
    offset: list[float] | None = None
    clip: list[_Range] | None = None


class _Actions(_Keys):
    positions: Action = Field(alias="JointPositionAction")


class Settings(_Keys):
    joint_ids_map: list[int]
    step_dt: float = Field(ge=1e-3, le=1)
    stiffness: list[_Gain]
    damping: list[_Gain]
    default_joint_pos: list[float]
    actions: _Actions
    observations: dict[str, Any] = Field(min_length=1)


class Group(_Keys):
    """The observations that make one of the network's inputs."""

    terms: dict[str, Observation] = Field(min_length=1)
    scale_first: bool = False
    use_gym_history: bool = False


class Deployment:
    def __init__(self, folder: Path) -> None:
        self.path, self._policy_path = _find(folder, "deploy.yaml"), _find(folder, "policy.onnx")
        self.settings = validate(Settings, _read_yaml(self.path), str(self.path))
        listed = self.settings.observations
        if any(isinstance(entry, dict) and "params" in entry for entry in listed.values()):
            listed = {"obs": listed}
        self.groups = {name: self._group(entries) for name, entries in listed.items()}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            self._session = onnxruntime.InferenceSession(self._policy_path, options)
        except Exception as error:  # its errors share no class of their own
            raise self._unusable(error) from None

    def act(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        try:
            wanted = (given.name for given in self._session.get_inputs())
            feed = {
                name: inputs[name][None].astype(np.float32) for name in wanted if name in inputs
            }
            return np.ravel(self._session.run(None, feed)[0]).astype(float)
        except Exception as error:
            raise self._unusable(error) from None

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
            f"{self._policy_path}: cannot be run with {self.path.name} ({said}). Export both again."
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
