"""Decoders: from the model's features to a prediction of each scaled observation."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from dreamer.common.shapes import Shapes
from dreamer.nets import keys
from dreamer.nets.context import Context
from dreamer.nets.convolutions import TransposedConv, UpsampledConv
from dreamer.nets.layers import Activated, BlockLayer, Dense, Layer, Mlp, layer_norms, leading
from dreamer.nets.module import Module
from dreamer.nets.settings import DecoderSettings


class FeatureSizes(NamedTuple):
    """Features are [z, h], followed by the action mask if the task has one."""

    stoch: int
    deter: int
    total: int


class Decoder(Module):
    """The interface. `images` and `vectors` hold the shapes of the keys to predict."""

    Settings = DecoderSettings

    def __init__(self, context: Context, settings: DecoderSettings, shapes: Shapes, features: FeatureSizes) -> None:
        decoded = {key: shape for key, shape in shapes.items() if shape.kind != "mask"}
        self.images, self.vectors = keys.select(decoded, settings, "decoder")

    def __call__(self, features: tf.Tensor) -> dict[str, tf.Tensor]:
        """Features [..., F] -> for each key, float32 means or logits in the shape of the scaled observation"""
        raise NotImplementedError


class TransposedCnn(Module):
    """DreamerV2's: a linear layer to one pixel with 32d channels, then transposed convolutions."""

    def __init__(
        self, context: Context, settings: DecoderSettings, size: tuple[int, ...], channels: int, features: FeatureSizes
    ) -> None:
        stages, depth, self._context = keys.strided_stages(size), settings.cnn_depth, context
        # The activation and norm of each layer, counted back from the image, which has neither.
        endings = [("none", "none"), *((settings.act, norm) for norm in layer_norms(settings.norm, stages - 1)[::-1])]
        self.conv: list[TransposedConv] = []
        # Work back from the image. For 64 x 64 this gives the paper's kernels 5, 5, 6, 6.
        for stage in range(stages - 1):
            kernel = [6 - side % 2 for side in size]
            self.conv.insert(0, TransposedConv(context, depth * 2**stage, channels, kernel, *endings[stage]))
            size = tuple((side - taps) // 2 + 1 for side, taps in zip(size, kernel, strict=True))
            channels = depth * 2**stage
        self.conv.insert(0, TransposedConv(context, 32 * depth, channels, size, *endings[-1]))
        self.input = Dense(context, features.total, 32 * depth)

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        """[N, F] -> [N, H, W, C]"""
        return self._context.arithmetic.in_sequence(self.conv, self.input(features)[:, None, None])


class UpsampledCnn(Module):
    """DreamerV3's: h and z each fill a small grid, whose sum is upsampled and convolved in stages."""

    def __init__(
        self, context: Context, settings: DecoderSettings, size: tuple[int, ...], channels: int, features: FeatureSizes
    ) -> None:
        act, depths = settings.act, keys.pooled_depths(size, settings.cnn_depth)[::-1]
        norms = layer_norms(settings.norm, len(depths) + 1)
        self._grid = (*(math.ceil(side / 2 ** len(depths)) for side in size), depths[0])
        self._size, self._features, self._blocks = size, features, math.gcd(8, features.deter, depths[0])
        self.from_deter = BlockLayer(context, self._blocks, features.deter, math.prod(self._grid))
        self.stoch_hidden = Layer(context, features.stoch, 2 * settings.units, act, norms[0])
        self.from_stoch = Dense(context, 2 * settings.units, math.prod(self._grid))
        self.grid = Activated(context, depths[0], act, norms[1])
        self.conv = [UpsampledConv(context, depths[i], depths[i + 1], act, norm) for i, norm in enumerate(norms[2:])]
        self.conv.append(UpsampledConv(context, depths[-1], channels, "none", "none"))

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        sizes = self._features
        stoch, deter = tf.split(features[:, : sizes.stoch + sizes.deter], [sizes.stoch, sizes.deter], -1)
        rows, columns, depth = self._grid
        # Each block of h fills its share of the channels, at every position.
        blocks = tf.reshape(self.from_deter(deter), (-1, self._blocks, rows * columns, depth // self._blocks))
        x = tf.reshape(tf.transpose(blocks, (0, 2, 1, 3)), (-1, *self._grid))
        x = self.grid.activate(x + tf.reshape(self.from_stoch(self.stoch_hidden(stoch)), (-1, *self._grid)))
        for layer in self.conv:
            x = layer(x)
        return x[:, : self._size[0], : self._size[1]]


class FlatImageOutput(Mlp):
    """An MLP with one output for each pixel."""

    def __init__(
        self, context: Context, settings: DecoderSettings, size: tuple[int, ...], channels: int, features: FeatureSizes
    ) -> None:
        self._shape = (*size, channels)
        options: dict[str, Any] = {"act": settings.act, "norm": settings.norm, "output_scale": 0.1}
        super().__init__(context, features.total, settings.mlp_layers, math.prod(self._shape), **options)

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        return tf.reshape(super().__call__(features), (-1, *self._shape))


class KeyedDecoder(Decoder):
    """A network for the images of each size, and one MLP for all other keys."""

    ImageNetwork: Any

    def __init__(self, context: Context, settings: DecoderSettings, shapes: Shapes, features: FeatureSizes) -> None:
        super().__init__(context, settings, shapes, features)
        self._groups, self._sigmoid = keys.by_size(self.images), settings.sigmoid
        self.image_nets = [
            self.ImageNetwork(context, settings, size, keys.channels(group), features)
            for size, group in self._groups.items()
        ]
        if self.vectors:
            outputs = sum(shape.inputs for shape in self.vectors.values())
            self.mlp = Mlp(context, features.total, settings.mlp_layers, outputs, act=settings.act, norm=settings.norm)

    def __call__(self, features: tf.Tensor) -> dict[str, tf.Tensor]:
        flat, outputs = tf.reshape(features, (-1, features.shape[-1])), dict[str, tf.Tensor]()
        for net, group in zip(self.image_nets, self._groups.values(), strict=True):
            image = tf.cast(net(flat), tf.float32)
            outputs |= zip(group, tf.split(image, [shape.channels for shape in group.values()], -1), strict=True)
        if self.vectors:
            sizes = [shape.inputs for shape in self.vectors.values()]
            outputs |= zip(self.vectors, tf.split(self.mlp(flat), sizes, -1), strict=True)
        for key, shape in (self.images | self.vectors).items():
            output = tf.reshape(outputs[key], (*leading(features), *shape[:-1], shape.channels))
            outputs[key] = tf.sigmoid(output) - 0.5 if self._sigmoid and shape.kind == "pixels" else output
        return outputs


class TransposedDecoder(KeyedDecoder):
    ImageNetwork = TransposedCnn


class UpsampledDecoder(KeyedDecoder):
    ImageNetwork = UpsampledCnn


class FlatDecoder(KeyedDecoder):
    ImageNetwork = FlatImageOutput
