"""Frame skip, frame stacking and delayed reward, in Gymnasium environments and in scenes."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import handspring
from handspring.cli import main
from handspring.envs.protocols import EnvSpec
from tests.support import make_scene, refusal, toy, train_tiny


def test_frames_are_skipped_and_stacked_and_rewards_delayed():
    env = make_scene(f"--env '{toy('Echo')}' --frame_skip 2 --reward_delay 2 --frame_stack 3", 1)
    plain = make_scene(f"--env '{toy('Echo')}'", 1)
    steps = [plain.step(np.zeros((1, 1))) for _ in range(10)]
    cues, earned = [s[4]["final_obs"].item() for s in steps], [s[1].item() for s in steps]
    wrapped = [env.step(np.zeros((1, 1))) for _ in range(5)]
    paid = [0, sum(earned[:4]), 0, sum(earned[4:8]), sum(earned[8:])]
    assert_allclose([step[1].item() for step in wrapped], paid)
    assert_allclose(wrapped[-1][4]["final_obs"][0], cues[5::2])
    assert len(set(wrapped[-1][0][0])) == 1  # the new episode's first frame, three times


def test_a_scene_stacks_frames_and_delays_rewards():
    words = "--arg_file args/ppo.txt --time_lim_min 0.16 --time_lim_max 0.16"
    plain, shaped = make_scene(words, 1), make_scene(f"{words} --frame_stack 3 --reward_delay 2", 1)
    still = np.zeros(plain.action_space.shape)
    steps, wrapped = ([scene.step(still) for _ in range(6)] for scene in (plain, shaped))
    earned = [step[1].item() for step in steps]
    assert [step[3].item() for step in steps] == [False] * 4 + [True, False] and min(earned) > 0
    paid = [0, sum(earned[:2]), 0, sum(earned[2:4]), earned[4], 0]
    assert_allclose([step[1].item() for step in wrapped], paid)
    frames = [step[4]["final_obs"] for step in steps]
    assert_allclose(wrapped[4][4]["final_obs"], np.hstack(frames[2:5]))
    first = steps[4][0]
    assert_allclose(wrapped[5][0], np.hstack([first, first, frames[5]]))


def test_a_scene_holds_a_skipped_action():
    plain, skipping = (make_scene(f"--arg_file args/amp.txt --frame_skip {n}") for n in (1, 2))
    actions = np.full(plain.action_space.shape, 0.1)
    plain.step(actions)
    assert_allclose(skipping.step(actions)[0], plain.step(actions)[0], atol=1e-5)


@pytest.mark.slow
def test_amp_trains_and_exports_with_all_three(tmp_path):
    options = {"frame_skip": 2, "frame_stack": 2, "reward_delay": 3}
    run = train_tiny("args/heading.txt", tmp_path / "run", **options)
    assert 0 <= handspring.evaluate(run, 2)["task_return"] <= 1
    main(["export", str(run), "-o", str(tmp_path / "policy.onnx")])
    facts = {fact.key: fact.value for fact in onnx.load(tmp_path / "policy.onnx").metadata_props}
    assert float(facts["control_rate"]) == 15 and "earlier_frames" in facts["observation_layout"]


def test_stacking_keeps_goals_and_withdraws_rules_about_observations():
    spec = EnvSpec.of(make_scene("--env Handspring/PointMassGoal-v0 --frame_stack 3"))
    assert (spec.input_size, spec.goal_size, spec.relabels) == (14, 2, True)
    assert spec.rules.expert_action is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--arg_file args/ppo.txt --horizon 2", "--horizon is for --env"),
        ("--arg_file args/htrpo.txt --env_kwargs bits=1", "bits must be"),
        ("--arg_file args/td3.txt --env_kwargs gravity=1", "gravity"),
        ("--arg_file args/td3.txt --env_kwargs g", "Key=Value"),
    ],
)
def test_bad_environment_options(words, message, capsys):
    assert message in refusal(capsys, "train", *words.split())
