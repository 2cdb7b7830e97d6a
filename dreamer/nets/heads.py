"""Heads for one number per state. Each offers a prediction and a loss, both [...] for features [..., F]."""

from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.nets.context import Context
from dreamer.nets.distributions import tfd
from dreamer.nets.layers import Mlp
from dreamer.nets.settings import HeadSettings
from dreamer.nets.transforms import Frequencies


class Head(Mlp):
    """An MLP that ignores the first `skip` features."""

    outputs = 1
    resolution = 1.0  # Much smaller differences between its predictions are noise.

    def __init__(
        self,
        context: Context,
        inputs: int,
        layers: int,
        units: int,
        zero_init: bool = False,
        *,
        skip: int = 0,
        act: str = "elu",
        norm: str = "none",
    ) -> None:
        scale = 0.0 if zero_init else 1.0
        super().__init__(context, inputs - skip, [units] * layers, self.outputs, norm=norm, output_scale=scale, act=act)
        self._skip = skip

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        return super().__call__(features[..., self._skip :] if self._skip else features)

    def adapt(self, target: tf.Tensor) -> None:
        """Take in the targets of a training batch."""

    def predict(self, features: tf.Tensor) -> tf.Tensor:
        return self.mean(self(features))

    def loss(self, features: tf.Tensor, target: tf.Tensor, *more: tf.Tensor) -> tf.Tensor:
        """The negative log-likelihood of the target, plus that of any `more` targets."""
        output = self(features)
        return -tf.add_n([self.log_prob(output, tf.stop_gradient(each)) for each in (target, *more)])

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


class EndingHead(BinaryHead):
    """Predicts a discount, gamma * (1 - p), by the chance p of an ending, which starts at their frequency.

    A head that learns gamma too errs on both sides of it, by as much as a rare ending weighs. A learner then seeks out
    the states that seem to be discounted least, or most if its rewards are negative.
    """

    RAREST = 1e-6

    def __init__(self, context: Context, inputs: int, layers: int, units: int, gamma: float, **options: Any) -> None:
        super().__init__(context, inputs, layers, units, True, **options)
        self.base_rate, self._gamma = Frequencies(context, ()), gamma

    def adapt(self, target: tf.Tensor) -> None:
        self.base_rate.adapt(1 - tf.sign(target))

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        rate = self.base_rate.mean
        return super().__call__(features) + tf.math.log((1 - rate + self.RAREST) / (rate + self.RAREST))

    def mean(self, output: tf.Tensor) -> tf.Tensor:
        return self._gamma * super().mean(output)

    def log_prob(self, output: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        return super().log_prob(output, tf.sign(target))


def exponential_bins(unit: float, log_reach: float, count: int) -> np.ndarray:
    """unit * symexp(x), for `count` evenly spaced x from -log_reach to log_reach."""
    positive = unit * np.expm1(np.linspace(0, log_reach, count // 2 + 1)[1:])
    return np.concatenate([-positive[::-1], [0], positive], dtype=np.float32)


class TwoHotHead(Head):
    """DreamerV3's classification over exponentially spaced bins, whose gradients ignore the target's scale."""

    outputs = 255
    _bins = exponential_bins(1.0, 20.0, outputs)

    def mean(self, output: tf.Tensor) -> tf.Tensor:
        # The outer bins are near 5e8, so the last digit of a new head's probability is worth a whole reward. Mirrored
        # bins therefore cancel first, and count as equal if only rounding tells them apart.
        middle = self.outputs // 2
        negative, _, positive = tf.split(tf.nn.softmax(output), [middle, 1, middle], -1)
        excess = positive - tf.reverse(negative, [-1])
        return tf.reduce_sum(tf.where(tf.abs(excess) < 1e-6 * positive, 0.0, excess) * self._bins[middle + 1 :], -1)

    def log_prob(self, output: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.two_hot(target) * tf.nn.log_softmax(output), -1)

    def two_hot(self, target: tf.Tensor) -> tf.Tensor:
        """Only the two bins around the target count, each by how near the target is to it."""
        offset = tf.clip_by_value(target, self._bins[0], self._bins[-1])[..., None] - self._bins
        gaps = np.pad(np.diff(self._bins), 1, "edge")
        return tf.nn.relu(1 - tf.maximum(offset / gaps[1:], -offset / gaps[:-1]))


class FineTwoHotHead(TwoHotHead):
    """For normalised rewards and their values. A reward of 1 beside a penalty of 1,000 still has bins of its own."""

    outputs, resolution = 61, 1e-3
    _bins = exponential_bins(resolution, 16.5, outputs)  # They reach 15,000.


class BaseRateHead(FineTwoHotHead):
    """For rewards: the output is added to the logarithm of each bin's frequency so far.

    Otherwise a new model spends its latents on learning that most bins are never used, which saturates them.
    """

    RAREST = 1e-6

    def __init__(self, context: Context, *sizes: Any, **options: Any) -> None:
        super().__init__(context, *sizes, **options)
        self.base_rates = Frequencies(context, (self.outputs,))

    def adapt(self, target: tf.Tensor) -> None:
        self.base_rates.adapt(self.two_hot(target))

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        return super().__call__(features) + tf.math.log(self.base_rates.mean + self.RAREST)


def scalar_head(
    context: Context, settings: HeadSettings, inputs: int, skip: int = 0, fine: type[Head] = FineTwoHotHead
) -> Head:
    """The reward head or a critic."""
    kinds: dict[str, type[Head]] = {"mse": GaussianHead, "twohot": TwoHotHead, "fine_twohot": fine}
    sizes = inputs, settings.layers, settings.units
    return kinds[settings.dist](context, *sizes, settings.zero_init, skip=skip, act=settings.act, norm=settings.norm)
