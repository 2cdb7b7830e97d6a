"""What a world model infers from a stored episode, and what it imagines from a state."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.common.errors import UserError
from dreamer.nets.distributions import tfd
from dreamer.replay.exchange import checked_records
from dreamer.trajectory import Carry, Tensors
from dreamer.world_model import Latents
from dreamer.world_model.mixture import MixtureLatents

CHUNK = 64  # Rows per call. One compiled graph then serves episodes of any length, in bounded memory.


def parameters(latents: Latents, stats: tf.Tensor) -> tf.Tensor:
    """A posterior's stats [N, S] in the form that `Inference` describes."""
    each = getattr(latents.distribution(stats), "distribution", None)
    if isinstance(each, tfd.OneHotCategorical):
        return each.probs_parameter()
    return tf.stack([each.mean(), each.stddev()], 1) if isinstance(each, tfd.Normal) else stats


def prior_parameters(latents: Latents, stats: tf.Tensor) -> tf.Tensor:
    """The same for a prior, which may have another form than the posterior."""
    if isinstance(latents, MixtureLatents):
        log_weights, modes = latents._split(stats)
        return tf.einsum("nm,nmgc->ngc", tf.exp(log_weights), parameters(latents, modes))
    return parameters(latents, stats) if latents.prior_size == latents.stats_size else stats


class Observer:
    """Runs a model-based agent's model over episodes, with a random stream of its own."""

    def __init__(self, agent: Any) -> None:
        self._agent, self._noise = agent, tf.random.Generator.from_seed(0)
        row = agent.spaces.row_type()
        signature = {key: tf.TensorSpec((1, CHUNK, *row[key].shape), row[key].base) for key in row.names or ()}
        with agent.acting_precision():
            self._start = agent.initial_carry(1)
        self._infer_chunk = agent.compile(
            self._infer, signature, tf.nest.map_structure(tf.TensorSpec.from_tensor, self._start)
        )

    def __call__(self, episode: Mapping[str, Any], seed: int) -> dict[str, Any]:
        """The fields of `Inference`."""
        if seed < 0:
            raise UserError("seed must be 0 or more.")
        rows = self._records(episode)
        padded = np.concatenate([rows, np.repeat(rows[-1:], -len(rows) % CHUNK)])
        self._noise.reset_from_seed(seed)
        carry, chunks = self._start, []
        for chunk in padded.reshape(-1, 1, CHUNK):
            batch = {key: np.ascontiguousarray(chunk[key]) for key in chunk.dtype.names}
            inferred, carry = self._infer_chunk(batch, carry)
            chunks.append(tf.nest.map_structure(np.asarray, inferred))
        return tf.nest.map_structure(lambda *parts: np.concatenate(parts)[: len(rows)], *chunks)

    def _records(self, episode: Mapping[str, Any]) -> np.ndarray:
        if not isinstance(episode, Mapping):
            raise UserError("observe takes one episode, which is a dict of arrays as load_episodes yields them.")
        spaces = self._agent.spaces
        try:
            return checked_records({key: np.asarray(rows) for key, rows in episode.items()}, spaces.row_type(), spaces)
        except ValueError as error:
            raise UserError(f"The episode does not fit this agent: {error}.") from None

    def _infer(self, batch: Tensors, start: Carry) -> tuple[dict[str, Any], Carry]:
        """The same for one sequence [1, CHUNK, ...], and the carry after it."""
        context, model = self._agent.context, self._agent.world_model
        with context.arithmetic.acting_precision(), context.drawing_from(self._noise):
            observed = model.observe(batch, self._noise, start)
            features, prior, posterior = observed.features[0], observed.prior[0], observed.posterior[0]
            inferred = {
                "features": tf.cast(features, tf.float32),
                "prior": prior_parameters(model.rssm.latents, prior),
                "posterior": parameters(model.rssm.latents, posterior),
                "kl": model.rssm.latents.kl(posterior, prior),
                "reconstructions": {} if model.decoder is None else model.decode(features),
                "rewards": model.reward_scaling.invert(model.reward.predict(features)),
                "discounts": model.predict_discount(features),
                "values": model.reward_scaling.invert(self._agent.behaviors["task"].value(features)),
            }
            return inferred, tf.nest.map_structure(lambda x: x[:, -1], observed.carry())


class Imaginer:
    """Rolls a model-based agent's prior forward under given actions."""

    STEPS = 16  # Per call, for the same reason as `CHUNK`.

    def __init__(self, agent: Any) -> None:
        self._agent = agent
        state = tf.nest.map_structure(tf.TensorSpec.from_tensor, agent.initial_state(1))
        self._chunk = agent.compile(self._imagine, state, tf.TensorSpec((1, self.STEPS, agent.spaces.action.size)))

    def __call__(self, state: Any, actions: np.ndarray) -> dict[str, Any]:
        """The fields of `Prediction`, for one environment's state and actions [T, A]."""
        padded = np.pad(actions.astype(np.float32), [(0, -len(actions) % self.STEPS), (0, 0)])
        state, chunks = tuple(np.asarray(field, np.float32)[None] for field in state), []
        for chunk in padded.reshape(-1, 1, self.STEPS, actions.shape[1]):
            predicted, state = self._chunk(state, chunk)
            chunks.append(predicted)
        return tf.nest.map_structure(lambda *parts: np.concatenate(parts)[: len(actions)], *chunks)

    def _imagine(self, state: Any, actions: tf.Tensor) -> tuple[dict[str, Any], Any]:
        agent, model = self._agent, self._agent.world_model
        with agent.acting_precision():
            start, action, memories = agent.unpacked(state)
            carries = model.predict(start, actions, agent.noise["eval"])
            features = carries.features[0]
            predicted = {
                "observations": {} if model.decoder is None else model.decode(features),
                "rewards": model.reward_scaling.invert(model.reward.predict(features)),
                "discounts": model.predict_discount(features),
                "features": tf.cast(features, tf.float32),
            }
        return predicted, agent.packed(tf.nest.map_structure(lambda x: x[:, -1], carries), action, memories)
