"""Images as a small model can learn them: what moves is amplified, and positions become smooth features.

To a squared error on plain pixels, a ball is a few gray levels among thousands, and a prediction that misses it by one
pixel is as wrong as any other. Three linear steps mend that:

1. Each pixel loses its mean, and is divided by a unit that follows its spread.
2. Pixels that change slowly, such as scores and walls of bricks, get a larger unit.
3. Each side keeps its lowest cosine frequencies, the higher of them damped. An object then reaches far enough for
   the error to point towards it.

After any `Leveling`, the result is scaled to one total variance, so that one KL weight suits a game with two paddles
as well as one whose whole screen scrolls.
"""

import math

import numpy as np
import tensorflow as tf

from dreamer.nets.context import Context
from dreamer.nets.layers import leading
from dreamer.nets.leveling import Leveling
from dreamer.nets.transforms import Adaptive, follow

LEAST_UNIT = 8.0  # In gray levels.
LIMIT = 10.0  # In units.
SLOWEST = 4.0  # A pixel that never changes within an episode has this times the unit.
CORNER = 4.0  # Frequencies above this many half waves to a side are damped.
TOTAL_VARIANCE = 500.0
LOUDEST = 6.0  # A leveled frame has at most this times that variance, though it shows a pattern for the first time.
SEQUENCES = 4  # Of each batch, for the statistics.


def cosines(side: int, count: int) -> np.ndarray:
    """The first `count` rows [count, side] of the orthonormal discrete cosine transform."""
    rows = np.cos(np.pi / side * np.outer(np.arange(count), np.arange(side) + 0.5))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def low_pass(side: int, kept: int) -> np.ndarray:
    """The matrix [kept, side] of step 3."""
    damping = (1 + (np.arange(kept) / CORNER) ** 2) ** -0.5
    return (cosines(kept, kept).T * damping @ cosines(side, kept)).astype(np.float32)


class SmoothedPixels(Adaptive):
    """From pixels [..., *shape] to [..., *size, C]. `leveled` is the number of patterns to level."""

    def __init__(self, context: Context, shape: tuple[int, ...], size: tuple[int, ...], leveled: int = 0) -> None:
        super().__init__(context)
        self.mean, self.variance, self.motion = (tf.Variable(tf.zeros(shape), trainable=False) for _ in range(3))
        self.total = tf.Variable(0.0, trainable=False)
        self._filters = tuple(low_pass(side, kept) for side, kept in zip(shape[:2], size, strict=True))
        self.leveling = Leveling(context, math.prod(size) * shape[2], leveled) if leveled else None

    def adapt(self, x: tf.Tensor) -> None:
        """Take in sequences [B, T, H, W, C]."""
        few, rate = tf.cast(x[:SEQUENCES], tf.float32), self.next_rate()
        follow(self.mean, few, rate)
        follow(self.variance, (few - self.mean) ** 2, rate)
        if x.shape[1] > 1:
            follow(self.motion, (few[:, 1:] - few[:, :-1]) ** 2, rate)
        if not self.leveling:
            follow(self.total, _power(self._smoothed(few)), rate)
            return
        self.leveling.adapt(smoothed := self._smoothed(x))
        # A geometric mean, so that rare frames with a new pattern do not turn all others down.
        usual = tf.exp(tf.reduce_mean(tf.math.log1p(_power(self.leveling(smoothed)))))
        follow(self.total, usual, tf.where(rate > 0, tf.maximum(rate, 2e-3), 0.0))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        if not self.leveling:
            return self._gain() * self._smoothed(x)
        y = self._gain() * self.leveling(self._smoothed(x))
        return y * tf.math.rsqrt(tf.maximum(1.0, _power(y) / (LOUDEST * TOTAL_VARIANCE)))

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        y /= self._gain()
        x = _along_sides(self.leveling.invert(y) if self.leveling else y, *map(np.linalg.pinv, self._filters))
        return tf.saturate_cast(tf.round(x * self._unit() + self.mean), tf.uint8)

    def _smoothed(self, x: tf.Tensor) -> tf.Tensor:
        units = (tf.cast(x, tf.float32) - self.mean) / self._unit()
        return _along_sides(tf.clip_by_value(units, -LIMIT, LIMIT), *self._filters)

    def _unit(self) -> tf.Tensor:
        # A pixel that is new in every frame has motion = 2 * variance, and so a slowness of about 1.
        slowness = tf.sqrt((2 * self.variance + 1) / (self.motion + 2 * self.variance / SLOWEST**2 + 1))
        return (2 * tf.sqrt(self.variance) + LEAST_UNIT) * slowness

    def _gain(self) -> tf.Tensor:
        # The 0.1 limits the gain for a screen on which almost nothing happens.
        return tf.where(self.batches > 0, tf.sqrt(TOTAL_VARIANCE / (self.total + 0.1)), 1e-2)


def _power(images: tf.Tensor) -> tf.Tensor:
    """The sum of squares [..., 1, 1, 1] of each image."""
    return tf.reduce_sum(images**2, (-3, -2, -1), keepdims=True)


def _along_sides(x: tf.Tensor, down: np.ndarray, across: np.ndarray) -> tf.Tensor:
    """Multiply the columns of images [..., H, W, C] by `down` [h, H], and their rows by `across` [w, W]."""
    height, width, channels = x.shape[-3:]
    rows = tf.reshape(x, (-1, width * channels)) @ np.kron(across.T, np.eye(channels, dtype=np.float32))
    columns = tf.einsum("nhw,kh->nkw", tf.reshape(rows, (-1, height, rows.shape[-1])), down)
    return tf.reshape(columns, (*leading(x, 3), len(down), len(across), channels))
