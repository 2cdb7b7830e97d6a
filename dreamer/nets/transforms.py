"""Ways to bring observations and rewards to a common scale."""

import math
from collections.abc import Sequence

import tensorflow as tf

from dreamer.nets.context import Context
from dreamer.nets.distributions import per_group
from dreamer.nets.layers import leading
from dreamer.nets.module import Module


def symlog(x: tf.Tensor) -> tf.Tensor:
    return tf.sign(x) * tf.math.log1p(tf.abs(x))


def symexp(x: tf.Tensor) -> tf.Tensor:
    return tf.sign(x) * tf.math.expm1(tf.abs(x))


class Transform(Module):
    """The identity, and the interface of the other transforms."""

    def adapt(self, x: tf.Tensor) -> None:
        """Take in a training batch."""

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return x

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        """From a decoder's output back to the stored form."""
        return y

    def prediction(self, output: tf.Tensor) -> tf.Tensor:
        """The means or logits that a decoder's output stands for."""
        return output


class Adaptive(Transform):
    """A transform with statistics, which are averages over all batches so far, and stand still when they are frozen."""

    def __init__(self, context: Context, min_rate: float = 0) -> None:
        self.batches = tf.Variable(0.0, trainable=False)
        self._context, self._min_rate = context, min_rate

    def next_rate(self, counts: float | tf.Tensor = 1.0) -> tf.Tensor:
        """The share of a new batch in each average. With `min_rate`, old batches are forgotten at that rate."""
        counts = 0.0 if self.batches.ref() in self._context.frozen else counts
        return counts * tf.maximum(1 / tf.maximum(1.0, self.batches.assign_add(counts)), self._min_rate)


def follow(average: tf.Variable, values: tf.Tensor, rate: tf.Tensor) -> None:
    """Move `average` towards the mean of `values` over their leading axes."""
    average.assign_add(rate * (tf.reduce_mean(tf.reshape(values, (-1, *average.shape)), 0) - average))


class Symlog(Transform):
    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return symlog(x)

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return symexp(y)


class Standardize(Adaptive):
    """Zero mean (if `center`) and unit variance."""

    LIMIT = 10.0  # Rare values, such as sparse rewards, are scaled to at most this.

    def __init__(self, context: Context, shape: tuple[int, ...] = (), center: bool = True, min_rate: float = 0) -> None:
        super().__init__(context, min_rate)
        self.mean, self.variance, self.peak = (tf.Variable(tf.zeros(shape), trainable=False) for _ in range(3))
        self._center = center

    def adapt(self, x: tf.Tensor, known: tf.Tensor | None = None) -> None:
        """`known` is 1 for each value that counts, and 0 for the others."""
        x, known = tf.stop_gradient(x), tf.ones(()) if known is None else known
        share = tf.reduce_mean(known)
        rate, weight = self.next_rate(share), tf.math.divide_no_nan(known, share)
        if self._center:
            follow(self.mean, weight * x, rate)
        deviation = known * tf.abs(x - self.mean)
        follow(self.variance, weight * deviation**2, rate)
        peak = tf.maximum(
            (1 - self._min_rate) * self.peak, tf.reduce_max(tf.reshape(deviation, (-1, *self.peak.shape)), 0)
        )
        self.peak.assign(tf.where(rate > 0, peak, self.peak))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        # The clip is for acting, on values that no batch has held yet.
        return tf.clip_by_value((x - self.mean) / self._scale(), -self.LIMIT, self.LIMIT)

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return y * self._scale() + self.mean

    def _scale(self) -> tf.Tensor:
        # The last term keeps rounding errors of a constant from being blown up.
        scale = tf.maximum(tf.sqrt(self.variance), self.peak / self.LIMIT) + 1e-5 * tf.abs(self.mean) + 1e-12
        return tf.where(self.batches > 0, scale, 1.0)


