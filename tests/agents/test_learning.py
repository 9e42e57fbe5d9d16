"""Each agent learns a tiny task."""

import numpy as np
import pytest

import handspring
from handspring.agents.policy import policy_from_state
from handspring.envs.protocols import as_vector
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.deepmimic import write_clip
from handspring.motion.loading import load_character
from tests.support import make_world, toy, train_tiny

QUICK = {
    "NumEnvs": 16, "BatchSize": 256, "MiniBatchSize": 64, "Discount": 0.3, "ActorStepsize": 0.005,
    "CriticStepsize": 0.01, "OutputIters": 1000, "ExpParamsBeg": {"Noise": 0.3},
    "ExpParamsEnd": None,
}  # fmt: skip
PG = {"ItersPerUpdate": 8, "ReplayBufferSize": 256}
PENDULUM_ARM = """{
  "Skeleton": {"Joints": [
    {"Name": "base", "Type": "none", "Parent": -1},
    {"Name": "arm", "Type": "revolute", "Parent": 0, "AttachY": 0.6, "TorqueLim": 20}]},
  "BodyDefs": [
    {"Shape": "box", "Mass": 50, "Param0": 1, "Param1": 0.2, "Param2": 1},
    {"Shape": "capsule", "Mass": 0.3, "AttachY": 0.15, "Param0": 0.05, "Param1": 0.2}]
}"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "env", "keys", "goal"),
    [
        ("pg", "Echo", PG, -0.3),
        ("ppo", "Echo", {}, -0.3),
        ("ppo", "Echo", {"LearnNoise": True}, -0.3),
        ("ppo", "Goal", {}, -0.3),
        ("ppo", "Choice", {"EntropyWeight": 0.01}, 9.3),
    ],
)
def test_an_agent_learns_to_follow_a_cue(recipe, env, keys, goal, tmp_path):
    run = train_tiny(f"args/{recipe}.txt", tmp_path, env=toy(env), set=QUICK | keys, max_iters=40)
    report = handspring.evaluate(run, env=toy(env))
    assert report["return_mean"] > goal
    assert report.get("success_rate", 1) > 0.9


@pytest.mark.slow
def test_amp_learns_a_pose_from_the_discriminator_alone(tmp_path):
    (tmp_path / "arm.json").write_text(PENDULUM_ARM)
    arm = load_character("arm.json", [tmp_path])
    pose = np.array([[0, 0, 0.1, 1, 0, 0, 0, 0.6]] * 2)
    write_clip(Clip("held", np.array([0, 1.0]), pose, loop=True), arm, tmp_path / "held.txt")
    keys = QUICK | {"ActionMode": "absolute", "WarmStartSteps": 0, "ExpParamsBeg": {"Noise": 0.04}}
    keys |= {"ActorStepsize": 0.001, "DiscStepsPerBatch": 0.5, "DiscBatchSize": 64, "Discount": 0.8}
    keys |= {"DiscStepsize": 0.003, "DiscGradPenalty": 1, "TestEpisodes": 2}
    files = {"character_files": tmp_path / "arm.json", "motion_file": tmp_path / "held.txt"}
    world = make_world("args/amp.txt", settings=keys, **files)

    def held_angle():
        env, policy = world.agent.context.make_env(1), policy_from_state(world.agent.shared_state())
        observation, _ = env.reset(seed=0)
        for _ in range(30):
            observation, *_ = env.step(policy.act(observation))
        return env.entity.state.qpos[0, 7]

    assert abs(held_angle() - 0.6) > 0.4
    for _ in range(100):
        world.iterate()
    assert held_angle() == pytest.approx(0.6, abs=0.1)


@pytest.mark.slow
def test_the_warm_start_teaches_the_actor_the_clips_next_pose():
    keys = {"WarmStartSteps": 200, "ActorNet": {"Layers": [128]}}
    world = make_world("args/amp.txt", settings=keys)
    world.begin()
    observation, wanted = world.collector.env.demonstrate()
    acted = policy_from_state(world.agent.shared_state()).act(as_vector(observation))
    assert np.square(acted - wanted).mean() < 0.15 * np.square(wanted).mean()
