"""Distributions over actions. Actions are [..., size], and log-probabilities, entropies and KLs are [...]."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from dreamer.common.shapes import ActionLayout
from dreamer.nets import distributions
from dreamer.nets.distributions import most_likely, sample_one_hot, tfd

ILLEGAL = -1e9  # As a logit or a value. Infinity would turn products with zero probabilities into NaN.


def only_legal(scores: tf.Tensor, legal: tf.Tensor | None) -> tf.Tensor:
    return scores if legal is None else tf.where(legal, scores, ILLEGAL)


def greedy(scores: tf.Tensor, legal: tf.Tensor | None) -> tf.Tensor:
    """The one-hot legal action with the highest score."""
    return most_likely(only_legal(scores, legal))


def epsilon_greedy(
    scores: tf.Tensor, legal: tf.Tensor | None, epsilon: float | tf.Tensor, noise: tf.random.Generator
) -> tf.Tensor:
    """The greedy action, or with the chance `epsilon` any legal one."""
    uniform = tf.nn.softmax(only_legal(tf.zeros_like(scores), legal))
    probs = (1 - epsilon) * greedy(scores, legal) + epsilon * uniform
    return sample_one_hot(probs, noise.uniform(tf.shape(scores)[:-1]))


class Categorical:
    """One one-hot choice. Its samples have straight-through gradients."""

    def __init__(self, logits: tf.Tensor, legal: tf.Tensor | None = None) -> None:
        self.logits, self.legal, self.size = only_legal(logits, legal), legal, logits.shape[-1]

    def probs(self) -> tf.Tensor:
        return tf.nn.softmax(self.logits)

    def log_probs(self) -> tf.Tensor:
        return tf.nn.log_softmax(self.logits)

    def with_uniform(self, share: tf.Tensor) -> "Categorical":
        """A mixture of this distribution and a uniform one over the legal choices."""
        uniform = Categorical(tf.zeros_like(self.logits), self.legal).probs()
        return Categorical(tf.math.log((1 - share) * self.probs() + share * uniform), self.legal)

    def with_temperature(self, temperature: float) -> "Categorical":
        return Categorical(self.logits / temperature, self.legal)

    def sample(self, noise: tf.random.Generator) -> tf.Tensor:
        return sample_one_hot(self.probs(), noise.uniform(tf.shape(self.logits)[:-1]))

    def mode(self) -> tf.Tensor:
        return most_likely(self.logits)

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(action * self._finite(self.log_probs()), -1)

    def entropy(self) -> tf.Tensor:
        log_probs = self.log_probs()
        return -tf.reduce_sum(tf.exp(log_probs) * self._finite(log_probs), -1)

    def kl(self, other: "Categorical") -> tf.Tensor:
        return tf.reduce_sum(self.probs() * self._finite(self.log_probs() - other.log_probs()), -1)

    def log_barrier(self) -> tf.Tensor:
        """The mean log-probability of the legal choices. Unlike the entropy, it resists a choice's vanishing."""
        count = tf.exp(self.largest_entropy())
        return tf.reduce_sum(self._finite(self.log_probs()), -1) / count

    def largest_entropy(self) -> tf.Tensor:
        count = float(self.size) if self.legal is None else tf.reduce_sum(tf.cast(self.legal, tf.float32), -1)
        return tf.math.log(tf.maximum(count, 1.0))

    def _finite(self, x: tf.Tensor) -> tf.Tensor:
        return x if self.legal is None else tf.where(self.legal, x, 0.0)


class Normal:
    """A diagonal normal. Its samples are reparameterised, and may leave [-1, 1]."""

    def __init__(self, loc: tf.Tensor, scale: tf.Tensor) -> None:
        self.loc, self.scale, self.size = loc, scale, loc.shape[-1]

    def sample(self, noise: tf.random.Generator, count: int | None = None) -> tf.Tensor:
        """One sample, or `count` of them along a new first axis."""
        shape = tf.shape(self.loc) if count is None else tf.concat([[count], tf.shape(self.loc)], 0)
        return self.loc + self.scale * distributions.standard_normal(noise, shape)

    def mode(self) -> tf.Tensor:
        return self.loc

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.each().log_prob(action), -1)

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self.each().entropy(), -1)

    def kl(self, other: "Normal") -> tf.Tensor:
        return tf.reduce_sum(tfd.kl_divergence(self.each(), other.each()), -1)

    def each(self) -> Any:
        """The distribution of each dimension on its own."""
        return tfd.Normal(self.loc, self.scale)


