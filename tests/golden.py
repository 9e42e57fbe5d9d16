"""Short rollouts of every scene, by which a change to what a scene does is noticed.

`fixtures/golden.npz` holds what the first release's code gives for `SCENES`, and
`fixtures/golden2.npz` what the second's gives for `LATER_SCENES`. No later code may record them.
"""

import json

import numpy as np
from PIL import Image

from handspring.envs.protocols import EnvSpec, as_vector
from handspring.envs.scene.scene import EvalSettings
from handspring.motion.clips.gait import generate_gait
from tests import toy_robots
from tests.support import TESTS, make_scene, toy

_SHORT = (
    "--time_lim_min 0.2 --time_lim_max 0.4 --rand_target_time_min 0.1 --rand_target_time_max 0.2"
)
_TASK = f"--motion_file args/datasets/locomotion.json --enable_rand_rot_reset {_SHORT}"
# These recipes have since gained terms, which are not the scenes' own.
_PLAIN = f"--scene_file '{TESTS / 'fixtures' / 'no_edits.json'}' {_SHORT}"
SCENES = {
    "imitate": f"--arg_file args/ppo.txt {_SHORT} --pose_fail_dist 0.05 --hard_start_share 0.5 "
    "--hard_start_bin 0.05 --look_ahead false",
    "imitate_synced": f"--scene imitate {_TASK} --sync_char_root_rot --enable_root_rot_fail "
    "--reward_weights 1 2 3 4 5 --reward_scales 1 0.2 3 4 5",
    "imitate_shaped": f"--scene imitate {_SHORT} --frame_skip 2 --frame_stack 3 --reward_delay 2",
    "imitate_amp": f"--arg_file args/amp.txt {_SHORT} --pose_fail_dist 0.05 "
    "--vector_physics false --restart_every 1 --spare_hopeless_starts false",
    "heading_amp": f"--arg_file args/from_nothing/heading.txt {_SHORT} --sharp_turn_prob 0.5",
    "heading_amp_getup": f"--scene heading_amp_getup {_TASK} --getup_motion_ids 1 --head_id neck "
    "--recover_episode_prob 0.5 --fall_contact_bodies left_ankle",
    "target_amp": f"--arg_file args/from_nothing/target.txt {_SHORT} --tar_fail_dist 8 "
    "--target_succ_dist 2",
    "strike_amp": f"--arg_file args/from_nothing/strike.txt {_PLAIN} --init_hit_prob 0.5 "
    "--target_hit_reset_time 0.3 --target_radius 0.7",
    "dribble_amp": f"--arg_file args/from_nothing/dribble.txt {_PLAIN} --max_tar_obj_dist 3 "
    "--target_succ_dist 2 --rand_tar_obj_time_min 0.1 --rand_tar_obj_time_max 0.3",
    "own_task": f"--scene '{toy('Crouch')}' {_TASK}",
}


_TRACKER = f"--motion_file args/datasets/locomotion.json {_SHORT}"
# The robots' recipes have since got better, so theirs are spelled out as they were.
_ROBOT = (
    "--scene robot --physics_rate 100 --motion_fps 50 --time_lim_min 0.1 --time_lim_max 0.2 "
    f"--leads none --data_root {TESTS}/fixtures/format2_robots"
)
LATER_SCENES = {
    "look_ahead": f"--arg_file args/ppo.txt {_SHORT}",
    "imitate_add": f"--arg_file args/add.txt {_SHORT}",
    "tracker": "--scene tracker --physics_rate 60 --hard_start_share 0.5 --hard_start_bin 0.5 "
    f"--start_by_duration true {_TRACKER}",
    "from_tracker": f"--arg_file args/from_tracker.txt {_SHORT}",
    "steering": f"--arg_file args/steer.txt {_SHORT}",
    "course": f"--arg_file args/terrain.txt {_SHORT}",
    "height_map": f"--scene tracker --terrain hills.png --terrain_height 0.3 {_TRACKER}",
    "biped": "--robot_file g1.json --scene_file g1_scene.json --hard_start_share 0.5 "
    "--hard_start_bin 0.5 --start_by_duration true "
    f"--character_files biped.xml --motion_file biped.csv {_ROBOT}",
    "quadruped": "--robot_file go2.json --scene_file go2_scene.json "
    f"--character_files quadruped.xml --motion_file quadruped.csv {_ROBOT}",
    "strike_recipe": f"--arg_file args/from_nothing/strike.txt {_SHORT}",
    "dribble_recipe": f"--arg_file args/from_nothing/dribble.txt {_SHORT} --max_tar_obj_dist 0.6",
    "edited": f"--scene imitate --scene_file edits.json --frame_stack 2 {_SHORT}",
}
_UNSEEN = dict.fromkeys(["reference_outline", "foot_offsets", "foot_velocities"])
_CRITIC = (
    {"reference_speeds": {}, "last_target": {}}
    | dict.fromkeys(
        [
            "foot_offsets",
            "foot_velocities",
            "end_effector_heights",
            "contacts",
            "com_velocity",
            "com_velocity_error",
        ]
    )
    | {
        "com_offset": {},
        "end_effector_errors": {},
        "heights": {"Term": "end_effector_heights"},
        "touching": {"Term": "contacts"},
        "future": {"Seconds": [0.15, 0.4]},
        "velocity": {"Term": "com_velocity", "Frame": "root"},
        "velocity_error": {"Term": "com_velocity_error"},
    }
)
_G1 = {
    "Actions": {"joint_targets": {"FromPose": False}},
    "Observations": {"Actor": _UNSEEN, "Critic": _CRITIC},
    "Events": {
        "push": {"Speed": 0.3, "Least": None},
        "latency": {"Range": [0, 0.025], "Exact": False},
        "motors": None,
    },
}
_GO2 = _G1 | {
    "Commands": {"clip": {"SyncHeading": True}},
    "Observations": {"Actor": _UNSEEN | {"anchor_error": None}, "Critic": _CRITIC},
    "Rewards": {"center_of_mass": {"Weight": 0.4, "Scale": 30}},
    "Terminations": {"wrong_height": {"Distance": 0.12}},
}
_EDITS = {
    "Rewards": {"action_rate": {"Weight": -0.02}, "velocity": None, "torque": {"Weight": -1}},
    "Observations": {
        "Actor": {"joint_velocities": {"Noise": 0.5}, "last_action": {"History": 2}},
        "Critic": {"com_velocity": {}, "phase": None},
    },
    "Events": {"push": {"Every": [0.1, 0.2]}, "latency": {"At": "reset"}, "mass": {"At": "reset"}},
}


