"""Sharpening: from the blurred frame that a small model predicts, to one in which a reader can see the game.

One small MLP serves every cell of 4x4 pixels. It reads that cell and its eight neighbours, and so learns what a smudge
stands for wherever it lies. It only draws: no gradient goes from it to the model, and no behaviour reads it.

sharp = blurred + mlp(blurred - mean, mean)
loss  = (1 + BOLDNESS * |frame - mean|) * (sharp - frame)^2
"""

import itertools
import math

import tensorflow as tf

from dreamer.nets.context import Context
from dreamer.nets.layers import Mlp
from dreamer.nets.module import Module
from dreamer.nets.transforms import CenteredPixels

CELL = 4
GAIN = 4.0  # A smudge is this much fainter than what it stands for.
BOLDNESS = 3.0  # A ball whose place is unsure by a pixel would otherwise be drawn too faint to see.


class Sharpener(Module):
    def __init__(self, context: Context, shape: tuple[int, ...]) -> None:
        self.centered, self._shape, size = CenteredPixels(context, shape), shape, CELL * CELL * shape[2]
        self._grid = tuple(math.ceil(side / CELL) for side in shape[:2])
        self.mlp = Mlp(context, 10 * size, [64, 64], size, act="relu", output_scale=0.0)

    def __call__(self, blurred: tf.Tensor) -> tf.Tensor:
        """Frames are uint8 [..., H, W, C]."""
        sharp = self._sharpened(tf.reshape(blurred, (-1, *self._shape)))
        return tf.reshape(self.centered.invert(sharp), tf.shape(blurred))

    def loss(self, blurred: tf.Tensor, frames: tf.Tensor) -> tf.Tensor:
        """The mean over cells, for the model's reconstructions of real frames. Both are [N, H, W, C]."""
        target = self.centered(frames)
        return CELL**2 * tf.reduce_mean((1 + BOLDNESS * tf.abs(target)) * (self._sharpened(blurred) - target) ** 2)

    def _sharpened(self, blurred: tf.Tensor) -> tf.Tensor:
        (rows, columns), x = self._grid, self.centered(blurred)
        padded = tf.pad(self._cells(GAIN * x), [(0, 0), (1, 1), (1, 1), (0, 0)])
        around = [padded[:, i : i + rows, j : j + columns] for i, j in itertools.product(range(3), repeat=2)]
        background = self._cells(self.centered.mean[None] / 128 - 1) + tf.zeros_like(around[0])
        change = self.mlp(tf.concat([*around, background], -1))
        return x + tf.nn.depth_to_space(change, CELL)[:, : self._shape[0], : self._shape[1]]

    def _cells(self, x: tf.Tensor) -> tf.Tensor:
        """[N, H, W, C] -> [N, rows, columns, 16 C]"""
        return tf.nn.space_to_depth(tf.pad(x, [(0, 0), *((0, -side % CELL) for side in self._shape[:2]), (0, 0)]), CELL)