class TruncatedNormal(Normal):
    """DreamerV2's: a normal that is cut off at -1 and 1."""

    def sample(self, noise: tf.random.Generator, count: int | None = None) -> tf.Tensor:
        uniform = noise.uniform(tf.shape(self.loc) if count is None else tf.concat([[count], tf.shape(self.loc)], 0))
        return distributions.sample_truncated(self.loc, self.scale, uniform)

    def each(self) -> Any:
        return tfd.TruncatedNormal(self.loc, self.scale, -1.0, 1.0)


class ActionDistribution:
    """The whole action: an independent categorical for each discrete part, and one normal for all continuous values.

    A network's `stats` hold the logits first. `continuous` turns the rest of them into that normal.
    """

    def __init__(
        self, layout: ActionLayout, stats: tf.Tensor, legal: tf.Tensor | None, continuous: Callable[[tf.Tensor], Normal]
    ) -> None:
        *logits, rest = _split(stats, [*layout.choices, stats.shape[-1] - sum(layout.choices)])
        masks = [None] * len(logits) if legal is None else _split(legal, layout.choices)
        self.discrete = [Categorical(*group) for group in zip(logits, masks, strict=True)]
        self.continuous = continuous(rest) if layout.dims else None
        self.parts: list[Any] = [*self.discrete, *filter(None, [self.continuous])]

    def sample(self, noise: tf.random.Generator) -> tf.Tensor:
        return tf.concat([part.sample(noise) for part in self.parts], -1)

    def mode(self) -> tf.Tensor:
        return tf.concat([part.mode() for part in self.parts], -1)

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        return tf.add_n([part.log_prob(x) for part, x in zip(self.parts, self.split(action), strict=True)])

    def entropy(self) -> tf.Tensor:
        return tf.add_n([part.entropy() for part in self.parts])

    def log_barrier(self) -> tf.Tensor:
        """The entropy, with a log barrier in its place for each discrete part."""
        return sum(part.log_barrier() for part in self.discrete) + (self.continuous.entropy() if self.continuous else 0)

    def kl(self, other: "ActionDistribution") -> tf.Tensor:
        return tf.add_n([ours.kl(theirs) for ours, theirs in zip(self.parts, other.parts, strict=True)])

    def split(self, action: tf.Tensor) -> list[tf.Tensor]:
        return _split(action, [part.size for part in self.parts])

    def entropy_metrics(self) -> dict[str, tf.Tensor]:
        """The mean entropy, and for discrete parts its share of that of a uniform choice among the legal ones."""
        metrics = {"actor_ent": tf.reduce_mean(self.entropy())}
        if self.discrete:
            entropy = sum(tf.reduce_mean(part.entropy()) for part in self.discrete)
            largest = sum(tf.reduce_mean(part.largest_entropy()) for part in self.discrete)
            metrics["actor_ent_share"] = (entropy + 1e-8) / (largest + 1e-8)
        return metrics


def made_legal(action: tf.Tensor, legal: tf.Tensor, layout: ActionLayout, noise: tf.random.Generator) -> tf.Tensor:
    """Replace each illegal choice by a random legal one, for learners that know nothing of masks."""
    *choices, continuous = _split(action, [*layout.choices, layout.dims])
    for index, (choice, allowed) in enumerate(zip(choices, _split(legal, layout.choices), strict=True)):
        is_legal = tf.reduce_any(allowed & (most_likely(choice) > 0), -1, keepdims=True)
        choices[index] = tf.where(is_legal, choice, greedy(noise.uniform(tf.shape(choice)), allowed))
    return tf.concat([*choices, continuous] if layout.dims else choices, -1)


def _split(x: tf.Tensor, sizes: Sequence[int]) -> list[Any]:
    """Split the last axis. A part of size 0 is None, and a lone part is x itself."""
    filled = [size for size in sizes if size]
    parts = iter(tf.split(x, filled, -1) if len(filled) > 1 else [x])
    return [next(parts) if size else None for size in sizes]
