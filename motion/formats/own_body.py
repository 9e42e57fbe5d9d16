"""The proportions of a fitted humanoid, which travel inside each clip that is written for it."""

from dataclasses import replace
from pathlib import Path

from handspring.base.errors import InputError
from handspring.base.files import read_json
from handspring.base.npz import read_texts
from handspring.motion.characters.character import Character
from handspring.motion.characters.deepmimic import builtin_humanoid

_KEY = "FittedBody"


def body_entry(character: Character) -> dict[str, str]:
    """What to add to a clip's JSON or arrays: nothing, unless it is the humanoid, reshaped."""
    humanoid = builtin_humanoid()
    is_fitted = character != humanoid and replace(character, mjcf=humanoid.mjcf) == humanoid
    return {_KEY: character.mjcf} if is_fitted else {}


def read_body(path: Path) -> Character | None:
    """From a clip that is a NumPy archive or JSON."""
    if path.suffix.lower() == ".npz":
        mjcf = "".join(read_texts(path, _KEY.lower()))
    else:
        mjcf = read_json(path).get(_KEY, "")
    if not mjcf:
        return None
    humanoid = builtin_humanoid()
    try:
        fitted = replace(humanoid, mjcf=mjcf)
        same_parts = fitted.joints == humanoid.joints and all(fitted.body_ids == humanoid.body_ids)
        if same_parts and fitted.model.jnt_type.tolist() == humanoid.model.jnt_type.tolist():
            return fitted
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{path}: its {_KEY} is not the humanoid's. Import the capture again.")
