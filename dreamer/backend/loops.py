"""Faster matrix products inside time loops.

In a plain loop, every step casts each kernel, and its gradient writes and adds up an array as large as the kernel
from only a few rows. `scan` traces the step once to see which products it makes, and then moves that work out:

- Each kernel is cast and transposed once, before the loop.
- Where part of a layer's input is known for all steps beforehand, its share of the product is computed at once.
- Each kernel's gradient is one product after the loop. For that, the loop has to hand out each step's input and
  output gradient. So each product takes a slice of zeros as a dummy argument, called its probe, and returns those
  two as the probe's "gradient".
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dreamer.common.errors import UserError

Product = Callable[[Sequence[tf.Tensor], tf.Variable, tf.DType], tf.Tensor]
current_graph = tf.compat.v1.get_default_graph
SCAN_NAME, LOOP_TYPES = "fixed_length_scan", ("While", "StatelessWhile")
MIN_ROUNDED_ROWS, MIN_ROUNDED_WIDTH = 100, 32


def plain_product(parts: Sequence[tf.Tensor], kernel: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return _joined(parts, dtype) @ tf.cast(kernel, dtype)


def rounded_product(parts: Sequence[tf.Tensor], kernel: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """A large product takes its factors in bfloat16, which a CPU that has it multiplies nearly twice as fast."""
    large = (parts[0].shape[-2] or 0) >= MIN_ROUNDED_ROWS and min(kernel.shape[-2:]) >= MIN_ROUNDED_WIDTH
    return tf.cast(plain_product(parts, kernel, tf.bfloat16 if large else dtype), dtype)


def casting_once() -> Product:
    """A product that keeps each cast kernel, for an unrolled loop."""
    graph, kept = current_graph(), {}

    def product(parts: Sequence[tf.Tensor], kernel: tf.Variable, dtype: tf.DType) -> tf.Tensor:
        if current_graph() is not graph:  # A tensor from inside a branch or loop cannot be used outside it.
            return plain_product(parts, kernel, dtype)
        if kernel.ref() not in kept:
            kept[kernel.ref()] = tf.cast(tf.identity(kernel), dtype)
        return plain_product(parts, kept[kernel.ref()], dtype)

    return product


class Use(NamedTuple):
    """One product that a step makes."""

    kernel: tf.Variable
    dtype: tf.DType
    shape: tuple[int, ...]  # Of its first input, without the last axis.
    known: int | None  # If its last input is an entry of the step's row: the index of that entry.


def scan(
    step: Callable[[Any, Any], Any],
    rows: Any,
    start: Any,
    using: Callable[[Product], contextlib.AbstractContextManager],
) -> Any:
    """tf.scan(step, rows, start). Within `using(product)`, the step's layers call that product."""
    entries, kernels, extras = tf.nest.flatten(rows), [], []
    for kernel, dtype, shape, known in (uses := _find_uses(step, rows, start, using)):
        kernel, share = tf.cast(tf.identity(kernel), dtype), []
        if known is not None:
            kernel, rest = kernel[: -entries[known].shape[-1]], kernel[-entries[known].shape[-1] :]
            inputs = tf.reshape(tf.cast(entries[known], dtype), (-1, rest.shape[0]))
            share = [tf.reshape(inputs @ rest, (*entries[known].shape[:-1], -1))]
        kernels.append([tf.stop_gradient(x) for x in (kernel, tf.linalg.matrix_transpose(kernel))])
        extras.append([_probes(kernel, (entries[0].shape[0], *shape)), *share])

    def fast_step(carry: Any, inputs: tuple) -> Any:
        graph, waiting = current_graph(), list(zip(uses, kernels, inputs[1], strict=True))

        def product(parts: Sequence[tf.Tensor], kernel: tf.Variable, dtype: tf.DType) -> tf.Tensor:
            if current_graph() is not graph or not waiting or waiting[0][0].kernel is not kernel:
                return plain_product(parts, kernel, dtype)
            _, cast, (probe, *share) = waiting.pop(0)
            y = _probed_product(_joined(parts[:-1] if share else parts, dtype), *cast, probe)
            return y + share[0] if share else y

        with using(product):
            return step(carry, inputs[0])

    return tf.scan(fast_step, (rows, extras), start, name=SCAN_NAME)


