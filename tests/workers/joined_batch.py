"""Asserts, on each rank, that its share of a batch gives the update that the whole gives alone."""

from dataclasses import fields

import numpy as np

from handspring.agents.common.building import sampling
from handspring.agents.common.rollout import Rollout, as_rows
from handspring.run.failures import TrainingError, reporting
from handspring.solvers.communicator import join
from handspring.storage.checkpoint import arrays_in, weights_sha256
from tests.support import make_world

# Plain steps are in proportion to the gradient, so a wrong weighting cannot hide as under Adam.
SETTINGS = {"Optimizer": "momentum", "ActorStepsize": 1e-4, "MaxGradNorm": None}
SETTINGS |= {"MiniBatchSize": 1000, "ExpParamsBeg": {"Rate": 0.6, "Noise": 0.1}}

# So are SOAP's with so large an epsilon. Each of its networks is stepped by only one rank.
DIVIDED_SOAP = {"Optimizer": "soap", "AdamEpsilon": 1, "PolicyAveraging": 0}
DIVIDED_SOAP |= {"ActorStepsize": 0.1, "CriticStepsize": 0.1}
NATURAL = {"CriticBatchSize": 1000, "Baseline": "linear", "SolverIters": 3}
RECIPES = {
    "trpo": NATURAL,
    "dapg": NATURAL,
    "htrpo": {"Goals": None, "SolverIters": 3},
    "td3": {"Optimizer": "sgd", "TargetNoise": 0},
    "metappo": SETTINGS | {"ActorStepsize": 0.3, "MetaStepsize": 1, "Epochs": 1},
    "pg": SETTINGS,
    "tracking": SETTINGS | DIVIDED_SOAP,
    "ppo": SETTINGS | {"PolicyAveraging": 0},
    "amp": SETTINGS | {"PolicyAveraging": 0},
}


def collect(agent):
    if hasattr(agent, "parts"):
        return agent.parts.collect()[0]
    if hasattr(agent, "policy"):
        return agent.context.collector.batch(agent.policy.behaviour(True)[0], agent.config)
    return agent.context.collector.batch(sampling(agent.actor, agent.context.rng), agent.config)


def share_of(rollout, comm):
    def columns(array):
        return array[:, comm.rank :: comm.size]

    arrays = [columns(getattr(rollout, field.name)) for field in fields(Rollout)[:-1]]
    return Rollout(*arrays, {key: columns(array) for key, array in rollout.extras.items()})


def all_rows(solver, data):
    solver.minimize(data, np.tile(np.arange(len(next(iter(data.values())))), (2, 1)))


def update(agent, rollout):
    comm, kind = agent.context.comm, agent.config.agent_type
    if kind == "PG":
        all_rows(agent.solver, agent.transitions(rollout))
    elif kind == "TD3":
        agent.replay.add(rollout)
        data = agent.replay.buffer.get_state()["rows"]
        data |= {"terminal_values": 0 * data["rewards"]}
        agent.learner.update(data, np.tile(np.arange(len(data["rewards"])), (2, 1)))
    elif kind != "AMP":
        agent.learn(rollout)
    else:
        features = rollout.extras["features"]
        data = as_rows({"expert": features[:7], "agent": features[7:]})
        agent.reward.discriminator.input_norm.update(data["agent"], comm)
        all_rows(agent.reward.solver, data)
    agent.networks["actor"].input_norm.update(rollout.inputs[rollout.valid], comm)
    return dict(arrays_in(agent.shared_state()["networks"]))


def main(comm):
    """Three ranks on two cores are slow, so they check only the last four."""
    for name, keys in list(RECIPES.items())[0 if comm.size == 2 else -4 :]:
        alone, shared = (make_world(f"args/{name}.txt", job, keys) for job in (None, comm))
        before = dict(arrays_in(alone.agent.shared_state()["networks"]))
        rollout = collect(alone.agent)
        expected, got = update(alone.agent, rollout), update(shared.agent, share_of(rollout, comm))
        assert any((expected[key] != before[key]).any() for key in before if "kernel" in key)
        for key, start in before.items():
            change = np.abs(expected[key] - start).max()
            np.testing.assert_allclose(
                got[key], expected[key], 2e-7, 2e-3 * change, err_msg=name + key
            )
        assert len(set(comm.all_gather(weights_sha256(shared.agent.shared_state())))) == 1

    shared.agent.parts.actor.log_std.assign_add(np.full(28, 1e-6 * comm.rank))
    try:
        shared.snapshot(0)
    except TrainingError as error:
        print(error)


with reporting(join()):
    main(join())
