"""The plain convolutions, and which of their equal forms is fastest on a CPU for a given shape."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from dreamer.backend import fast_convolutions as products

Form = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d(x, kernel, 2, "VALID")


def convolve_transposed(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d_transpose(x, kernel, products.transposed_shape(x, kernel), 2, "VALID")


@tf.custom_gradient
def convolve_small(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """On small images in bfloat16, oneDNN's gradient for the kernel takes twice as long as a product."""
    return convolve(x, kernel), lambda up: (convolve_transposed(up, kernel), products.kernel_gradient(x, up, kernel))


@tf.custom_gradient
def convolve_transposed_small(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    return convolve_transposed(x, kernel), lambda up: (convolve(up, kernel), products.kernel_gradient(up, x, kernel))


def convolve_same(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d(x, kernel, 1, "SAME")


def fastest(x: tf.Tensor) -> Form:
    count, _, width, inputs = x.shape
    if products.suits_winograd(x) and 3 * inputs >= 2 * width:
        return products.winograd
    if count == 1 or width <= 6:  # For one image on one thread, oneDNN falls back on a kernel 150 times slower.
        return products.by_patches
    return convolve_small if x.dtype == tf.bfloat16 and width <= 14 else convolve


def fastest_transposed(x: tf.Tensor, kernel: tf.Tensor, on_cpu: bool) -> Form:
    channels = kernel.shape[2]
    if x.shape[1:3] == (1, 1):
        return products.transposed_from_pixel
    if not on_cpu:
        return convolve_transposed
    if channels == 1:
        return products.transposed_by_planes
    if channels > 4 and products.suits_winograd(x):
        return products.transposed_winograd
    return convolve_transposed_small if x.dtype == tf.bfloat16 and x.shape[2] <= 5 else convolve_transposed


def fastest_same(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A single image is convolved beside a copy of itself, to avoid the slow kernel that `fastest` avoids."""
    return convolve_same(tf.concat([x, x], 0), kernel)[:1] if x.shape[0] == 1 else convolve_same(x, kernel)


def merged_taps(kernel: tf.Tensor) -> tf.Tensor:
    """A 5 x 5 kernel for an image whose pixels were repeated 2 x 2 times, as a 3 x 3 kernel for the original image.

    Taps that fall on copies of one pixel are added up, which leaves 9 of 25 multiplications. Each of the four
    positions within a 2 x 2 block gets its own output channels, so the result is [3, 3, inputs, 4 * outputs].
    """
    position, tap, pixel = np.ogrid[:2, :5, :3]
    falls_on = ((position + tap) // 2 == pixel).astype(np.float32)
    merged = tf.einsum("aui,bvj,uvcd->ijcabd", falls_on, falls_on, kernel)
    return tf.reshape(merged, (3, 3, kernel.shape[2], -1))