def write_inputs(folder):
    """The files that `LATER_SCENES` name. Each robot sways, with its feet just off the floor."""
    for name, edits in {"edits": _EDITS, "g1_scene": _G1, "go2_scene": _GO2}.items():
        (folder / f"{name}.json").write_text(json.dumps(edits))
    hills = 127 + 127 * np.outer(*[np.sin(np.arange(32) / 3)] * 2)
    Image.fromarray(hills.astype(np.uint8)).save(folder / "hills.png")
    stances = {"biped": (0.77, np.zeros(29)), "quadruped": (0.28, np.tile([0, 0.9, -1.8], 4))}
    for name, (height, angles) in stances.items():
        (folder / f"{name}.xml").write_text(getattr(toy_robots, name)())
        sway = 0.02 * np.sin(np.arange(50)[:, None] / 8 + np.arange(len(angles)))
        roots = np.tile([0, 0, height, 0, 0, 0, 1], (50, 1))
        np.savetxt(folder / f"{name}.csv", np.hstack([roots, angles + sway]), delimiter=",")


def raised_gait(*arguments):
    """Whether a foot that starts exactly on the floor touches it depends on the CPU's rounding."""
    clip = generate_gait(*arguments)
    clip.qpos[:, 2] += 0.005
    return clip


def rollout(words, mode, evaluates, steps, count):
    """Everything that an agent is told, by name, under seeded actions."""
    scene = make_scene(words, count, mode, EvalSettings(0.3) if evaluates else None)
    spec, rng = EnvSpec.of(scene), np.random.default_rng(0)
    told = {"scaling": [*spec.inputs], "bounds": [spec.reward_bounds]}
    if spec.imitable:
        told["expert"] = [scene.expert_features(rng, 2)]
    for _ in range(steps):
        observation, reward, terminated, truncated, info = scene.step(
            rng.normal(0, 0.1, scene.action_space.shape)
        )
        step = {"observation": as_vector(observation), "final": as_vector(info["final_obs"])}
        step |= {"reward": reward, "ends": [terminated, truncated, info["success"]]}
        step |= {"features": info.get("features", [])} | info.get("metrics", {})
        for name, values in step.items():
            told.setdefault(name, []).append(values)
    observation, actions = scene.demonstrate()
    told["demonstration"] = [np.hstack([as_vector(observation), actions])]
    return {name: np.array(values, float) for name, values in told.items()}


def digest(name):
    """Small enough to keep: wide arrays are projected onto three fixed directions."""
    kept = {}
    for mode, evaluates in (("residual", False), ("absolute", True)):
        for key, values in rollout(
            (SCENES | LATER_SCENES)[name], mode, evaluates, steps=16, count=4
        ).items():
            if (width := values.shape[-1]) > 4:
                values = values @ np.cos(np.outer(np.arange(width) ** 2, [1, 2, 3])) / width**0.5
            kept[f"{name}/{mode}/{key}"] = values.astype(np.float32)
    return kept
