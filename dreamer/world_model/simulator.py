"""A model run as a simulator: it reads a context, and then draws whole observations as the sensors would give them."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK
from dreamer.nets.distributions import per_group, sample_one_hot
from dreamer.trajectory import Carry, Tensors
from dreamer.world_model.model import WorldModel


class Outcome(NamedTuple):
    """What follows an action."""

    observations: Tensors  # [N, ...] by key, in the stored form.
    reward: tf.Tensor  # [N]
    continues: tf.Tensor  # [N], the chance that the episode goes on.


class Simulator:
    """The interface. A state is any nest of tensors [N, ...], with one sampled future in each row."""

    keys: tuple[str, ...]  # Of the observations that it draws.

    def initial(self, count: int, noise: tf.random.Generator) -> Any:
        raise NotImplementedError

    def see(self, state: Any, row: Tensors, noise: tf.random.Generator, gaps: bool = True) -> Any:
        """The state after real observations [N, ...], with their `action` and `is_first`.

        With `gaps`, which takes longer, a reading may be NaN and a category all zeros, where they are missing.
        """
        raise NotImplementedError

    def step(self, state: Any, action: tf.Tensor, ahead: Tensors, noise: tf.random.Generator) -> tuple[Any, Outcome]:
        """Draw what follows `action` [N, A]. `ahead` has those of the next readings that are known, and else NaN."""
        raise NotImplementedError


class LatentState(NamedTuple):
    carry: Carry
    rows: tf.Tensor  # [N], how many were seen.
    unexplained: Tensors  # By key, the mean absolute error with which the decoder has rebuilt those.


class LatentSimulator(Simulator):
    """Samples the world model's prior. What the decoder has missed in the context is added as the sensors' noise."""

    FORGETTING = 0.15  # The first rows are rebuilt badly, since the model knows nothing of what came before them.

    def __init__(self, model: WorldModel) -> None:
        self._model = model
        decoded = model.decoder.images | model.decoder.vectors if model.decoder else {}
        self.keys = (*decoded, MASK) if model.mask_head else tuple(decoded)
        self._readings = {key: shape for key, shape in decoded.items() if shape.kind in ("vector", "map")}

    def initial(self, count: int, noise: tf.random.Generator) -> LatentState:
        unexplained = {key: tf.zeros((count, *shape)) for key, shape in self._readings.items()}
        return LatentState(self._model.initial(count), tf.zeros(count), unexplained)

    def see(self, state: LatentState, row: Tensors, noise: tf.random.Generator, gaps: bool = True) -> LatentState:
        model, rows = self._model, tf.where(row["is_first"], 1.0, state.rows + 1)
        # A model that has never met a missing reading is shown its own guess.
        whole = {key: row[key] for key, shape in self._readings.items() if gaps and not shape.gaps}
        whole = whole and overlaid(self._decode(model.advance(state.carry, row["action"], None)), whole)
        carry = model.observe_step(state.carry, row["action"], row | whole, noise)
        decoded, unexplained = self._decode(carry), {}
        for key, before in state.unexplained.items():
            error = tf.cast(tf.abs(row[key] - tf.cast(decoded[key], row[key].dtype)), tf.float32)
            rate = tf.reshape(tf.maximum(1 / rows, self.FORGETTING), (-1, *[1] * (error.shape.rank - 1)))
            unexplained[key] = tf.where(tf.math.is_nan(error), before, before + rate * (error - before))
        return LatentState(carry, rows, unexplained)

    def step(
        self, state: LatentState, action: tf.Tensor, ahead: Tensors, noise: tf.random.Generator
    ) -> tuple[LatentState, Outcome]:
        model = self._model
        carry = model.advance(state.carry, action, noise)
        drawn = {key: self._sample(key, value, state, noise) for key, value in self._decode(carry).items()}
        if model.mask_head:
            drawn[MASK] = tf.cast(carry.features[:, model.rssm.size :] > 0.5, tf.uint8)
        if ahead:
            if unseen := model.shapes.keys() - drawn.keys():
                raise UserError(f"Signals that are known ahead need a model that decodes {min(unseen)} too.")
            drawn |= overlaid(drawn, ahead)
            carry = model.observe_step(
                state.carry, action, drawn | {"is_first": tf.zeros_like(state.rows, bool)}, noise
            )
        reward = model.reward_scaling.invert(model.reward.predict(carry.features))
        continues = tf.minimum(1.0, model.predict_discount(carry.features) / max(model.config.discount, 1e-6))
        return state._replace(carry=carry), Outcome(drawn, reward, continues)

    def _decode(self, carry: Carry) -> Tensors:
        return self._model.decode(carry.features) if self._model.decoder else {}

    def _sample(self, key: str, decoded: tf.Tensor, state: LatentState, noise: tf.random.Generator) -> tf.Tensor:
        shape = self._model.shapes[key]
        if shape.kind == "discrete":
            return sample_categories(decoded, shape.classes, noise)
        if shape.kind == "binary":
            return tf.cast(noise.uniform(decoded.shape) < decoded, tf.uint8)
        if key in self._readings:  # A normal's standard deviation is this many times its mean absolute value.
            scatter = math.sqrt(math.pi / 2) * state.unexplained[key] * noise.normal(decoded.shape)
            return decoded + tf.cast(scatter, decoded.dtype)
        return decoded


def overlaid(drawn: Tensors, given: Tensors) -> Tensors:
    """The keys of `given`, with what was `drawn` in the place of each NaN."""
    return {key: tf.where(tf.math.is_nan(x), tf.cast(drawn[key], x.dtype), x) for key, x in given.items()}


def sample_categories(probs: tf.Tensor, classes: tuple[int, ...], noise: tf.random.Generator) -> tf.Tensor:
    """One-hot groups [N, sum(classes)]."""
    return per_group(lambda group: tf.round(sample_one_hot(group, noise.uniform(group.shape[:-1]))), probs, classes)
