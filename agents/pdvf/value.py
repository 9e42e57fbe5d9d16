"""The return as a quadratic form in the policy's embedding: W = z'BB'z."""

import numpy as np
import tensorflow as tf

from agents.agent import Agent, Context
from agents.buffers import Rows
from agents.building import fixed_normalizer
from agents.configs.adaptive import PDVFConfig
from agents.pdvf.embeddings import Embedding, conditioned_normalizer
from nets.heads import Head
from solvers.gradient import GradientSolver, Parameters
from solvers.optimizers import Optimizer
from solvers.steps import Mean, Tensors

_OUTPUT_SCALE = 0.02


class QuadraticValue:
    def __init__(self, config: PDVFConfig, context: Context, policies: Embedding) -> None:
        self._config, self._context, self._policies = config, context, policies
        inputs = conditioned_normalizer(context.spec.input_size, config.dynamics_embedding_size)
        outputs, rng = fixed_normalizer(policies.size**2), context.shared_rng
        self.network = Head(config.value_net, inputs, outputs, rng, output_scale=_OUTPUT_SCALE)
        optimizer = Optimizer("adam", config.value_stepsize)
        parameters = {"value_loss": Parameters(self.network.trainable, optimizer)}
        if config.tune_decoder:
            optimizer = Optimizer("adam", config.policy_embedding_stepsize)
            parameters["decoder_loss"] = Parameters(policies.decoder.trainable, optimizer)
        self._solver = GradientSolver(context.comm, parameters, self._objective, config.compile)

    def attach(self, agent: Agent) -> None:
        agent.networks["value"], agent.solvers["value"] = self.network, self._solver

    def predict(self, rows: Tensors) -> tf.Tensor:
        size = self._policies.size
        factors = self.network(tf.concat([rows["start"], rows["dynamics"]], axis=1))
        products = tf.einsum("ni,nij->nj", rows["policy"], tf.reshape(factors, [-1, size, size]))
        return tf.reduce_sum(tf.square(products), axis=1)

    def train(self, sources: list[tuple[Rows, float]], steps: int) -> dict[str, float]:
        """Each source is rows with a `target`, and their share of every minibatch."""
        keys = ["start", "dynamics", "policy", "target"]
        keys += ["steps", "present"] * self._config.tune_decoder
        data = {key: np.concatenate([rows[key] for rows, _ in sources]) for key in keys}
        width = max(self._context.comm.share(self._config.value_batch_size), 1)
        counts = [len(rows["target"]) for rows, _ in sources]
        chances = np.repeat(
            [share / max(n, 1) for (_, share), n in zip(sources, counts, strict=True)], counts
        )
        rows = np.full((steps, width), -1)
        if chances.sum():
            rows = self._context.rng.choice(len(chances), rows.shape, p=chances / chances.sum())
        return self._solver.minimize(data, rows)

    def _objective(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        means = {"value_loss": Mean.of(tf.square(self.predict(batch) - batch["target"]), mask)}
        if self._config.tune_decoder:
            means["decoder_loss"] = self._policies.decoding_loss(
                batch, batch["policy"], mask[:, None]
            )
        return means
