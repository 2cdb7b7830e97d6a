"""The stochastic part z of the state, and its KL loss."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.backend.replicas import batch_mean
from dreamer.nets import Context, Module, distributions
from dreamer.nets.distributions import tfd
from dreamer.nets.layers import leading
from dreamer.world_model.settings import KlSettings, RssmSettings

sg = tf.stop_gradient


class Latents(Module):
    """The interface. The prior and the posterior each output `stats` [..., stats_size], which are float32 here."""

    Settings = RssmSettings
    size: int  # Of z.
    stats_size: int
    _soft_rows = 0.0

    def __init__(self, context: Context, settings: RssmSettings) -> None:
        self.settings = settings

    def distribution(self, stats: tf.Tensor) -> Any:
        """A TensorFlow Probability distribution with the batch shape [...], for the KL and the entropy."""
        raise NotImplementedError

    def draw_noise(self, noise: tf.random.Generator, shape: tuple[int, ...]) -> tf.Tensor:
        """The random numbers [*shape, ...] that `sample` needs."""
        raise NotImplementedError

    def sample(self, stats: tf.Tensor, drawn: tf.Tensor) -> tf.Tensor:
        """z [..., size], as a differentiable function of the stats."""
        raise NotImplementedError

    @contextlib.contextmanager
    def softened(self, share: float = 1.0) -> Iterator[None]:
        """With `rssm.soft_share`, this `share` of the rows that `sample` is given get the mean instead of a sample.

        Sampling adds noise that the world does not have, under which a policy cannot learn to balance. So behaviours
        meet only means. The model is trained on both, since it would drift on inputs that it has never met.
        """
        usual, self._soft_rows = self._soft_rows, share if getattr(self.settings, "soft_share", 0) else 0.0
        try:
            yield
        finally:
            self._soft_rows = usual

    def sample_or_mean(self, sample: tf.Tensor, mean: tf.Tensor) -> tf.Tensor:
        """Both are [N, ...]."""
        if self._soft_rows in (0, 1):
            return mean if self._soft_rows else sample
        soft = np.arange(mean.shape[0]) * self._soft_rows % 1 < self._soft_rows
        return tf.where(soft.reshape(-1, *[1] * (mean.shape.rank - 1)), mean, sample)

    def draw_prior(self, prior: tf.Tensor, noise: tf.random.Generator | None) -> tf.Tensor:
        """z [..., size] from the prior's stats: a sample, or without `noise` the mean."""
        if noise is None:
            return self.prior_mean(prior)
        return self.sample_prior(prior, self.draw_noise(noise, tuple(prior.shape[:-1])))

    # The rest is for a prior of another form than the posterior.

    @property
    def prior_size(self) -> int:
        return self.stats_size

    def sample_prior(self, prior: tf.Tensor, drawn: tf.Tensor) -> tf.Tensor:
        return self.sample(prior, drawn)

    def prior_mean(self, prior: tf.Tensor) -> tf.Tensor:
        """The expected z [..., size], which the planner steps to."""
        return tf.reshape(self.distribution(prior).mean(), (*leading(prior), self.size))

    def kl(self, post: tf.Tensor, prior: tf.Tensor) -> tf.Tensor:
        return tfd.kl_divergence(self.distribution(post), self.distribution(prior))

    def prior_entropy(self, prior: tf.Tensor) -> tf.Tensor:
        return self.distribution(prior).entropy()


class CategoricalLatents(Latents):
    """`stoch` one-hot groups of `discrete` classes, with straight-through gradients."""

    def __init__(self, context: Context, settings: RssmSettings) -> None:
        super().__init__(context, settings)
        self.size = self.stats_size = settings.stoch * settings.discrete

    def distribution(self, stats: tf.Tensor) -> Any:
        logits = tf.math.log(self._probs(stats)) if self.settings.unimix else self._grouped(stats)
        return tfd.Independent(tfd.OneHotCategorical(logits), 1)

    def draw_noise(self, noise: tf.random.Generator, shape: tuple[int, ...]) -> tf.Tensor:
        return noise.uniform((*shape, self.settings.stoch))

    def sample(self, stats: tf.Tensor, drawn: tf.Tensor) -> tf.Tensor:
        probs = self._probs(stats)
        z = self.sample_or_mean(distributions.sample_one_hot(probs, drawn), probs)
        return tf.reshape(z, (*leading(stats), self.size))

    def prior_mean(self, prior: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self._probs(prior), (*leading(prior), self.size))

    def _grouped(self, stats: tf.Tensor) -> tf.Tensor:
        return tf.reshape(stats, (*leading(stats), self.settings.stoch, self.settings.discrete))

    def _probs(self, stats: tf.Tensor) -> tf.Tensor:
        probs, unimix = tf.nn.softmax(self._grouped(stats)), self.settings.unimix
        return (1 - unimix) * probs + unimix / self.settings.discrete if unimix else probs


class GaussianLatents(Latents):
    """`stoch` normal dimensions, reparameterised."""

    def __init__(self, context: Context, settings: RssmSettings) -> None:
        super().__init__(context, settings)
        self.size, self.stats_size = settings.stoch, 2 * settings.stoch

    def distribution(self, stats: tf.Tensor) -> Any:
        return tfd.Independent(tfd.Normal(*self._moments(stats)), 1)

    def draw_noise(self, noise: tf.random.Generator, shape: tuple[int, ...]) -> tf.Tensor:
        return noise.normal((*shape, self.size))

    def sample(self, stats: tf.Tensor, drawn: tf.Tensor) -> tf.Tensor:
        mean, scale = self._moments(stats)
        return self.sample_or_mean(mean + scale * drawn, mean)

    def _moments(self, stats: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        mean, scale = tf.split(stats, 2, -1)
        return mean, distributions.bounded_scale(scale, 0.1)


def kl_loss(
    latents: Latents, post: tf.Tensor, prior: tf.Tensor, settings: KlSettings, weight: tf.Tensor | float = 1.0
) -> tuple[tf.Tensor, tf.Tensor]:
    """The KL loss, and the plain KL of each row, from the stats of the posterior q and the prior p.

    dynamics       = max(free, KL(sg q || p))   trains the prior to predict the posterior
    representation = max(free, KL(q || sg p))   trains the posterior to be predictable

    DreamerV2's KL balancing weighs them by `balance` and 1 - `balance`. DreamerV3 gives each a weight of its own.
    """

    def floored(rows: tf.Tensor, per_step: bool = settings.free_per_step) -> tf.Tensor:
        if per_step:
            return tf.reduce_mean(weight * tf.maximum(rows, settings.free))
        return tf.maximum(batch_mean(weight * rows), settings.free)

    if settings.terms == "balanced" and settings.balance == 0.5:  # In the authors' code, 0.5 means the plain KL.
        rows = latents.kl(post, prior)
        return floored(rows, per_step=True), rows
    dynamics, representation = latents.kl(sg(post), prior), latents.kl(post, sg(prior))
    if settings.terms == "balanced":
        return settings.balance * floored(dynamics) + (1 - settings.balance) * floored(representation), dynamics
    return settings.dynamics * floored(dynamics) + settings.representation * floored(representation), dynamics
