"""Convolutional layers on images [N, H, W, C]. Each ends with its norm and its activation."""

from collections.abc import Sequence

import tensorflow as tf

from dreamer.backend.arithmetic import add_bias
from dreamer.nets.context import Context
from dreamer.nets.layers import Activated


class Convolution(Activated):
    def __init__(self, context: Context, kernel: tf.Variable, channels: int, act: str, norm: str) -> None:
        self.kernel, self.bias = kernel, tf.Variable(tf.zeros(channels))
        super().__init__(context, channels, act, norm)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return self.activate(self.linear(x, self.kernel, self.bias))

    def linear(self, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


class StridedConv(Convolution):
    """A 4 x 4 kernel with stride 2 and no padding."""

    def __init__(self, context: Context, inputs: int, channels: int, act: str, norm: str) -> None:
        super().__init__(context, context.kernel((4, 4, inputs, channels)), channels, act, norm)

    def output_shape(self, x: tf.Tensor) -> tuple[int, ...]:
        return x.shape[0], x.shape[1] // 2 - 1, x.shape[2] // 2 - 1, self.bias.shape[0]

    def linear(self, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        return add_bias(self._context.arithmetic.convolve(x, kernel), bias)


class TransposedConv(Convolution):
    """A transposed convolution with stride 2 and no padding."""

    def __init__(self, context: Context, inputs: int, channels: int, size: Sequence[int], act: str, norm: str) -> None:
        kernel = context.kernel((*size, channels, inputs), fan_in=size[0] * size[1] * inputs)
        super().__init__(context, kernel, channels, act, norm)

    def output_shape(self, x: tf.Tensor) -> tuple[int, ...]:
        height, width, channels, _ = self.kernel.shape
        return x.shape[0], 2 * (x.shape[1] - 1) + height, 2 * (x.shape[2] - 1) + width, channels

    def linear(self, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        return add_bias(self._context.arithmetic.convolve_transposed(x, kernel), bias)


class PooledConv(Convolution):
    """A 5 x 5 convolution that keeps the size, then 2 x 2 max-pooling."""

    def __init__(self, context: Context, inputs: int, channels: int, act: str, norm: str) -> None:
        super().__init__(context, context.kernel((5, 5, inputs, channels)), channels, act, norm)

    def linear(self, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        return add_bias(tf.nn.max_pool2d(self._context.arithmetic.convolve_same(x, kernel), 2, 2, "SAME"), bias)


class UpsampledConv(Convolution):
    """Repeats each pixel 2 x 2 times, then applies a 5 x 5 convolution that keeps the size."""

    def __init__(self, context: Context, inputs: int, channels: int, act: str, norm: str) -> None:
        super().__init__(context, context.kernel((5, 5, inputs, channels)), channels, act, norm)

    def linear(self, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        return add_bias(self._context.arithmetic.convolve_upsampled(x, kernel), bias)
