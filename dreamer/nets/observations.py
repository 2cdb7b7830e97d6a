"""The encoder and decoder of observations, and the scaling that both work in."""

import math
import re
from collections.abc import Mapping

import tensorflow as tf

from dreamer.config import Config
from dreamer.errors import UserError
from dreamer.nets.convolutions import Conv, TransposedConv, apply_layers
from dreamer.nets.layers import Dense, Mlp, elu, leading
from dreamer.nets.module import Context, Module

Shapes = Mapping[str, tuple[int, ...]]


def _select(shapes: Shapes, config: Config, part: str) -> tuple[Shapes, Shapes]:
    """The images and the vectors that match `cnn_keys` and `mlp_keys`."""
    usable = {key: shape for key, shape in shapes.items() if not key.startswith("log_")}
    images = {key: shape for key, shape in usable.items() if len(shape) == 3 and re.match(config.cnn_keys, key)}
    vectors = {key: shape for key, shape in usable.items() if len(shape) == 1 and re.match(config.mlp_keys, key)}
    if not images and not vectors:
        raise UserError(f"{part}.cnn_keys and {part}.mlp_keys match none of the observation keys {list(usable)}.")
    return images, vectors


def _stacked(images: Shapes) -> tuple[int, int, int, int]:
    """Height, width and channels of the stacked images, and how many convolutions fit: 4 for 64 x 64."""
    height, width, _ = next(iter(images.values()))
    side, channels = min(height, width), sum(shape[2] for shape in images.values())
    most = int(math.log2((side + 2) / 3))  # Each turns a side n into n // 2 - 1, which must stay above 0.
    return height, width, channels, min(most, round(math.log2(side)) - 2)


class Encoder(Module):
    """One CNN for all images and one MLP for all vectors."""

    def __init__(self, context: Context, shapes: Shapes, config: Config) -> None:
        self.images, self.vectors = _select(shapes, config, "encoder")
        self.conv: list[Conv] = []
        self.size, self._context = 0, context
        if self.images:
            height, width, channels, stages = _stacked(self.images)
            for stage in range(stages):
                self.conv.append(Conv(context, channels, config.cnn_depth * 2**stage))
                height, width, channels = height // 2 - 1, width // 2 - 1, config.cnn_depth * 2**stage
            self.size += height * width * channels
            # Odd sides lose a row to the next stride, so the CNN never sees the image's last few. 64 gives 62.
            self._seen = tuple((side + 2) * 2**stages - 2 for side in (height, width))
        if self.vectors:
            self.mlp = Mlp(context, sum(shape[0] for shape in self.vectors.values()), config.mlp_layers)
            self.size += self.mlp.size

    def __call__(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """Scaled images [..., H, W, C] and vectors [..., D] -> embedding [..., size]"""
        parts = []
        if self.images:
            image = tf.cast(tf.concat([inputs[key] for key in self.images], -1), self._context.dtype)
            x = tf.reshape(image, (-1, *image.shape[-3:]))[:, : self._seen[0], : self._seen[1]]
            x = elu(apply_layers(self.conv, x))
            parts.append(tf.reshape(x, (*leading(image, 3), x.shape[1:].num_elements())))
        if self.vectors:
            parts.append(self.mlp(tf.concat([inputs[key] for key in self.vectors], -1)))
        return tf.concat(parts, -1)


class Decoder(Module):
    def __init__(self, context: Context, inputs: int, shapes: Shapes, config: Config) -> None:
        self.images, self.vectors = _select(shapes, config, "decoder")
        self.conv: list[TransposedConv] = []
        if self.images:
            height, width, channels, stages = _stacked(self.images)
            # Work back from the image. For 64 x 64 this gives the paper's kernels 5, 5, 6, 6.
            for stage in range(stages - 1):
                kernel = (6 - height % 2, 6 - width % 2)
                self.conv.insert(0, TransposedConv(context, config.cnn_depth * 2**stage, channels, kernel))
                height, width = (height - kernel[0]) // 2 + 1, (width - kernel[1]) // 2 + 1
                channels = config.cnn_depth * 2**stage
            self.conv.insert(0, TransposedConv(context, 32 * config.cnn_depth, channels, (height, width)))
            self.input = Dense(context, inputs, 32 * config.cnn_depth)
        if self.vectors:
            self.mlp = Mlp(context, inputs, config.mlp_layers, sum(shape[0] for shape in self.vectors.values()))

    def __call__(self, features: tf.Tensor) -> dict[str, tf.Tensor]:
        """Features [..., F] -> the float32 mean of each scaled observation"""
        means = {}
        if self.images:
            x = self.input(tf.reshape(features, (-1, features.shape[-1])))[:, None, None]
            x = tf.cast(apply_layers(self.conv, x), tf.float32)
            means.update(_split(tf.reshape(x, (*leading(features), *x.shape[1:])), self.images))
        if self.vectors:
            means.update(_split(self.mlp(features), self.vectors))
        return means


def _split(x: tf.Tensor, shapes: Shapes) -> dict[str, tf.Tensor]:
    return dict(zip(shapes, tf.split(x, [shape[-1] for shape in shapes.values()], -1), strict=True))
