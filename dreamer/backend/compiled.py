"""Graphs with a fixed signature, called with little overhead."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context


class Compiled:
    """Traced once. Small networks spend more time in tf.function's dispatch than in their arithmetic.

    `in_order` runs one operation at a time, which saves scheduling them. It is for a CPU without XLA.
    """

    def __init__(self, function: Callable, signature: tuple, xla: bool = False, in_order: bool = False) -> None:
        self._signature, self._specs = signature, tf.nest.flatten(signature)

        def flat(*inputs: tf.Tensor) -> Any:
            return function(*tf.nest.pack_sequence_as(signature, inputs))

        self._function = tf.function(flat, jit_compile=xla, autograph=False)
        self._options = _call_options(in_order)
        self._graph: Any = None

    def trace(self) -> Any:
        if self._graph is None:
            self._graph = self._with_options(self._function.get_concrete_function, *self._specs)
            self._captured = self._graph.captured_inputs
        return self._graph

    def stablehlo(self) -> str:
        """The XLA program, as text."""
        inputs = [tf.zeros(spec.shape, spec.dtype) for spec in self._specs]
        return self._function.experimental_get_compiler_ir(*inputs)(stage="stablehlo")

    def __call__(self, *inputs: Any) -> Any:
        flat = zip(tf.nest.flatten(inputs), self._specs, strict=True)
        tensors = [tf.convert_to_tensor(x, spec.dtype) for x, spec in flat]
        return self._with_options(self.trace()._call_flat, tensors, self._captured)  # The public call checks again.

    def _with_options(self, function: Callable, *arguments: Any) -> Any:
        runtime = context.context()
        usual, runtime.function_call_options = runtime.function_call_options, self._options
        try:
            return function(*arguments)
        finally:
            runtime.function_call_options = usual


def _call_options(in_order: bool) -> context.FunctionCallOptions:
    config = context.context().config
    config.allow_soft_placement = True
    if in_order:  # This pass rewrites large sums into a form that the executor below refuses.
        rewrites = config.graph_options.rewrite_options
        rewrites.memory_optimization = rewrites.NO_MEM_OPT
    return context.FunctionCallOptions("SINGLE_THREADED_EXECUTOR" if in_order else "", config)
