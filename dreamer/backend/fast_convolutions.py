"""The two strided convolutions as matrix products, for the shapes at which a CPU does those faster.

All have stride 2 and no padding, and take images [N, H, W, C] and kernels laid out as TensorFlow's.
"""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

# Where polynomials are evaluated. More points save more products, and amplify rounding errors more.
POINTS = np.array([0, 1, -1, 0.5, -0.5, 2, -2])


def transposed_shape(x: tf.Tensor, kernel: tf.Tensor) -> tuple[int, ...]:
    return x.shape[0], 2 * (x.shape[1] - 1) + kernel.shape[0], 2 * (x.shape[2] - 1) + kernel.shape[1], kernel.shape[2]


def suits_winograd(x: tf.Tensor) -> bool:
    """It transforms the kernel too, which takes many images to repay, and 16 bits are too coarse for it."""
    return x.dtype == tf.float32 and x.shape[0] >= 32


def by_patches(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """The convolution as one product with all patches. It suits few or tiny images."""
    patches = _patches(x, kernel)
    y = tf.reshape(patches, (-1, patches.shape[-1])) @ tf.reshape(kernel, (-1, kernel.shape[-1]))
    return tf.reshape(y, (*patches.shape[:3], -1))


def kernel_gradient(large: tf.Tensor, small: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """The gradient of sum(convolution(large, kernel) * small), as one product with all patches."""
    rows = tf.reshape(small, (-1, small.shape[-1]))
    with tf.control_dependencies([small]):  # Or the patches would be held from the forward pass on.
        patches = tf.reshape(_patches(large, kernel), (rows.shape[0], -1))
    return tf.reshape(tf.transpose(tf.matmul(rows, patches, transpose_a=True)), kernel.shape)


def transposed_from_pixel(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """The transposed convolution of images with a single pixel."""
    y = tf.matmul(tf.reshape(x, (-1, x.shape[-1])), tf.reshape(kernel, (-1, x.shape[-1])), transpose_b=True)
    return tf.reshape(y, (-1, *kernel.shape[:3]))


def transposed_by_planes(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """The transposed convolution to few channels: each kernel position gives a plane, and the planes add up."""
    (count, height, width, inputs), blocks = x.shape, _blocks(kernel)
    rows, columns, depth, _ = blocks.shape
    shifts = [[(0, 0), (i, rows - 1 - i), (j, columns - 1 - j)] for i, j in np.ndindex(rows, columns)]
    planes = tf.matmul(tf.reshape(blocks, (-1, inputs)), tf.reshape(x, (-1, inputs)), transpose_b=True)
    planes = tf.unstack(tf.reshape(planes, (len(shifts), -1, height, width)))
    y = tf.add_n([tf.pad(plane, shift) for plane, shift in zip(planes, shifts, strict=True)])
    y = tf.reshape(tf.transpose(tf.reshape(y, (depth, -1))), (count, *y.shape[1:], depth))
    return _crop(tf.nn.depth_to_space(y, 2), transposed_shape(x, kernel))


def transposed_winograd(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """The transposed convolution with about a quarter of the multiplications (Lavin and Gray, arXiv 1509.09308).

    For each position within the output's 2 x 2 blocks, it multiplies two polynomials: the image and every second
    entry of the kernel. So evaluate both at some points, multiply the values, and interpolate.
    """
    blocks = _blocks(kernel)
    signal, taps, back = zip(*map(_toom_cook, x.shape[1:3], blocks.shape[:2]), strict=True)
    values = _along_sides(signal, tf.transpose(x, (1, 2, 0, 3)))
    y = _along_sides(back, tf.matmul(values, _along_sides(taps, blocks), transpose_b=True))
    rows, columns, count, _ = y.shape
    y = tf.transpose(tf.reshape(y, (rows, columns, count, 2, -1)), (2, 0, 3, 1, 4))
    return _crop(tf.reshape(y, (count, 2 * rows, 2 * columns, -1)), transposed_shape(x, kernel))


def winograd(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """The convolution of images with even sides, as the adjoint of `transposed_winograd`."""
    (count, height, width, _), blocks = x.shape, _blocks(kernel)
    rows, columns = height // 2, width // 2
    outputs = rows - blocks.shape[0] + 1, columns - blocks.shape[1] + 1
    signal, taps, back = zip(*map(_toom_cook, outputs, blocks.shape[:2]), strict=True)
    x = tf.transpose(tf.reshape(x, (count, rows, 2, columns, -1)), (1, 3, 0, 2, 4))
    values = _along_sides([matrix.T for matrix in back], tf.reshape(x, (rows, columns, count, -1)))
    y = _along_sides([matrix.T for matrix in signal], values @ _along_sides(taps, blocks))
    return tf.transpose(y, (2, 0, 1, 3))


def _patches(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """[N, rows, columns, the values under the kernel]"""
    count, height, width, channels = x.shape
    run = math.gcd(2, width, kernel.shape[1])  # Adjacent pixels that are gathered as one.
    runs = np.arange(count * height * width // run, dtype=np.int32).reshape(count, height, -1)
    windows = np.lib.stride_tricks.sliding_window_view(runs, (kernel.shape[0], kernel.shape[1] // run), (1, 2))
    windows = windows[:, ::2, :: 2 // run]
    return tf.reshape(tf.gather(tf.reshape(x, (-1, run * channels)), windows.ravel()), (*windows.shape[:3], -1))


def _toom_cook(size: int, taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Matrices with np.convolve(x, w) == back @ ((signal @ x) * (kernel @ w)), for x [size] and w [taps]."""
    signal, kernel, back = [], [], []
    for tile in np.array_split(np.arange(size), -(-size // (len(POINTS) - taps + 1))):
        powers = np.vander(POINTS[: len(tile) + taps - 1], increasing=True)
        signal.append(powers[:, : len(tile)] @ np.eye(size)[tile])
        kernel.append(powers[:, :taps])
        back.append(np.eye(size + taps - 1)[:, tile[0] : tile[-1] + taps] @ np.linalg.inv(powers))
    return np.vstack(signal), np.vstack(kernel), np.hstack(back)


def _along_sides(matrices: Sequence[np.ndarray], x: tf.Tensor) -> tf.Tensor:
    """Apply a matrix to each of the first two axes of x."""
    down, across = (matrix.astype(np.float32) for matrix in matrices)
    y = tf.reshape(tf.matmul(down, tf.reshape(x, (x.shape[0], -1))), (len(down), x.shape[1], -1))
    y = tf.matmul(np.repeat(across[None], len(down), 0), y)  # Broadcasting is slower than repeating.
    return tf.reshape(y, (len(down), len(across), *x.shape[2:]))


def _blocks(kernel: tf.Tensor) -> tf.Tensor:
    """[H, W, A, B] -> [H / 2, W / 2, 4 A, B]. Odd sides are filled with zeros first."""
    height, width, inner, outer = kernel.shape
    kernel = tf.pad(kernel, [(0, height % 2), (0, width % 2), (0, 0), (0, 0)])
    rows, columns = kernel.shape[0] // 2, kernel.shape[1] // 2
    blocks = tf.transpose(tf.reshape(kernel, (rows, 2, columns, -1)), (0, 2, 1, 3))
    return tf.reshape(blocks, (rows, columns, 4 * inner, outer))


def _crop(y: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """Without the row and column that filling an odd kernel added."""
    return y if y.shape == shape else tf.slice(y, (0, 0, 0, 0), shape)