def fix_gradient_trip_counts(graph: tf.Graph) -> None:
    """Give the gradient loop of each `scan` a constant number of steps.

    TensorFlow passes it the forward loop's counter, which XLA cannot see through. A GPU would then copy the loop's
    condition to the host and wait for it on every step. A scan always reaches its `maximum_iterations`, a constant.
    """
    for loop in graph.get_operations():
        if loop.type in LOOP_TYPES and hasattr(loop, "_update_input"):
            forward = loop.inputs[2].op  # A gradient loop's inputs begin with its counter, that maximum and its count.
            if forward.type in LOOP_TYPES and SCAN_NAME in forward.name and loop.inputs[2].value_index == 0:
                loop._update_input(2, forward.inputs[1])


def _find_uses(step: Callable, rows: Any, start: Any, using: Callable) -> list[Use]:
    """Trace the step in a graph that is never run. Products inside its own branches and loops stay plain."""
    uses = []

    def rehearse(carry: Any, row: Any) -> None:
        graph, entries = current_graph(), tf.nest.flatten(row)

        def product(parts: Sequence[tf.Tensor], kernel: tf.Variable, dtype: tf.DType) -> tf.Tensor:
            if current_graph() is graph:
                known = [index for index, entry in enumerate(entries) if entry is parts[-1] and len(parts) > 1]
                uses.append(Use(kernel, dtype, tuple(parts[0].shape[:-1]), known[0] if known else None))
            return plain_product(parts, kernel, dtype)

        with using(product):
            step(carry, row)

    carry = tf.nest.map_structure(tf.TensorSpec.from_tensor, start)
    row = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape[1:], x.dtype), rows)
    tf.function(rehearse, autograph=False).get_concrete_function(carry, row)
    return uses


def _joined(parts: Sequence[tf.Tensor], dtype: tf.DType) -> tf.Tensor:
    parts = [tf.cast(part, dtype) for part in parts]
    return parts[0] if len(parts) == 1 else tf.concat(parts, -1)


def _probes(kernel: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """Zeros [T, ..., N, inputs + outputs], whose gradient becomes that of the kernel [..., inputs, outputs]."""
    *blocks, inputs, outputs = kernel.shape

    def gradient(carried: tf.Tensor) -> tf.Tensor:
        by_block = tf.transpose(carried, (*(1 + np.arange(len(blocks))), 0, len(blocks) + 1, len(blocks) + 2))
        x, upstream = tf.split(tf.reshape(by_block, (*blocks, -1, inputs + outputs)), [inputs, outputs], -1)
        return tf.matmul(x, upstream, transpose_a=True)

    return tf.custom_gradient(lambda kernel: (tf.zeros((*shape, inputs + outputs), kernel.dtype), gradient))(kernel)


@tf.custom_gradient
def _probed_product(
    x: tf.Tensor, kernel: tf.Tensor, transposed: tf.Tensor, _probe: tf.Tensor
) -> tuple[tf.Tensor, Callable]:
    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, None, None, tf.Tensor]:
        upstream = _first_order_only(upstream, kernel, x)
        return upstream @ transposed, None, None, tf.concat([x, upstream], -1)

    return x @ kernel, gradient


@tf.custom_gradient
def _first_order_only(upstream: tf.Tensor, *_others: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """The identity. A probe cannot carry the gradient of a gradient, which would silently lack terms."""

    def refuse(*_: tf.Tensor) -> None:
        raise UserError("A gradient of a gradient through the RSSM, as in a gradient penalty, needs --fast False.")

    return tf.identity(upstream), refuse
