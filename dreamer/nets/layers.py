"""Dense layers. They compute in the context's precision on float32 weights."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from dreamer.backend.recurrence import Recurrence
from dreamer.nets.module import Context, Module


def add_bias(x: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(x, bias) if x.dtype == tf.float32 else _add_bias_in_low_precision(x, tf.identity(bias))


@tf.custom_gradient
def _add_bias_in_low_precision(x: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    # On a CPU, TensorFlow sums this gradient in the low precision, where 720,000 ones add up to 512.
    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        terms = upstream
        if x.shape.rank == 4:  # A product sums in float32 too, and saves casting every image.
            terms = tf.ones((1, x.shape[0]), x.dtype) @ tf.reshape(upstream, (x.shape[0], -1))
        return upstream, tf.reduce_sum(tf.reshape(tf.cast(terms, tf.float32), (-1, bias.shape[0])), 0)

    return tf.nn.bias_add(x, tf.cast(bias, x.dtype)), gradient


@tf.custom_gradient
def elu(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """tf.nn.elu with its gradient taken from its output, so that its input is not kept and may be fused away."""
    y = tf.nn.elu(x)
    return y, lambda upstream: tf.raw_ops.EluGrad(gradients=upstream, outputs=y)


def leading(x: tf.Tensor, inner: int = 1) -> list[int]:
    """The shape before the last `inner` axes, with -1 for a batch size that is not known yet."""
    return [-1 if size is None else size for size in x.shape[: x.shape.rank - inner]]


class Dense(Module):
    def __init__(self, context: Context, inputs: int, units: int, scale: float = 1.0) -> None:
        self.kernel = context.glorot((inputs, units), scale)
        self.bias = tf.Variable(tf.zeros(units))
        self._context = context

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """[..., inputs] -> [..., units]"""
        return self.bind()(x)

    def bind(
        self, rows: slice | None = None, bias: bool = True, loop: Recurrence | None = None
    ) -> Callable[[tf.Tensor], tf.Tensor]:
        """The layer with its kernel cast once, for use in a loop. `rows` picks a share of its inputs."""
        kernel = tf.cast(tf.identity(self.kernel) if rows is None else self.kernel[rows], self._context.dtype)
        product = loop.product(kernel) if loop else lambda x: x @ kernel
        offset = tf.identity(self.bias)

        def apply(x: tf.Tensor) -> tf.Tensor:
            y = product(tf.cast(x if x.shape.rank == 2 else tf.reshape(x, (-1, x.shape[-1])), kernel.dtype))
            y = add_bias(y, offset) if bias else y
            return y if x.shape.rank == 2 else tf.reshape(y, (*leading(x), y.shape[-1]))

        return apply


class LayerNorm(Module):
    def __init__(self, size: int) -> None:
        self.scale = tf.Variable(tf.ones(size))
        self.offset = tf.Variable(tf.zeros(size))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        y = tf.cast(x, tf.float32)
        y -= tf.reduce_mean(y, -1, keepdims=True)
        y *= tf.math.rsqrt(tf.reduce_mean(tf.square(y), -1, keepdims=True) + 1e-3)
        return tf.cast(y * self.scale + self.offset, x.dtype)


class Mlp(Module):
    """Hidden layers with ELU, then a linear float32 output unless `outputs` is 0.

    `norm` puts a LayerNorm in the first layer, and `output_scale` scales the output's initial weights.
    """

    def __init__(
        self,
        context: Context,
        inputs: int,
        widths: Sequence[int],
        outputs: int = 0,
        *,
        norm: bool = False,
        output_scale: float = 1.0,
    ) -> None:
        sizes = [inputs, *widths]
        self.hidden = [Dense(context, *pair) for pair in zip(sizes, widths, strict=False)]
        self.norm = LayerNorm(widths[0]) if norm else None
        self.output = Dense(context, sizes[-1], outputs, output_scale) if outputs else None
        self.size = outputs or sizes[-1]

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """[..., inputs] -> [..., size]"""
        batch = leading(x)
        x = tf.reshape(x, (-1, x.shape[-1]))
        for index, layer in enumerate(self.hidden):
            x = elu(self.norm(layer(x)) if self.norm and index == 0 else layer(x))
        if self.output:
            x = tf.cast(self.output(x), tf.float32)
        return tf.reshape(x, (*batch, self.size))
