"""Categorical latents under a mixture prior, for worlds in which chance decides between distinct outcomes.

The usual prior draws each group of z on its own. The posterior spreads one outcome over many groups, so such a draw
blends outcomes into a state that cannot occur. This prior first draws one of a few modes, and then all groups from it.

p(z | h) = sum_k pi_k(h) * p_k(z | h)
"""

import tensorflow as tf

from dreamer.nets import distributions
from dreamer.nets.layers import leading
from dreamer.world_model.latents import CategoricalLatents


class MixtureLatents(CategoricalLatents):
    """The posterior is the plain categorical. The prior's stats are the logits of pi, and then those of each mode."""

    @property
    def prior_size(self) -> int:
        return self.settings.modes * (1 + self.stats_size)

    def draw_noise(self, noise: tf.random.Generator, shape: tuple[int, ...]) -> tf.Tensor:
        """One number for each group, and a last one for the mode."""
        return noise.uniform((*shape, self.settings.stoch + 1))

    def sample(self, stats: tf.Tensor, drawn: tf.Tensor) -> tf.Tensor:
        return super().sample(stats, drawn[..., :-1])

    def sample_prior(self, prior: tf.Tensor, drawn: tf.Tensor) -> tf.Tensor:
        log_weights, modes = self._split(prior)
        chosen = distributions.sample_one_hot(tf.exp(log_weights), drawn[..., -1])
        return self.sample(tf.reduce_sum(chosen[..., None] * modes, -2), drawn)

    def prior_mean(self, prior: tf.Tensor) -> tf.Tensor:
        """That of the most likely mode, since a blend of distinct outcomes cannot occur."""
        log_weights, modes = self._split(prior)
        return super().prior_mean(tf.reduce_sum(distributions.most_likely(log_weights)[..., None] * modes, -2))

    def kl(self, post: tf.Tensor, prior: tf.Tensor) -> tf.Tensor:
        """-ln sum_k pi_k exp(-KL(q || p_k)), which bounds the true KL from above and is tight for distinct modes."""
        log_weights, modes = self._split(prior)
        q, p = self._probs(post)[..., None, :, :], self._probs(modes)
        kls = tf.reduce_sum(q * (tf.math.log(q + 1e-30) - tf.math.log(p + 1e-30)), (-2, -1))
        return -tf.reduce_logsumexp(log_weights - kls, -1)

    def prior_entropy(self, prior: tf.Tensor) -> tf.Tensor:
        """That of the mode and z together."""
        log_weights, modes = self._split(prior)
        return tf.reduce_sum(tf.exp(log_weights) * (self.distribution(modes).entropy() - log_weights), -1)

    def _split(self, prior: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """ln pi [..., modes], and the stats of each mode [..., modes, stats_size]."""
        count = self.settings.modes
        logits, modes = tf.split(prior, [count, count * self.stats_size], -1)
        return tf.nn.log_softmax(logits), tf.reshape(modes, (*leading(prior), count, self.stats_size))
