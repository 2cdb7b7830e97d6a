"""The stochastic part of the state, and its KL loss. `stats` are a network's raw outputs, [..., stats_size]."""

from typing import Any

import tensorflow as tf

from dreamer.config import Config
from dreamer.nets import distributions
from dreamer.nets.distributions import tfd
from dreamer.nets.layers import leading


class CategoricalLatents:
    def __init__(self, groups: int, classes: int, unimix: float) -> None:
        self.groups, self.classes, self._unimix = groups, classes, unimix
        self.size = self.stats_size = groups * classes

    def distribution(self, stats: tf.Tensor) -> Any:
        logits = tf.math.log(self._probs(stats)) if self._unimix else self._grouped(stats)
        return tfd.Independent(tfd.OneHotCategorical(logits), 1)

    def draw_noise(self, noise: tf.random.Generator, shape: tuple) -> tf.Tensor:
        return noise.uniform((*shape, self.groups))

    def sample(self, stats: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
        sample = distributions.sample_one_hot(self._probs(stats), uniform)
        return tf.cast(tf.reshape(sample, (*leading(stats), self.size)), stats.dtype)

    def _grouped(self, stats: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(stats, tf.float32), (*leading(stats), self.groups, self.classes))

    def _probs(self, stats: tf.Tensor) -> tf.Tensor:
        probs = tf.nn.softmax(self._grouped(stats))
        return (1 - self._unimix) * probs + self._unimix / self.classes if self._unimix else probs


class GaussianLatents:
    def __init__(self, size: int) -> None:
        self.size, self.stats_size = size, 2 * size

    def distribution(self, stats: tf.Tensor) -> Any:
        return tfd.Independent(tfd.Normal(*self._moments(stats)), 1)

    def draw_noise(self, noise: tf.random.Generator, shape: tuple) -> tf.Tensor:
        return noise.normal((*shape, self.size))

    def sample(self, stats: tf.Tensor, normal: tf.Tensor) -> tf.Tensor:
        mean, scale = self._moments(stats)
        return tf.cast(mean + scale * normal, stats.dtype)

    def _moments(self, stats: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        mean, scale = tf.split(tf.cast(stats, tf.float32), 2, -1)
        return mean, distributions.bounded_scale(scale, 0.1)


Latents = CategoricalLatents | GaussianLatents


def kl_loss(latents: Latents, posterior: tf.Tensor, prior: tf.Tensor, config: Config) -> tuple[tf.Tensor, tf.Tensor]:
    """KL balancing: balance * KL(sg posterior || prior) + (1 - balance) * KL(posterior || sg prior).

    Each term is at least `free` nats. Returns the loss, and the plain KL of each row.
    """

    def kl(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return tfd.kl_divergence(latents.distribution(left), latents.distribution(right))

    def floored(rows: tf.Tensor, per_step: bool = config.free_per_step) -> tf.Tensor:
        return tf.reduce_mean(tf.maximum(rows if per_step else tf.reduce_mean(rows), config.free))

    if config.balance == 0.5:  # The authors' meaning: no balancing, and no halving.
        rows = kl(posterior, prior)
        return floored(rows, per_step=True), rows
    trains_prior, trains_posterior = kl(tf.stop_gradient(posterior), prior), kl(posterior, tf.stop_gradient(prior))
    return config.balance * floored(trains_prior) + (1 - config.balance) * floored(trains_posterior), trains_prior
