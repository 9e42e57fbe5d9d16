"""Wraps TWIST2's policy for the G1 in a folder that `sim2sim` runs, for one motion.

TWIST2 (Ze et al. 2025, github.com/amazon-far/TWIST2) has a program of its own. Here, more nodes at
the front of its network make its inputs from those of Unitree's program, so that it meets the same
judge as any other policy. The one difference is that a history starts with copies of one step,
where its own has zeros. The layout and the gains are those of its simulation at commit d5c7108.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.version_converter
import yaml

from handspring.base.paths import DATA_ROOT
from handspring.deploy.export.graph import Graph
from handspring.deploy.sim2sim.folder import LEADS, MOTION
from handspring.deploy.sim2sim.program import MOTION_FPS
from handspring.factories.stands import stand_to_stand
from handspring.motion import rotations
from handspring.motion.characters.robot import read_robot
from handspring.motion.formats.robot_clips import beyondmimic_arrays
from handspring.motion.loading import load_character, load_clips

_JOINTS, _STEPS, _ANKLES = 29, 11, [4, 5, 10, 11]
_LEG, _ARM = [-0.2, 0, 0, 0.4, -0.2, 0], np.array([0, 0.4, 0, 1.2, 0, 0, 0])
_ZERO_ACTION = np.r_[_LEG, _LEG, 0, 0, 0, _ARM, _ARM * [1, -1, 1, 1, 1, 1, 1]]
_STIFFNESS = [100, 100, 100, 150, 40, 40] * 2 + [150] * 3 + [40, 40, 40, 40, 4, 4, 4] * 2
_DAMPING = [2, 2, 2, 4, 2, 2] * 2 + [4] * 3 + [5, 5, 5, 5, 0.2, 0.2, 0.2] * 2
_ACTION_SCALE, _LARGEST_ACTION = 0.5, 10
_SIZES = {"motion_command": 2 * _JOINTS, "base_ang_vel": 3, "projected_gravity": 3}
_SIZES |= dict.fromkeys(["joint_pos", "joint_vel_rel", "last_action"], _JOINTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", type=Path, help="Such as assets/ckpts/twist2_1017_20k.onnx.")
    parser.add_argument("model")
    parser.add_argument("clips", type=Path, nargs="+")
    parser.add_argument("--motion_fps", type=float, help="Of the clips that are tables.")
    parser.add_argument("--folder", type=Path, default=Path("output/twist2"))
    arguments = parser.parse_args()
    g1 = load_character(arguments.model, [Path()])
    robot = read_robot(DATA_ROOT / "args/robots/g1.json", g1)
    network = onnx.version_converter.convert_version(onnx.load(arguments.network), 17)
    network.ir_version = Graph().model().ir_version
    for path in arguments.clips:
        fps = arguments.motion_fps if path.suffix == ".csv" else None
        clip = stand_to_stand(load_clips(str(path), g1, [Path()], fps=fps)[0], g1, robot)
        motion: Any = beyondmimic_arrays(clip, g1, MOTION_FPS)
        motion[LEADS] = np.array([clip.lead_in, clip.lead_out], np.float32)
        (folder := arguments.folder / path.stem).mkdir(parents=True, exist_ok=True)
        np.savez(folder / MOTION, **motion)
        joined = [("seen", network.graph.input[0].name)]
        whole = onnx.compose.merge_models(_inputs(motion), network, joined)
        onnx.save(whole, folder / "policy.onnx")
        settings = _settings(robot.values("default"))
        (folder / "deploy.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))


def _inputs(motion: dict[str, np.ndarray]) -> onnx.ModelProto:
    graph = Graph(batch=1)
    graph.split_input("obs", {name: size * _STEPS for name, size in _SIZES.items()})
    shown, gyro, gravity, angles, speeds, actions = (
        graph("Reshape", name, [_STEPS, -1]) for name in _SIZES
    )
    frames = np.c_[motion["joint_pos"], motion["joint_vel"]]
    apart = graph("Sub", graph("Unsqueeze", shown, [1]), frames)
    distances = graph("ReduceSumSquare", apart, axes=[2], keepdims=0)
    wanted = graph("Gather", _wanted(motion), graph("ArgMin", distances, axis=1, keepdims=0))
    x, y, z = (graph("Gather", gravity, [axis], axis=1) for axis in range(3))
    roll, pitch = graph("Atan", graph("Div", y, z)), graph("Asin", graph("Clip", x, -1.0, 1.0))
    speed_scales = 0.05 * ~np.isin(np.arange(_JOINTS), _ANKLES)
    own = graph("Sub", angles, _ZERO_ACTION), graph("Mul", speeds, speed_scales), actions
    rows = graph("Concat", wanted, graph("Mul", gyro, 0.25), roll, pitch, *own, axis=1)
    # The present comes first, then the past from its oldest step, and then the goal once more.
    ordered = graph("Reshape", graph("Gather", rows, np.roll(np.arange(_STEPS), 1)), [1, -1])
    seen = graph("Concat", ordered, graph("Gather", wanted, [-1]), axis=1)
    graph.output("seen", seen, (11 + 4 * _JOINTS) * _STEPS + 6 + _JOINTS)
    return graph.model()


def _wanted(motion: dict[str, np.ndarray]) -> np.ndarray:
    """For each frame, the next one's speeds, height, roll, pitch, rate of turning and angles."""
    axes = rotations.to_matrix(motion["body_quat_w"][:, 0].astype(float))
    velocity, spin = (
        np.einsum("nji,nj->ni", axes, motion[key][:, 0])
        for key in ("body_lin_vel_w", "body_ang_vel_w")
    )
    roll, pitch = np.arctan2(axes[:, 2, 1], axes[:, 2, 2]), -np.arcsin(axes[:, 2, 0])
    height = motion["body_pos_w"][:, 0, 2]
    rows = np.c_[velocity[:, :2], height, roll, pitch, spin[:, 2], motion["joint_pos"]]
    return np.vstack([rows[1:], rows[-1]])


def _settings(stand: np.ndarray) -> dict[str, Any]:
    reach = _ACTION_SCALE * _LARGEST_ACTION
    action = {
        "scale": [_ACTION_SCALE] * _JOINTS,
        "offset": _ZERO_ACTION.tolist(),
        "clip": (_ZERO_ACTION[:, None] + [-reach, reach]).tolist(),
    }
    return {
        "joint_ids_map": list(range(_JOINTS)),
        "step_dt": 0.020000001,  # just over a frame, so that none is repeated
        "stiffness": _STIFFNESS,
        "damping": _DAMPING,
        "default_joint_pos": stand.tolist(),
        "actions": {"JointPositionAction": action},
        "observations": {name: {"params": {}, "history_length": _STEPS} for name in _SIZES},
    }


if __name__ == "__main__":
    main()
