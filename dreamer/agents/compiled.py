"""Graphs with a fixed signature, called with little overhead."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


class Compiled:
    """Traced once. Small networks spend more time in tf.function's dispatch than in their arithmetic."""

    def __init__(self, function: Callable, signature: tuple, xla: bool) -> None:
        self._function, self._signature, self._xla = function, signature, xla
        # With one thread, scheduling operations only costs time: this executor runs them in a fixed order.
        alone = tf.config.threading.get_intra_op_parallelism_threads() == 1 and not tf.config.list_logical_devices(
            "GPU"
        )
        self._executor = "SINGLE_THREADED_EXECUTOR" if alone and not xla else ""
        self._dtypes = [spec.dtype for spec in tf.nest.flatten(signature)]
        self._graph: Any = None

    def trace(self) -> Any:
        def flat(*inputs: tf.Tensor) -> Any:
            return self._function(*tf.nest.pack_sequence_as(self._signature, inputs))

        if self._graph is None:
            with tf.experimental.function_executor_type(self._executor):
                function = tf.function(flat, jit_compile=self._xla, autograph=False)
                self._graph = function.get_concrete_function(*tf.nest.flatten(self._signature))
        return self._graph

    def __call__(self, *inputs: Any) -> Any:
        tensors = [
            tf.convert_to_tensor(x, dtype) for x, dtype in zip(tf.nest.flatten(inputs), self._dtypes, strict=True)
        ]
        graph = self.trace()
        with tf.experimental.function_executor_type(self._executor):
            return graph._call_flat(tensors, graph.captured_inputs)  # The public call checks the signature again.
