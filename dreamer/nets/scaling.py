"""From stored observations and rewards to what networks see, when acting and training alike."""

from collections.abc import Mapping

import tensorflow as tf

from dreamer.config import Config
from dreamer.errors import UserError
from dreamer.nets.layers import leading
from dreamer.nets.module import Context, Module
from dreamer.nets.observations import Shapes
from dreamer.nets.transforms import Standardize, Symlog, Transform

MIN_SIDE = 8  # The least that a CNN reads.
CLIPS = {"identity": tf.identity, "tanh": tf.tanh, "sign": tf.sign}


class Pixels(Transform):
    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(x, tf.float32) / 255 - 0.5

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return tf.saturate_cast(tf.round((y + 0.5) * 255), tf.uint8)


class CenteredPixels(Transform):
    """Each pixel less its mean over all batches so far. A small CNN then spends nothing on a fixed background."""

    UNIT = 64.0  # Gray levels.

    def __init__(self, context: Context, shape: tuple[int, ...]) -> None:
        self.mean, self.batches = tf.Variable(tf.zeros(shape), trainable=False), tf.Variable(0.0, trainable=False)
        self._context = context

    def update(self, x: tf.Tensor) -> None:
        if self.mean.ref() not in self._context.frozen:
            mean = tf.reduce_mean(tf.cast(tf.reshape(x, (-1, *self.mean.shape)), tf.float32), 0)
            self.mean.assign_add((mean - self.mean) / self.batches.assign_add(1.0))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return (tf.cast(x, tf.float32) - self.mean) / self.UNIT

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return tf.saturate_cast(tf.round(y * self.UNIT + self.mean), tf.uint8)


class Shrunk(Transform):
    """Averages squares of `factor` pixels a side before the `inner` transform. Its inverse repeats them."""

    def __init__(self, factor: int, inner: Transform) -> None:
        self._factor, self.inner = factor, inner

    def update(self, x: tf.Tensor) -> None:
        self.inner.update(self._average(x))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return self.inner(self._average(x))

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return tf.repeat(tf.repeat(self.inner.invert(y), self._factor, -2), self._factor, -3)

    def _average(self, x: tf.Tensor) -> tf.Tensor:
        x = tf.convert_to_tensor(x)
        y = tf.nn.avg_pool2d(
            tf.cast(tf.reshape(x, (-1, *x.shape[-3:])), tf.float32), self._factor, self._factor, "VALID"
        )
        return tf.reshape(y, (*leading(x, 3), *y.shape[1:]))


class Scaling(Module):
    """`shapes` are those of the scaled observations."""

    def __init__(self, context: Context, config: Config, shapes: Shapes) -> None:
        self.shapes = {key: _shrunk(shape, config.shrink_images) for key, shape in shapes.items()}
        self.scaling = {key: _transform(context, shape, config) for key, shape in self.shapes.items()}
        self.reward_scaling = Standardize(context, center=False) if config.normalize_rewards else Transform()
        self._clip = CLIPS[config.clip_rewards]

    def scale(self, observation: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """The inputs of an encoder, and the targets of a decoder."""
        return {key: transform(observation[key]) for key, transform in self.scaling.items()}

    def scale_reward(self, reward: tf.Tensor) -> tf.Tensor:
        return self.reward_scaling(self._clip(reward))

    def update_scaling(self, batch: Mapping[str, tf.Tensor]) -> None:
        for key, transform in self.scaling.items():
            transform.update(batch[key])
        self.reward_scaling.update(self._clip(batch["reward"]))


def _shrunk(shape: tuple[int, ...], factor: int) -> tuple[int, ...]:
    if len(shape) != 3:
        return shape
    if any(side % factor or side < MIN_SIDE * factor for side in shape[:2]):
        raise UserError(f"shrink_images must divide {shape[0]} and {shape[1]}, and leave {MIN_SIDE} pixels a side.")
    return shape[0] // factor, shape[1] // factor, shape[2]


def _transform(context: Context, shape: tuple[int, ...], config: Config) -> Transform:
    if len(shape) == 3:
        pixels = CenteredPixels(context, shape) if config.center_images else Pixels()
        return Shrunk(config.shrink_images, pixels) if config.shrink_images > 1 else pixels
    if config.vector_transform == "standardize":
        return Standardize(context, shape)
    return Symlog() if config.vector_transform == "symlog" else Transform()
