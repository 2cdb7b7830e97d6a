"""Encoders: from scaled observations to one embedding."""

import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from dreamer.common.shapes import Shapes
from dreamer.nets import keys
from dreamer.nets.context import Context
from dreamer.nets.convolutions import PooledConv, StridedConv
from dreamer.nets.layers import Dense, Mlp, layer_norms, leading
from dreamer.nets.module import Module
from dreamer.nets.settings import EncoderSettings

PAPER_SIZE = (64, 64)


class Encoder(Module):
    """The interface. `images` and `vectors` hold the shapes of the keys to read, and a subclass sets `size`."""

    Settings = EncoderSettings
    size: int

    def __init__(self, context: Context, settings: EncoderSettings, shapes: Shapes) -> None:
        self.images, self.vectors = keys.select(shapes, settings, "encoder")

    def __call__(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """Scaled observations [..., *shape] by key -> the embedding [..., size]"""
        raise NotImplementedError


class StridedCnn(Module):
    """DreamerV2's: strided convolutions with d, 2d, 4d and 8d channels."""

    def __init__(self, context: Context, settings: EncoderSettings, size: tuple[int, ...], channels: int) -> None:
        stages, self._context = keys.strided_stages(size), context
        depths = [channels] + [settings.cnn_depth * 2**stage for stage in range(stages)]
        norms = layer_norms(settings.norm, stages)
        self.conv = [StridedConv(context, depths[i], depths[i + 1], settings.act, norms[i]) for i in range(stages)]
        # The strides read a side whole only if it is 2 short of a multiple of 2^stages. Other sides are padded to the
        # next such length. The paper's network instead drops the last 2 of its 64 rows and columns.
        padded = settings.pad and size != PAPER_SIZE
        blocks = [math.ceil((side + 2) / 2**stages) if padded else (side + 2) // 2**stages for side in size]
        self._read = [count * 2**stages - 2 for count in blocks]
        self.size = (blocks[0] - 2) * (blocks[1] - 2) * depths[-1]

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """[N, H, W, C] -> [N, rows, columns, channels]"""
        missing = [max(0, read - side) for read, side in zip(self._read, x.shape[1:3], strict=True)]
        if any(missing):
            x = tf.pad(x, [(0, 0), *((count // 2, count - count // 2) for count in missing), (0, 0)])
        return self._context.arithmetic.in_sequence(self.conv, x[:, : self._read[0], : self._read[1]])


class PooledCnn(Module):
    """DreamerV3's: convolutions with max-pooling, and 2d, 3d, 4d and 4d channels."""

    def __init__(self, context: Context, settings: EncoderSettings, size: tuple[int, ...], channels: int) -> None:
        depths = [channels, *keys.pooled_depths(size, settings.cnn_depth)]
        norms = layer_norms(settings.norm, len(depths) - 1)
        self.conv = [PooledConv(context, depths[i], depths[i + 1], settings.act, norm) for i, norm in enumerate(norms)]
        rows, columns = (math.ceil(side / 2 ** len(norms)) for side in size)
        self.size = rows * columns * depths[-1]

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        for layer in self.conv:
            x = layer(x)
        return x


class FlatImageInput(Mlp):
    """An MLP over all pixels. For a small image, a CPU computes it much faster than a CNN."""

    def __init__(self, context: Context, settings: EncoderSettings, size: tuple[int, ...], channels: int) -> None:
        super().__init__(context, math.prod(size) * channels, settings.mlp_layers, act=settings.act, norm=settings.norm)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return super().__call__(tf.reshape(x, (-1, math.prod(x.shape[1:]))))


class KeyedEncoder(Encoder):
    """A network for the images of each size, and one MLP for all other keys. The embedding is [images, vectors]."""

    ImageNetwork: Any

    def __init__(self, context: Context, settings: EncoderSettings, shapes: Shapes) -> None:
        super().__init__(context, settings, shapes)
        self._context, self._groups = context, keys.by_size(self.images)
        self.image_nets = [
            self.ImageNetwork(context, settings, size, keys.channels(group)) for size, group in self._groups.items()
        ]
        self.size = sum(net.size for net in self.image_nets)
        if self.vectors:
            inputs = sum(shape.inputs for shape in self.vectors.values())
            self.mlp = Mlp(context, inputs, settings.mlp_layers, act=settings.act, norm=settings.norm)
            self.size += self.mlp.size
            gaps = sum(shape.inputs for shape in self.vectors.values() if shape.gaps)
            self.missing = Dense(context, gaps, self.mlp.size) if gaps else None

    def __call__(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        parts, dtype = [], self._context.dtype
        for net, group in zip(self.image_nets, self._groups.values(), strict=True):
            image = tf.cast(tf.concat([inputs[key] for key in group], -1), dtype)
            parts.append(tf.reshape(net(tf.reshape(image, (-1, *image.shape[-3:]))), (*leading(image, 3), net.size)))
        if self.vectors:
            parts.append(self._embed_vectors(inputs))
        return tf.concat(parts, -1)

    def _embed_vectors(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """A missing reading enters the MLP as 0. A layer of its own tells the model that this was no reading."""
        flat = {k: tf.reshape(inputs[k], (*leading(inputs[k], len(s)), s.inputs)) for k, s in self.vectors.items()}
        missing = {key: tf.math.is_nan(flat[key]) for key, shape in self.vectors.items() if shape.gaps}
        flat |= {key: tf.where(gone, 0.0, flat[key]) for key, gone in missing.items()}
        embed = tf.cast(self.mlp(tf.concat(list(flat.values()), -1)), self._context.dtype)
        return embed + self.missing(tf.concat(list(missing.values()), -1)) if self.missing else embed


class StridedEncoder(KeyedEncoder):
    ImageNetwork = StridedCnn


class PooledEncoder(KeyedEncoder):
    ImageNetwork = PooledCnn


class FlatEncoder(KeyedEncoder):
    ImageNetwork = FlatImageInput
