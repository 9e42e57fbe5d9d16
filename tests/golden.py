"""Short rollouts of every scene, by which a change to what a scene does is noticed.

`fixtures/golden.npz` holds what the first release's code gives. No later code may record it.
"""

import numpy as np

from handspring.envs.protocols import EnvSpec, as_vector
from handspring.envs.scene.scene import EvalSettings
from handspring.motion.clips.gait import generate_gait
from tests.support import TESTS, make_scene, toy

_SHORT = (
    "--time_lim_min 0.2 --time_lim_max 0.4 --rand_target_time_min 0.1 --rand_target_time_max 0.2"
)
_TASK = f"--motion_file args/datasets/locomotion.json --enable_rand_rot_reset {_SHORT}"
# These recipes have since gained terms, which are not the scenes' own.
_PLAIN = f"--scene_file '{TESTS / 'fixtures' / 'no_edits.json'}' {_SHORT}"
SCENES = {
    "imitate": f"--arg_file args/ppo.txt {_SHORT} --pose_fail_dist 0.05 --hard_start_share 0.5 "
    "--hard_start_bin 0.05",
    "imitate_synced": f"--scene imitate {_TASK} --sync_char_root_rot --enable_root_rot_fail "
    "--reward_weights 1 2 3 4 5 --reward_scales 1 0.2 3 4 5",
    "imitate_shaped": f"--scene imitate {_SHORT} --frame_skip 2 --frame_stack 3 --reward_delay 2",
    "imitate_amp": f"--arg_file args/amp.txt {_SHORT} --pose_fail_dist 0.05",
    "heading_amp": f"--arg_file args/heading.txt {_SHORT} --sharp_turn_prob 0.5",
    "heading_amp_getup": f"--scene heading_amp_getup {_TASK} --getup_motion_ids 1 --head_id neck "
    "--recover_episode_prob 0.5 --fall_contact_bodies left_ankle",
    "target_amp": f"--arg_file args/target.txt {_SHORT} --tar_fail_dist 8 --target_succ_dist 2",
    "strike_amp": f"--arg_file args/strike.txt {_PLAIN} --init_hit_prob 0.5 "
    "--target_hit_reset_time 0.3 --target_radius 0.7",
    "dribble_amp": f"--arg_file args/dribble.txt {_PLAIN} --max_tar_obj_dist 3 "
    "--target_succ_dist 2 --rand_tar_obj_time_min 0.1 --rand_tar_obj_time_max 0.3",
    "own_task": f"--scene '{toy('Crouch')}' {_TASK}",
}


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
        for key, values in rollout(SCENES[name], mode, evaluates, steps=16, count=4).items():
            if (width := values.shape[-1]) > 4:
                values = values @ np.cos(np.outer(np.arange(width) ** 2, [1, 2, 3])) / width**0.5
            kept[f"{name}/{mode}/{key}"] = values.astype(np.float32)
    return kept
