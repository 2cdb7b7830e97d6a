"""Convolutions with stride 2 and no padding. On a CPU, each picks the fastest of several equal forms."""

import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from dreamer.backend import fast_convolutions as fast
from dreamer.backend.parts import in_parts
from dreamer.nets.layers import add_bias, elu
from dreamer.nets.module import Context, Module

Form = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
MAX_WHOLE_BYTES, PART_BYTES = 100e6, 35e6


def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d(x, kernel, 2, "VALID")


def convolve_transposed(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d_transpose(x, kernel, fast.transposed_shape(x, kernel), 2, "VALID")


@tf.custom_gradient
def convolve_small(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """On small images in bfloat16, oneDNN's gradient for the kernel takes twice as long as a product."""
    return convolve(x, kernel), lambda up: (convolve_transposed(up, kernel), fast.kernel_gradient(x, up, kernel))


@tf.custom_gradient
def convolve_transposed_small(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    return convolve_transposed(x, kernel), lambda up: (convolve(up, kernel), fast.kernel_gradient(up, x, kernel))


class Conv(Module):
    """[N, H, W, inputs] -> [N, H / 2 - 1, W / 2 - 1, channels], for even H and W"""

    def __init__(self, context: Context, inputs: int, channels: int) -> None:
        self.kernel = context.glorot((4, 4, inputs, channels))
        self.bias = tf.Variable(tf.zeros(channels))
        self.cpu_forms = context.cpu_forms

    def output_shape(self, x: tf.Tensor) -> tuple[int, ...]:
        return x.shape[0], x.shape[1] // 2 - 1, x.shape[2] // 2 - 1, self.bias.shape[0]

    def form(self, x: tf.Tensor) -> Form:
        count, _, width, inputs = x.shape
        if not self.cpu_forms:
            return convolve
        if fast.suits_winograd(x) and 3 * inputs >= 2 * width:
            return fast.winograd
        if count == 1 or width <= 6:  # For one image on one thread, oneDNN falls back on a kernel 150 times slower.
            return fast.by_patches
        return convolve_small if x.dtype == tf.bfloat16 and width <= 14 else convolve


class TransposedConv(Module):
    """[N, H, W, inputs] -> [N, 2 (H - 1) + kernel height, 2 (W - 1) + kernel width, channels]"""

    def __init__(self, context: Context, inputs: int, channels: int, kernel: Sequence[int]) -> None:
        self.kernel = context.glorot((*kernel, channels, inputs))
        self.bias = tf.Variable(tf.zeros(channels))
        self.cpu_forms = context.cpu_forms

    def output_shape(self, x: tf.Tensor) -> tuple[int, ...]:
        return fast.transposed_shape(x, self.kernel)

    def form(self, x: tf.Tensor) -> Form:
        channels = self.bias.shape[0]
        if x.shape[1:3] == (1, 1):
            return fast.transposed_from_pixel
        if not self.cpu_forms:
            return convolve_transposed
        if channels == 1:
            return fast.transposed_by_planes
        if channels > 4 and fast.suits_winograd(x):
            return fast.transposed_winograd
        return convolve_transposed_small if x.dtype == tf.bfloat16 and x.shape[2] <= 5 else convolve_transposed


def apply_layers(layers: Sequence[Conv | TransposedConv], x: tf.Tensor) -> tf.Tensor:
    """One layer after another, with an ELU between each two."""
    for start in range(0, len(layers), 2):
        x = _apply_pair(layers[start : start + 2], elu(x) if start else x)
    return x


def _apply_pair(layers: Sequence[Conv | TransposedConv], x: tf.Tensor) -> tf.Tensor:
    """A large float32 value between two layers is never held whole: at full size, that saves a gigabyte."""

    def apply(x: tf.Tensor, *weights: tf.Tensor) -> tf.Tensor:
        for index, (layer, kernel, bias) in enumerate(zip(layers, weights[::2], weights[1::2], strict=True)):
            x = elu(x) if index else x
            x = add_bias(layer.form(x)(x, tf.cast(kernel, x.dtype)), bias)
        return x

    weights = [tf.identity(weight) for layer in layers for weight in (layer.kernel, layer.bias)]
    between = math.prod(layers[0].output_shape(x)) * x.dtype.size
    if layers[0].cpu_forms and x.dtype == tf.float32 and between > MAX_WHOLE_BYTES:
        return in_parts(apply, x, weights, math.ceil(between / PART_BYTES))
    return apply(x, *weights)
