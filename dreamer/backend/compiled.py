"""Graphs with a fixed signature, called with little overhead."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import ops

from dreamer.backend import loops


class Compiled:
    """A function that is traced once.

    Small networks spend more time in tf.function's dispatch than in their arithmetic, so `fast` skips it. `in_order`
    runs one operation at a time, which saves scheduling them on a CPU. Both use TensorFlow's private API, and fall
    back on the public call in a version that lacks it.
    """

    def __init__(
        self, function: Callable, signature: tuple, xla: bool = False, in_order: bool = False, fast: bool = True
    ) -> None:
        self._specs, self._fast, self.xla = tf.nest.flatten(signature), fast, xla

        def flat(*inputs: tf.Tensor) -> Any:
            outputs = function(*tf.nest.pack_sequence_as(signature, inputs))
            if xla:
                loops.fix_gradient_trip_counts(loops.current_graph())
            return outputs

        self._function = tf.function(flat, jit_compile=xla, autograph=False)
        private: tuple[Any, Any] = _call_options(in_order) if fast else (None, None)
        self._runtime, self._options = private
        self._graph: Any = None

    def trace(self) -> Any:
        if self._graph is None:
            with self._with_options(), _owning_custom_gradients(self):
                self._graph = self._function.get_concrete_function(*self._specs)
            self._captured = self._graph.captured_inputs
        return self._graph

    def stablehlo(self) -> str:
        """The XLA program, as text."""
        return self.program("stablehlo")

    def program(self, stage: str) -> str:
        """The text of the XLA program at one stage of compiling: stablehlo, hlo or optimized_hlo."""
        inputs = [tf.zeros(spec.shape, spec.dtype) for spec in self._specs]
        return self._function.experimental_get_compiler_ir(*inputs)(stage=stage)

    def rehearsal(self, variables: Iterable[tf.Variable], *inputs: Any) -> Callable[[], Any]:
        """A call on copies of all its `variables`. It has XLA compile the program, and can run beside any other."""
        graph = self.trace()
        copies = {variable.handle.ref(): tf.Variable(variable).handle for variable in variables}
        captured = [copies[x.ref()] if x.dtype == tf.resource else x for x in self._captured]
        return functools.partial(graph._call_flat, self._tensors(inputs), captured)

    def __call__(self, *inputs: Any) -> Any:
        graph, tensors = self.trace(), self._tensors(inputs)
        with self._with_options():
            if self._fast and hasattr(graph, "_call_flat"):
                return graph._call_flat(tensors, self._captured)
            return graph(*tensors)

    def _tensors(self, inputs: tuple) -> list[tf.Tensor]:
        return [tf.convert_to_tensor(x, s.dtype) for x, s in zip(tf.nest.flatten(inputs), self._specs, strict=True)]

    @contextlib.contextmanager
    def _with_options(self) -> Iterator[None]:
        if self._runtime is None:
            yield
            return
        usual, self._runtime.function_call_options = self._runtime.function_call_options, self._options
        try:
            yield
        finally:
            self._runtime.function_call_options = usual


@contextlib.contextmanager
def _owning_custom_gradients(owner: object) -> Iterator[None]:
    """TensorFlow registers each traced tf.custom_gradient for ever, and with it the graph. These end with `owner`."""
    registry = getattr(getattr(ops, "_gradient_registry", None), "_registry", {})
    earlier = set(registry)
    yield
    for name in registry.keys() - earlier:
        if name.startswith("CustomGradient-"):
            weakref.finalize(owner, registry.pop, name, None)


def _call_options(in_order: bool) -> tuple[Any, Any]:
    """TensorFlow's runtime and the options for calls on it, or None twice if this version hides them.

    The runtime keeps the current options for each thread apart, so graphs may be called from several.
    """
    try:
        from tensorflow.python.eager.context import FunctionCallOptions, context

        config = context().config
    except (ImportError, AttributeError):
        return None, None
    config.allow_soft_placement = True
    if in_order:  # This pass rewrites large sums into a form that the single-threaded executor refuses.
        rewrites = config.graph_options.rewrite_options
        rewrites.memory_optimization = rewrites.NO_MEM_OPT
    return context(), FunctionCallOptions("SINGLE_THREADED_EXECUTOR" if in_order else "", config)
