"""Ways to bring observations, rewards and returns to a common scale."""

import tensorflow as tf

from dreamer.nets.module import Context, Module


def symlog(x: tf.Tensor) -> tf.Tensor:
    return tf.sign(x) * tf.math.log1p(tf.abs(x))


def symexp(x: tf.Tensor) -> tf.Tensor:
    return tf.sign(x) * tf.math.expm1(tf.abs(x))


class Transform(Module):
    """The identity, and the interface of the other transforms."""

    def update(self, x: tf.Tensor) -> None:
        """Take in a training batch."""

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return x

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return y


class Symlog(Transform):
    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return symlog(x)

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return symexp(y)


class Standardize(Transform):
    """Zero mean (if `center`) and unit variance, by the average over all batches so far.

    With `min_rate`, old batches are forgotten at that rate.
    """

    LIMIT = 10.0  # Rare values, such as sparse rewards, are scaled to at most this.

    def __init__(self, context: Context, shape: tuple[int, ...] = (), center: bool = True, min_rate: float = 0) -> None:
        self.mean, self.variance, self.peak = (tf.Variable(tf.zeros(shape), trainable=False) for _ in range(3))
        self.batches = tf.Variable(0.0, trainable=False)
        self._context, self._center, self._min_rate = context, center, min_rate

    def update(self, x: tf.Tensor) -> None:
        if self.mean.ref() in self._context.frozen:
            return
        x = tf.reshape(tf.stop_gradient(x), (-1, *self.mean.shape))
        rate = tf.maximum(1 / self.batches.assign_add(1.0), self._min_rate)
        if self._center:
            self.mean.assign_add(rate * (tf.reduce_mean(x, 0) - self.mean))
        deviation = tf.abs(x - self.mean)
        self.variance.assign_add(rate * (tf.reduce_mean(deviation**2, 0) - self.variance))
        self.peak.assign(tf.maximum((1 - self._min_rate) * self.peak, tf.reduce_max(deviation, 0)))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        # The clip is for acting, on values that no batch has held yet.
        return tf.clip_by_value((x - self.mean) / self._scale(), -self.LIMIT, self.LIMIT)

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return y * self._scale() + self.mean

    def _scale(self) -> tf.Tensor:
        # The last term keeps rounding errors of a constant from being blown up.
        return tf.maximum(tf.sqrt(self.variance), self.peak / self.LIMIT) + 1e-5 * tf.abs(self.mean) + 1e-12


class ReturnRange(Module):
    """DreamerV3's scale for advantages: a running 5-95% range of the returns, and at least 1."""

    def __init__(self) -> None:
        self.range = tf.Variable(0.0, trainable=False)

    def update(self, returns: tf.Tensor) -> tf.Tensor:
        ordered = tf.sort(tf.reshape(tf.stop_gradient(returns), (-1,)))
        low, high = (ordered[round(share * (ordered.shape[0] - 1))] for share in (0.05, 0.95))
        step = 0.01 * (high - low - self.range)
        return tf.maximum(1.0, self.range.assign_add(tf.where(tf.math.is_finite(step), step, 0.0)))
