"""Dense layers, norms and activations. They compute in the context's precision on float32 weights."""

from collections.abc import Callable, Sequence
from typing import Self

import tensorflow as tf

from dreamer.backend.arithmetic import add_bias
from dreamer.nets.context import Context
from dreamer.nets.module import Module
from dreamer.nets.settings import MlpSettings


def leading(x: tf.Tensor, inner: int = 1) -> list[int]:
    """The shape before the last `inner` axes, with -1 for a batch size that is not known yet."""
    return [-1 if size is None else size for size in x.shape[: x.shape.rank - inner]]


def swap_time(x: tf.Tensor) -> tf.Tensor:
    """Between [B, T, ...] and [T, B, ...]."""
    return tf.transpose(x, (1, 0, *range(2, x.shape.rank)))


def activation(context: Context, name: str) -> Callable[[tf.Tensor], tf.Tensor]:
    others = {
        "none": lambda x: x,
        "elu": context.arithmetic.elu,
        "silu": lambda x: x * tf.sigmoid(x),
        "mish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
    }
    return others.get(name) or getattr(tf.nn, name)


class LayerNorm(Module):
    def __init__(self, size: int) -> None:
        self.scale = tf.Variable(tf.ones(size))
        self.offset = tf.Variable(tf.zeros(size))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        y = tf.cast(x, tf.float32)
        y -= tf.reduce_mean(y, -1, keepdims=True)
        y *= tf.math.rsqrt(tf.reduce_mean(tf.square(y), -1, keepdims=True) + 1e-3)
        return tf.cast(y * self.scale + self.offset, x.dtype)


class RmsNorm(Module):
    def __init__(self, size: int) -> None:
        self.scale = tf.Variable(tf.ones(size))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        y = tf.cast(x, tf.float32)
        y *= tf.math.rsqrt(tf.reduce_mean(tf.square(y), -1, keepdims=True) + 1e-4)
        return tf.cast(y * self.scale, x.dtype)


class Activated(Module):
    """The end of a hidden layer: a norm over the last axis, if any, and then the activation."""

    def __init__(self, context: Context, size: int, act: str, norm: str) -> None:
        self.norm = None if norm == "none" else RmsNorm(size) if norm == "rms" else LayerNorm(size)
        self._act, self._context = activation(context, act), context

    def activate(self, x: tf.Tensor) -> tf.Tensor:
        return self._act(self.norm(x) if self.norm else x)


def layer_norms(norm: str, layers: int) -> list[str]:
    """The norm of each layer in a stack."""
    return ["none" if norm == "first" and index else norm for index in range(layers)]


class Dense(Module):
    """A linear layer. `scale` multiplies its initial weights."""

    def __init__(self, context: Context, inputs: int, units: int, scale: float = 1.0) -> None:
        self.kernel = context.kernel((inputs, units), scale)
        self.bias = tf.Variable(tf.zeros(units))
        self._context = context

    def __call__(self, x: tf.Tensor, *more: tf.Tensor) -> tf.Tensor:
        """[..., inputs] -> [..., units]. Several inputs are concatenated."""
        parts = [part if part.shape.rank == 2 else tf.reshape(part, (-1, part.shape[-1])) for part in (x, *more)]
        y = add_bias(self._context.arithmetic.product(parts, self.kernel), self.bias)
        return y if x.shape.rank == 2 else tf.reshape(y, (*leading(x), y.shape[-1]))


class Layer(Dense, Activated):
    """A hidden layer: linear, then the norm, then the activation."""

    def __init__(self, context: Context, inputs: int, units: int, act: str = "elu", norm: str = "none") -> None:
        Dense.__init__(self, context, inputs, units)
        Activated.__init__(self, context, units, act, norm)

    def __call__(self, x: tf.Tensor, *more: tf.Tensor) -> tf.Tensor:
        return self.activate(super().__call__(x, *more))


class BlockLayer(Activated):
    """A layer with a block-diagonal kernel: each block maps its own inputs to its share of the `units`."""

    def __init__(
        self, context: Context, blocks: int, inputs: int, units: int, act: str = "none", norm: str = "none"
    ) -> None:
        self.kernel = context.kernel((blocks, inputs // blocks, units // blocks), fan_in=inputs)
        self.bias = tf.Variable(tf.zeros(units))
        super().__init__(context, units, act, norm)

    def __call__(self, x: tf.Tensor, shared: tf.Tensor | None = None) -> tf.Tensor:
        """[N, inputs] -> [N, units]. Each block reads its slice of x, followed by all of `shared`."""
        return self.activate(add_bias(self._context.arithmetic.block_product(x, shared, self.kernel), self.bias))


class Mlp(Module):
    """Hidden layers, then a linear float32 output unless `outputs` is 0.

    `norm` is "none", "layer", "rms" or "first", which is a LayerNorm in the first layer alone.
    `output_scale` multiplies the output's initial weights.
    """

    def __init__(
        self,
        context: Context,
        inputs: int,
        widths: Sequence[int],
        outputs: int = 0,
        *,
        norm: str = "none",
        output_scale: float = 1.0,
        act: str = "elu",
    ) -> None:
        sizes, norms = [inputs, *widths], layer_norms(norm, len(widths))
        self.hidden = [Layer(context, sizes[index], width, act, norms[index]) for index, width in enumerate(widths)]
        self.output = Dense(context, sizes[-1], outputs, output_scale) if outputs else None
        self.size = outputs or sizes[-1]

    @classmethod
    def of(cls, context: Context, settings: MlpSettings, inputs: int, outputs: int, output_scale: float = 1.0) -> Self:
        widths = [settings.units] * settings.layers
        return cls(context, inputs, widths, outputs, norm=settings.norm, output_scale=output_scale, act=settings.act)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """[..., inputs] -> [..., size]"""
        batch = leading(x)
        x = tf.reshape(x, (-1, x.shape[-1]))
        for layer in self.hidden:
            x = layer(x)
        if self.output:
            x = tf.cast(self.output(x), tf.float32)
        return tf.reshape(x, (*batch, self.size))
