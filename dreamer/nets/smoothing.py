"""Images as a small model can learn them: what moves is amplified, and positions become smooth features.

To a squared error on plain pixels, a ball is a few gray levels among thousands, and a prediction that misses it by one
pixel is as wrong as any other. Three linear steps mend that:

1. Each pixel loses its mean, and is divided by a unit that follows its spread.
2. Pixels that change slowly, such as scores and walls of bricks, get a larger unit.
3. Each side keeps its lowest cosine frequencies, the higher of them damped. An object then reaches far enough for
   the error to point towards it.

The result is scaled to one total variance, so that one KL weight suits a game with two paddles as well as one whose
whole screen scrolls.
"""

import numpy as np
import tensorflow as tf

from dreamer.nets.context import Context
from dreamer.nets.layers import leading
from dreamer.nets.transforms import Adaptive, follow

LEAST_UNIT = 8.0  # In gray levels.
LIMIT = 10.0  # In units.
SLOWEST = 4.0  # A pixel that never changes within an episode has this times the unit.
CORNER = 4.0  # Frequencies above this many half waves to a side are damped.
TOTAL_VARIANCE = 500.0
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
    """From pixels [..., *shape] to [..., *size, C]."""

    def __init__(self, context: Context, shape: tuple[int, ...], size: tuple[int, ...]) -> None:
        super().__init__(context)
        self.mean, self.variance, self.motion = (tf.Variable(tf.zeros(shape), trainable=False) for _ in range(3))
        self.total = tf.Variable(0.0, trainable=False)
        self._filters = tuple(low_pass(side, kept) for side, kept in zip(shape[:2], size, strict=True))

    def adapt(self, x: tf.Tensor) -> None:
        """Take in sequences [B, T, H, W, C]."""
        x, rate = tf.cast(x[:SEQUENCES], tf.float32), self.next_rate()
        follow(self.mean, x, rate)
        follow(self.variance, (x - self.mean) ** 2, rate)
        if x.shape[1] > 1:
            follow(self.motion, (x[:, 1:] - x[:, :-1]) ** 2, rate)
        follow(self.total, tf.reduce_sum(self._smoothed(x) ** 2, (2, 3, 4)), rate)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return self._gain() * self._smoothed(tf.cast(x, tf.float32))

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        x = _along_sides(y / self._gain(), *map(np.linalg.pinv, self._filters))
        return tf.saturate_cast(tf.round(x * self._unit() + self.mean), tf.uint8)

    def _smoothed(self, x: tf.Tensor) -> tf.Tensor:
        return _along_sides(tf.clip_by_value((x - self.mean) / self._unit(), -LIMIT, LIMIT), *self._filters)

    def _unit(self) -> tf.Tensor:
        # A pixel that is new in every frame has motion = 2 * variance, and so a slowness of about 1.
        slowness = tf.sqrt((2 * self.variance + 1) / (self.motion + 2 * self.variance / SLOWEST**2 + 1))
        return (2 * tf.sqrt(self.variance) + LEAST_UNIT) * slowness

    def _gain(self) -> tf.Tensor:
        # The 0.1 limits the gain for a screen on which almost nothing happens.
        return tf.where(self.batches > 0, tf.sqrt(TOTAL_VARIANCE / (self.total + 0.1)), 1e-2)


def _along_sides(x: tf.Tensor, down: np.ndarray, across: np.ndarray) -> tf.Tensor:
    """Multiply the columns of images [..., H, W, C] by `down` [h, H], and their rows by `across` [w, W]."""
    height, width, channels = x.shape[-3:]
    rows = tf.reshape(x, (-1, width * channels)) @ np.kron(across.T, np.eye(channels, dtype=np.float32))
    columns = tf.einsum("nhw,kh->nkw", tf.reshape(rows, (-1, height, rows.shape[-1])), down)
    return tf.reshape(columns, (*leading(x, 3), len(down), len(across), channels))
