"""A robot's policy as the folder that unitree_rl_mjlab's deployment program reads."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from handspring.base.errors import InputError
from handspring.base.files import find_file
from handspring.base.outcome import Outcome
from handspring.config.options import Options
from handspring.deploy.export import placing
from handspring.deploy.export.robot_inputs import (
    PHASE,
    STICK,
    Inputs,
    Reader,
    action_order,
    motor_numbers,
)
from handspring.deploy.export.robot_policy import robot_policy
from handspring.deploy.export.targets import acting_scene
from handspring.deploy.sim2sim import program
from handspring.deploy.sim2sim.folder import Deployment
from handspring.deploy.sim2sim.judge import Disturbances, Judge
from handspring.deploy.sim2sim.world import World
from handspring.envs.entities.physics import MAIN
from handspring.envs.scene.scene import CharacterScene
from handspring.factories.entities import holds_clips
from handspring.factories.stands import stand_to_stand
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.npz_clip import write_npz_clip
from handspring.nets.numpy_net import NumpyNet
from handspring.storage.checkpoint import Tree

_NOISY_RUNS = 4
# The program clamps the stick to these, and stops a gait's clock while the result is near zero.
# The policy does not read the stick, so this keeps the clock going whatever the stick does.
_PINNED_STICK = {"lin_vel_x": [1.0, 1.0], "lin_vel_y": [0.0, 0.0], "ang_vel_z": [0.0, 0.0]}


def write_deployment(
    tree: Tree, folder: Path, options: Options, clip_name: str | None, force: bool
) -> Outcome:
    """Builds the folder aside and judges it. Unless `force`, only one that passes is kept."""
    scene = _robot_scene(tree, options)
    clip = scene.library.clips[_chosen_clip(scene, clip_name)]
    keys: Any = scene.config
    if keys.scene == "robot":  # a run may be older than the leads
        clip = stand_to_stand(clip, scene.character, scene.actuators, keys)
    model, read = robot_policy(tree, scene, clip)
    observed = {name for name, *_ in read.inputs}
    _refuse_what_the_program_drops(tree, scene, observed)
    settings = yaml.safe_dump(
        _settings(scene, read.inputs, clip), sort_keys=False, default_flow_style=None
    )
    named = "character_files" in options.run.model_fields_set
    path = find_file(options.run.character_files, options.folders) if named else None
    files = {placing.POLICY: model.SerializeToString(), placing.SETTINGS: settings.encode()}
    with placing.drafting(folder, files) as draft:
        _write_motion(scene, clip, read, draft)
        figures, fall = _judged(Judge(Deployment(draft), World(scene.character, path)))
        faults = _misfits(scene, observed) + ([f"{fall} Train it further."] if fall else [])
        if faults and not force:
            refusal = f"{folder} was not written. To write it all the same, add --force."
            return Outcome(figures, " ".join([*faults, refusal]))
        placing.put_in_place(draft, folder, {"sim2sim": figures, "faults": faults})
    warnings = [f"Written because of --force. {fault}" for fault in faults]
    if motor_numbers(scene.character).max() >= len(scene.character.joints):
        warnings.append(
            "This robot's motor numbers have gaps, so it needs a version of Unitree's program that "
            "sets the gains through joint_ids_map, as commit 27b91df does and 5b7e396 does not."
        )
    return Outcome(figures, warnings=warnings)


def _judged(judge: Judge) -> tuple[dict[str, Any], str | None]:
    """A policy on the verge of falling can pass one calm run by luck, so noisy ones follow it."""
    figures, fall, *_ = judge.verdict(1, 0, Disturbances())
    if not fall and (noisy := judge.verdict(_NOISY_RUNS, 0, Disturbances(noise=True))).failure:
        return noisy.figures, f"It fails sim2sim --noise --runs {_NOISY_RUNS}. {noisy.failure}"
    return figures, fall


def _robot_scene(tree: Tree, options: Options) -> CharacterScene:
    stored, agent = tree["environment"], tree["agent"]
    if not ("characters" in stored and stored["characters"][MAIN]["actuators"]["anchor"]):
        raise InputError(
            "--deploy: this policy was not trained for a real robot. Train one with --arg_file "
            "args/g1.txt or args/go2.txt, or with a --robot_file of your own."
        )
    if (
        agent["policy"]["kind"] != "actor"
        or NumpyNet.from_state(agent["networks"]["actor"]).state_sizes
    ):
        raise InputError(
            "--deploy: Unitree's program runs one network with no memory. Train PPO with no "
            "Memory, and give the actor's terms a History instead."
        )
    scene = acting_scene(tree, options)
    if [chain.view for chain in scene.acting.chains] != [scene]:
        raise InputError("--deploy: the policy drives another character too. Train it for one.")
    has_motion = holds_clips(stored["characters"][MAIN], scene.character)
    if not has_motion and "motion_file" not in options.typed:
        raise InputError(
            "--deploy: the policy holds no motion for this model. Name one with --motion_file."
        )
    return scene


def _chosen_clip(scene: CharacterScene, wanted: str | None) -> int:
    names = [Path(clip.name).name for clip in scene.library.clips]
    if wanted is None and len(names) == 1:
        return 0
    ways = [(name, Path(name).stem, str(number)) for number, name in enumerate(names, 1)]
    found = [index for index, own in enumerate(ways) if wanted and Path(wanted).name in own]
    if len(found) != 1:
        raise InputError(
            f"--deploy: a folder holds one motion, and this run has {len(names)}. Choose one with "
            f"--clip, by its name or by a number from 1 to {len(names)}. "
            f"They begin: {', '.join(names[:8])}."
        )
    return found[0]


def _refuse_what_the_program_drops(tree: Tree, scene: CharacterScene, observed: set[str]) -> None:
    """With either, the robot would not be the one that was trained, and nothing would show it."""
    robot, character = scene.actuators, scene.character
    # A limit that was the training model's own is no setting, and the judge tries the new model's.
    trained = tree["environment"]["characters"][MAIN]["character"] or {}
    for name, strongest in trained.get("torque_limits", {}).items():
        limit, own = robot.joints[name]["torque_limit"], character.torque_limits[name]
        if limit < min(own, strongest):
            raise InputError(
                f"--deploy: {name} was trained with a TorqueLimit of {limit:g} N m, but Unitree's "
                f"program sends its motors no limit, so it would give the model's {own:g}. Train "
                "with no TorqueLimit in the robot file. If the motor is that weak, say so in the "
                "model."
            )
    if "motion_anchor_ori_b" in observed and robot.anchor != (torso := program.torso(character)):
        raise InputError(
            f"--deploy: the policy was trained with the Anchor {robot.anchor}, but Unitree's "
            f'program always gives it the torso\'s turn. Train with "Anchor": "{torso}" in the '
            "robot file."
        )


def _misfits(scene: CharacterScene, observed: set[str]) -> list[str]:
    """Faults that `sim2sim` cannot see, and that a user with another program may not have."""
    found = []
    if not scene.character.motors:
        found.append(
            "The model does not number its motors, so targets could go to the wrong ones. Name an "
            "MJCF with an actuator for each joint, in the robot's order, with --character_files."
        )
    if scene.actuators.clock == PHASE and (lacking := observed & program.MOTION_INPUTS):
        found.append(
            f"The policy reads {' and '.join(sorted(lacking))}, which a program whose Clock is "
            f"{PHASE} does not have. Train on a clip that loops, and without anchor_error, as "
            "args/go2.txt does."
        )
    return found


def _write_motion(scene: CharacterScene, clip: Clip, read: Reader, draft: Path) -> None:
    """A joystick policy has none."""
    observed = {name for name, *_ in read.inputs}
    if observed & program.MOTION_INPUTS:
        arrays: Any = read.motion
        np.savez(draft / placing.MOTION_FILE, **arrays)
    elif STICK not in observed:
        times = np.linspace(0, clip.duration, len(clip.times))
        even = replace(clip, times=times, qpos=clip.poses_within(scene.character, times))
        write_npz_clip(even, scene.character, draft / placing.GAIT_FILE)


def _settings(scene: CharacterScene, inputs: Inputs, clip: Clip) -> dict[str, Any]:
    robot, order, observed = scene.actuators, action_order(scene), {name for name, *_ in inputs}

    def listed(key: str) -> list[float]:
        return robot.values(key)[order].tolist()

    period, ranges = clip.duration, _PINNED_STICK
    if STICK in observed:
        gait: Any = scene.clip
        period, ranges = gait.period, dict(zip(ranges, gait.stick.ranges.tolist(), strict=True))

    def parameters(name: str) -> dict[str, Any]:
        if name == PHASE:
            return {"period": float(period)}
        if name == STICK:
            return {"command_name": "base_velocity"}
        return {"command_name": "motion"} if name in program.MOTION_INPUTS else {}

    step_dt = 1 / robot.rate
    if observed & program.MOTION_INPUTS:
        # The next single-precision number up. With the nearest, one step in 20 repeats a frame.
        step_dt = float(str(np.nextafter(np.float32(step_dt), np.float32(1))))
    names = [scene.character.joints[joint] for joint in order]
    action = {"clip": None, "joint_names": names, "scale": listed("action_scale")}
    return {
        "joint_ids_map": motor_numbers(scene.character)[order].tolist(),
        "step_dt": step_dt,
        "stiffness": listed("stiffness"),
        "damping": listed("damping"),
        "default_joint_pos": listed("default"),
        "commands": {"base_velocity": {"ranges": ranges}} if observed & {PHASE, STICK} else {},
        "actions": {
            "JointPositionAction": action | {"offset": listed("default"), "joint_ids": None}
        },
        "observations": {
            name: {
                "params": parameters(name),
                "clip": None,
                "scale": [1.0] * size,
                "history_length": steps,
            }
            for name, size, steps in inputs
        },
        "motors": _motors(scene),
    }


def _motors(scene: CharacterScene) -> dict[str, dict[str, float]]:
    """For `sim2sim`, as a model need not state them. The program does not read this key."""
    armatures = scene.character.model.dof_armature[6:].tolist()
    return {
        name: {key: float(keys[key]) for key in ("torque_limit", "speed_limit") if key in keys}
        | {"armature": armature}
        for (name, keys), armature in zip(scene.actuators.joints.items(), armatures, strict=True)
    }
