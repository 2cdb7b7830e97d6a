"""Heads for one number per state. Each offers a prediction and a loss, both [...] for features [..., F]."""

import tensorflow as tf

from dreamer.config import Config
from dreamer.nets.distributions import tfd
from dreamer.nets.layers import Mlp
from dreamer.nets.module import Context
from dreamer.nets.transforms import symexp


class Head(Mlp):
    """It leaves out the first `skip` features."""

    outputs = 1

    def __init__(
        self, context: Context, inputs: int, layers: int, units: int, zero_init: bool = False, *, skip: int = 0
    ) -> None:
        super().__init__(context, inputs - skip, [units] * layers, self.outputs, output_scale=0.0 if zero_init else 1.0)
        self._skip = skip

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        return super().__call__(features[..., self._skip :] if self._skip else features)

    def predict(self, features: tf.Tensor) -> tf.Tensor:
        return self.mean(self(features))

    def loss(self, features: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        return -self.log_prob(self(features), tf.stop_gradient(target))

    def mean(self, output: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def log_prob(self, output: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


class GaussianHead(Head):
    """A normal distribution with unit variance."""

    def mean(self, output: tf.Tensor) -> tf.Tensor:
        return tf.squeeze(output, -1)

    def log_prob(self, output: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        return tfd.Normal(self.mean(output), 1.0).log_prob(target)


class BinaryHead(Head):
    """A Bernoulli distribution. Targets may lie between 0 and 1."""

    def mean(self, output: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(tf.squeeze(output, -1))

    def log_prob(self, output: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        return tfd.Bernoulli(tf.squeeze(output, -1), dtype=tf.float32).log_prob(target)


class TwoHotHead(Head):
    """DreamerV3's classification over exponentially spaced bins, whose gradients ignore the target's scale."""

    outputs = 255
    middle = outputs // 2

    def bins(self) -> tf.Tensor:
        positive = symexp(tf.linspace(0.0, 20.0, self.middle + 1))
        return tf.concat([-positive[:0:-1], positive], 0)

    def mean(self, output: tf.Tensor) -> tf.Tensor:
        # The outer bins are near 5e8: mirrored ones must cancel first, or rounding swamps the result.
        probs = tf.nn.softmax(output)
        balance = probs[..., self.middle + 1 :] - tf.reverse(probs[..., : self.middle], [-1])
        return tf.reduce_sum(balance * self.bins()[self.middle + 1 :], -1)

    def log_prob(self, output: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        bins = self.bins()
        target = tf.clip_by_value(target, bins[0], bins[-1])
        above = tf.reshape(tf.searchsorted(bins, tf.reshape(target, (-1,))), tf.shape(target))
        above = tf.clip_by_value(above, 1, self.outputs - 1)
        low, high = tf.gather(bins, above - 1), tf.gather(bins, above)
        share = ((target - low) / (high - low))[..., None]
        two_hot = share * tf.one_hot(above, self.outputs) + (1 - share) * tf.one_hot(above - 1, self.outputs)
        return tfd.OneHotCategorical(output, dtype=tf.float32).log_prob(two_hot)


def scalar_head(context: Context, inputs: int, config: Config, skip: int = 0) -> Head:
    """The head for `config.reward_head` or `config.critic`."""
    kind = TwoHotHead if config.dist == "twohot" else GaussianHead
    return kind(context, inputs, config.layers, config.units, config.zero_init, skip=skip)