class StandardizeReadings(Standardize):
    """For observations. A rare reading far from all others would widen the scale for good, and drown the rest.

    So before a batch enters the statistics, it is clipped to `REACH` times the range of its middle 90%.
    """

    REACH = 20.0

    def adapt(self, x: tf.Tensor, known: tf.Tensor | None = None) -> None:
        x = tf.reshape(x, (-1, *self.mean.shape))
        sample = tf.transpose(x[:: math.ceil(x.shape[0] / 512)])  # At most 512 rows estimate the percentiles.
        tail = sample.shape[-1] // 20 + 1
        high, low = (sign * tf.transpose(tf.math.top_k(sign * sample, tail).values)[-1] for sign in (1, -1))
        reach = self.REACH * tf.maximum(high - low, tf.sqrt(self.variance))
        super().adapt(tf.where(reach > 0, tf.clip_by_value(x, low - reach, high + reach), x), known)


class Flags(Transform):
    """Values that are 0 or 1. A decoder gives their logits."""

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(x, tf.float32)

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(y)


class Categories(Transform):
    """One-hot groups with these numbers of `classes`. A decoder gives their logits."""

    def __init__(self, classes: Sequence[int]) -> None:
        self._classes = tuple(classes)

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return per_group(tf.nn.softmax, y, self._classes)


class OneHot(Categories):
    """Ids [..., C] become one-hot groups [..., sum(classes)]."""

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        channel = [index for index, count in enumerate(self._classes) for _ in range(count)]
        value = [float(value) for count in self._classes for value in range(count)]
        return tf.cast(tf.gather(tf.cast(x, tf.float32), channel, axis=-1) == tf.constant(value), tf.float32)

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return per_group(lambda logits: tf.argmax(logits, -1)[..., None], y, self._classes)


class WithBaseRates(Adaptive):
    """For flags and categories: a decoder's output is added to the logit of each entry's frequency so far.

    Otherwise a new model spends its latents on learning that most entries are nearly always 0, which saturates them.
    """

    RAREST = 1e-3

    def __init__(self, context: Context, inner: Flags | Categories, shape: tuple[int, ...]) -> None:
        super().__init__(context)
        self.mean, self._inner = tf.Variable(tf.fill(shape, 0.5), trainable=False), inner

    def adapt(self, x: tf.Tensor) -> None:
        follow(self.mean, self(x), self.next_rate())

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return self._inner(x)

    def prediction(self, output: tf.Tensor) -> tf.Tensor:
        rate = tf.clip_by_value(self.mean, self.RAREST, 1 - self.RAREST)
        return output + tf.math.log(rate / (1 - rate) if isinstance(self._inner, Flags) else rate)

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return self._inner.invert(self.prediction(y))


class Pixels(Transform):
    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(x, tf.float32) / 255 - 0.5

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return tf.saturate_cast(tf.round((y + 0.5) * 255), tf.uint8)


class CenteredPixels(Adaptive):
    """Each pixel less its mean over all batches so far. A small CNN then spends nothing on a fixed background."""

    UNIT = 64.0  # Gray levels.

    def __init__(self, context: Context, shape: tuple[int, ...]) -> None:
        super().__init__(context)
        self.mean = tf.Variable(tf.zeros(shape), trainable=False)

    def adapt(self, x: tf.Tensor) -> None:
        follow(self.mean, tf.cast(x, tf.float32), self.next_rate())

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return (tf.cast(x, tf.float32) - self.mean) / self.UNIT

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return tf.saturate_cast(tf.round(y * self.UNIT + self.mean), tf.uint8)


class Shrunk(Transform):
    """Averages squares of `factor` pixels a side before the `inner` transform. Its inverse repeats them."""

    def __init__(self, factor: int, inner: Transform) -> None:
        self._factor, self.inner = factor, inner

    def adapt(self, x: tf.Tensor) -> None:
        self.inner.adapt(self._average(x))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return self.inner(self._average(x))

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return tf.repeat(tf.repeat(self.inner.invert(y), self._factor, -2), self._factor, -3)

    def _average(self, x: tf.Tensor) -> tf.Tensor:
        """Sums of slices, because XLA pools images with few channels several times more slowly on a CPU."""
        (height, width, channels), factor = x.shape[-3:], self._factor
        rows = tf.reshape(tf.cast(x, tf.float32), (-1, factor, width * channels))
        columns = tf.reshape(tf.add_n(tf.unstack(rows, axis=1)), (-1, factor, channels))
        total = tf.add_n(tf.unstack(columns, axis=1))
        return tf.reshape(total, (*leading(x, 3), height // factor, width // factor, channels)) / factor**2
