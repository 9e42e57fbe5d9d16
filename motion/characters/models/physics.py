"""The solver and contact settings of a model file, which a robot's scene keeps."""

from typing import Any
from xml.etree.ElementTree import tostring

import mujoco
import numpy as np

from handspring.motion.characters.models.friction import pair_with_floor
from handspring.motion.characters.models.mjcf import geom_name, solid_geoms
from handspring.motion.characters.models.parsing import ModelXml

_STEPS = 1e-5, 1.0  # s
OPTIONS = (
    *("timestep", "integrator", "cone", "impratio", "solver", "iterations", "ls_iterations"),
    *("tolerance", "noslip_iterations", "gravity", "disableflags", "fricmix", "solmix"),
)
CONTACT_KEYS = ("friction", "condim", "priority", "solref", "solimp", "margin", "gap")


def stated_physics(
    xml: ModelXml, model: mujoco.MjModel, bodies: np.ndarray, motors: list[str], left_out: list[str]
) -> dict[str, Any]:
    """For `Character.physics`. `motors` is from `motor_names`.

    Its `left_out` names what the character lacks of the model. A robot is refused if there is any.
    """

    def contact(geom: int) -> dict[str, Any]:
        return {key: getattr(model, f"geom_{key}")[geom].tolist() for key in CONTACT_KEYS}

    if not (options := _options(xml)):
        options, left_out = mujoco.MjOption(), [*left_out, "an <option> that cannot be used"]
    joints = [model.joint(j).name for j in range(1, model.njnt)]
    own = np.flatnonzero(solid_geoms(model) & np.isin(model.geom_bodyid, bodies)).tolist()
    planes = np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE).tolist()
    return {
        "options": {key: np.asarray(getattr(options, key)).tolist() for key in OPTIONS},
        "floor": contact(planes[0]) if planes else {},
        "geoms": {geom_name(geom): contact(geom) for geom in own},
        "paired": [geom_name(geom) for geom in own if pair_with_floor(model, geom) is not None],
        "motors": [joints.index(name) for name in motors or joints if name in joints],
        "motor_names": motors,
        "left_out": left_out,
    }


def _options(xml: ModelXml) -> mujoco.MjOption | None:
    """Compiled apart, as a fault in them need not stop a scene that does not use them."""
    text = "".join(tostring(option, encoding="unicode") for option in xml.options)
    try:
        options = mujoco.MjModel.from_xml_string(f"<mujoco>{text}</mujoco>").opt
    except ValueError:
        return None
    return options if _STEPS[0] <= options.timestep <= _STEPS[1] else None
