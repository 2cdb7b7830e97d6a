"""Ways to bring observations and rewards to a common scale."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from dreamer.common.shapes import Shape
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
        return tf.cast(x, tf.float32)

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        """From a decoder's output back to the stored form."""
        return y

    def prediction(self, output: tf.Tensor) -> tf.Tensor:
        """The means or logits that a decoder's output stands for."""
        return output


class Adaptive(Transform):
    """A transform with statistics, which are averages over all batches so far, and stand still when they are frozen."""

    def __init__(self, context: Context, min_rate: float = 0, counters: tuple[int, ...] = ()) -> None:
        self.batches = tf.Variable(tf.zeros(counters), trainable=False)
        self._context, self._min_rate = context, min_rate

    def next_rate(self, counts: float | tf.Tensor = 1.0) -> tf.Tensor:
        """The share of a new batch in each average. With `min_rate`, old batches are forgotten at that rate."""
        counts = 0.0 if self.batches.ref() in self._context.frozen else counts
        return counts * tf.maximum(1 / tf.maximum(1e-6, self.batches.assign_add(counts)), self._min_rate)


def follow(average: tf.Variable, values: tf.Tensor, rate: tf.Tensor) -> None:
    """Move `average` towards the mean of `values` over their leading axes."""
    average.assign_add(rate * (tf.reduce_mean(tf.reshape(values, (-1, *average.shape)), 0) - average))


class Symlog(Transform):
    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return symlog(tf.cast(x, tf.float32))

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return symexp(y)


class Standardize(Adaptive):
    """Zero mean (if `center`) and unit variance. NaN is a missing value, which takes no part in the statistics.

    With `gaps`, each entry counts its own batches, so that one which is rarely read does not lag behind.
    """

    LIMIT = 10.0  # Rare values, such as sparse rewards, are scaled to at most this.

    def __init__(
        self,
        context: Context,
        shape: tuple[int, ...] = (),
        center: bool = True,
        min_rate: float = 0,
        gaps: bool = False,
    ) -> None:
        super().__init__(context, min_rate, shape if gaps else ())
        self.mean, self.variance, self.peak = (tf.Variable(tf.zeros(shape), trainable=False) for _ in range(3))
        self._center = center

    def adapt(self, x: tf.Tensor) -> None:
        x = tf.reshape(tf.stop_gradient(x), (-1, *self.mean.shape))
        missing = tf.math.is_nan(x)
        known = tf.cast(~missing, tf.float32)
        share = tf.reduce_mean(known, 0 if self.batches.shape.rank else None)
        rate, weight = self.next_rate(share), tf.math.divide_no_nan(known, share)
        if self._center:
            follow(self.mean, weight * tf.where(missing, 0.0, x), rate)
        deviation = tf.where(missing, 0.0, tf.abs(x - self.mean))
        follow(self.variance, weight * deviation**2, rate)
        peak = tf.maximum((1 - self._min_rate) * self.peak, tf.reduce_max(deviation, 0))
        self.peak.assign(tf.where(rate > 0, peak, self.peak))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        # The clip is for acting, on values that no batch has held yet.
        return tf.clip_by_value((x - self.mean) / self._scale(), -self.LIMIT, self.LIMIT)

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return y * self._scale() + self.mean

    def _scale(self) -> tf.Tensor:
        # The last terms keep rounding errors of a constant from being blown up.
        scale = tf.maximum(tf.sqrt(self.variance), self.peak / self.LIMIT) + 1e-5 * tf.abs(self.mean) + 1e-15
        return tf.where(self.batches > 0, scale, 1.0)


class StandardizeReadings(Standardize):
    """For observations, whose unit, offset and outliers should not change what is learned.

    Readings are measured from an `origin`, which is one of the first, so that float32 keeps their last digits.
    A rare reading far from all others would widen the scale for good, and drown the rest. So before a batch enters
    the statistics, it is clipped to `REACH` times the range of its middle 90%.
    """

    REACH = 20.0

    def __init__(self, context: Context, shape: Shape) -> None:
        super().__init__(context, shape[-1:], gaps=shape.gaps)
        self.origin = tf.Variable(tf.zeros(shape[-1:], tf.float64 if shape.wide else tf.float32), trainable=False)
        self.tail = tf.Variable(1.0, trainable=False)  # The weight of what lies beyond the limit; 0 clips it.

    def adapt(self, x: tf.Tensor) -> None:
        x = tf.reshape(x, (-1, *self.mean.shape))
        sample = tf.transpose(x[:: math.ceil(x.shape[0] / 512)])  # At most 512 rows estimate the percentiles.
        rough = self._moved(sample, self.origin[:, None])
        high, low = (tf.gather(sample, _twentieth(sign * rough), batch_dims=1) for sign in (1, -1))
        first = (self.batches == 0) & tf.math.is_finite(low)
        origin = self.origin.assign(tf.where(first, tf.cast(low, self.origin.dtype), self.origin))
        x, high, low = (self._moved(each, origin) for each in (x, high, low))
        reach = self.REACH * tf.maximum(high - low, tf.sqrt(self.variance))
        super().adapt(tf.where((reach > 0) & tf.math.is_finite(x), tf.clip_by_value(x, low - reach, high + reach), x))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """Beyond the limit, values grow only logarithmically. They stay apart, and cannot drown all others."""
        y = (self._moved(x, self.origin) - self.mean) / self._scale()
        within = tf.clip_by_value(y, -self.LIMIT, self.LIMIT)
        return within + self.tail * symlog(y - within)

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        within = tf.clip_by_value(y, -self.LIMIT, self.LIMIT)
        y = within + symexp(tf.clip_by_value(y - within, -50.0, 50.0))
        return tf.cast(super().invert(y), self.origin.dtype) + self.origin

    def _scale(self) -> tf.Tensor:
        """A sensor that only flickers in its last digit counts as constant."""
        return super()._scale() + tf.cast(tf.abs(self.origin) * np.finfo(self.origin.dtype.name).eps, tf.float32)

    @staticmethod
    def _moved(x: tf.Tensor, origin: tf.Tensor) -> tf.Tensor:
        return tf.cast(x - tf.cast(origin, x.dtype), tf.float32)


def _twentieth(x: tf.Tensor) -> tf.Tensor:
    """For each row of x [D, N], the index of the number that a twentieth of the known ones exceed."""
    missing = tf.math.is_nan(x)
    largest = tf.math.top_k(tf.where(missing, -math.inf, x), x.shape[1] // 20 + 1).indices
    return tf.gather(largest, tf.reduce_sum(tf.cast(~missing, tf.int32), 1) // 20, batch_dims=1)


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


class Frequencies(Adaptive):
    """How often each entry has been 1."""

    def __init__(self, context: Context, shape: tuple[int, ...]) -> None:
        super().__init__(context)
        self.mean = tf.Variable(tf.fill(shape, 0.5), trainable=False)

    def adapt(self, x: tf.Tensor) -> None:
        follow(self.mean, self(x), self.next_rate())


class WithBaseRates(Frequencies):
    """For flags and categories: a decoder's output is added to the logit of each entry's frequency so far.

    Otherwise a new model spends its latents on learning that most entries are nearly always 0, which saturates them.
    """

    RAREST = 1e-3

    def __init__(self, context: Context, inner: Flags | Categories, shape: tuple[int, ...]) -> None:
        super().__init__(context, shape)
        self._inner = inner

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
