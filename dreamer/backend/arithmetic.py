"""The operations that layers are made of. Each has a plain form, and some have faster ones with the same result."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from dreamer.backend import convolutions, loops, memory


class Arithmetic:
    """One agent's precision and choice of forms. With `fast` off, only the plain forms are used.

    `on_cpu` is False for a GPU and for XLA, which do best with plain convolutions.
    """

    def __init__(self, precision: str, fast: bool, on_cpu: bool) -> None:
        rounds = precision == "fast32"
        self.dtype = tf.float32 if rounds else tf.as_dtype(precision)  # Of activations. Weights stay float32.
        self.fast, self.cpu_forms = fast, fast and on_cpu
        self._product: loops.Product = loops.rounded_product if rounds else loops.plain_product

    def product(self, parts: Sequence[tf.Tensor], kernel: tf.Variable) -> tf.Tensor:
        """concat(parts) @ kernel, in the precision of activations."""
        return self._product(parts, kernel, self.dtype)

    def block_product(self, x: tf.Tensor, shared: tf.Tensor | None, kernel: tf.Variable) -> tf.Tensor:
        """Multiply slice g of x [N, inputs], followed by `shared`, by kernel[g], and join the results to [N, units]."""
        blocks, _, outputs = kernel.shape
        parts = [tf.transpose(tf.reshape(x, (-1, blocks, x.shape[1] // blocks)), (1, 0, 2))]
        if shared is not None:
            parts.append(tf.tile(shared[None], (blocks, 1, 1)))
        return tf.reshape(tf.transpose(self.product(parts, kernel), (1, 0, 2)), (-1, blocks * outputs))

    def scan(self, step: Callable[[Any, Any], Any], rows: Any, start: Any) -> Any:
        """tf.scan(step, rows, start), for nests of tensors with static shapes."""
        if not self.fast or tf.executing_eagerly():
            return tf.scan(step, rows, start)
        return loops.scan(step, rows, start, self._using)

    def repeated(self, function: Callable) -> Callable:
        """`function`, for many calls between which no weight changes. It then casts each weight only once."""
        if not self.fast or self.dtype == tf.float32:
            return function
        product = loops.casting_once()

        def call(*arguments: Any) -> Any:
            with self._using(product):
                return function(*arguments)

        return call

    def convolve(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """With stride 2 and no padding."""
        form = convolutions.fastest(x) if self.cpu_forms else convolutions.convolve
        return form(x, tf.cast(kernel, x.dtype))

    def convolve_transposed(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """With stride 2 and no padding."""
        plain = convolutions.convolve_transposed
        form = convolutions.fastest_transposed(x, kernel, self.cpu_forms) if self.fast else plain
        return form(x, tf.cast(kernel, x.dtype))

    def convolve_same(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """With stride 1, and padding that keeps the image's size."""
        form = convolutions.fastest_same if self.cpu_forms else convolutions.convolve_same
        return form(x, tf.cast(kernel, x.dtype))

    def convolve_upsampled(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """`convolve_same` with a 5 x 5 kernel, after repeating each pixel 2 x 2 times."""
        if self.fast:
            return tf.nn.depth_to_space(self.convolve_same(x, convolutions.merged_taps(kernel)), 2)
        return self.convolve_same(tf.repeat(tf.repeat(x, 2, 1), 2, 2), kernel)

    def in_sequence(self, layers: Sequence[Any], x: tf.Tensor) -> tf.Tensor:
        """Apply strided or transposed convolutional layers one after another."""
        return memory.in_sequence(layers, x, save_memory=self.cpu_forms)

    def elu(self, x: tf.Tensor) -> tf.Tensor:
        return _elu_from_output(x) if self.fast else tf.nn.elu(x)

    @contextlib.contextmanager
    def acting_precision(self) -> Iterator[None]:
        """A CPU acts in float32: for a few rows, casting the weights takes longer than using them."""
        usual, self.dtype = self.dtype, tf.float32 if self.cpu_forms else self.dtype
        try:
            with self._using(loops.plain_product):
                yield
        finally:
            self.dtype = usual

    @contextlib.contextmanager
    def _using(self, product: loops.Product) -> Iterator[None]:
        usual, self._product = self._product, product
        try:
            yield
        finally:
            self._product = usual


def add_bias(x: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """x + bias, with the bias's gradient summed in float32."""
    return tf.nn.bias_add(x, bias) if x.dtype == tf.float32 else _add_bias_in_low_precision(x, tf.identity(bias))


@tf.custom_gradient
def _add_bias_in_low_precision(x: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    # On a CPU, TensorFlow sums this gradient in the low precision, where 720,000 ones add up to 512.
    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        terms = upstream
        if x.shape.rank == 4:  # A matrix product sums in float32 too, and saves casting every image.
            terms = tf.ones((1, x.shape[0]), x.dtype) @ tf.reshape(upstream, (x.shape[0], -1))
        return upstream, tf.reduce_sum(tf.reshape(tf.cast(terms, tf.float32), (-1, bias.shape[0])), 0)

    return tf.nn.bias_add(x, tf.cast(bias, x.dtype)), gradient


@tf.custom_gradient
def _elu_from_output(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """The gradient is computed from the output. The input is then not kept, and ELU fuses with the layer before."""
    y = tf.nn.elu(x)
    return y, lambda upstream: tf.raw_ops.EluGrad(gradients=upstream, outputs=y)
