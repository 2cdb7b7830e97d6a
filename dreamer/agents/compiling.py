"""How an agent's functions become graphs."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dreamer.backend.compiled import Compiled
from dreamer.common.machine import keep_freed_memory
from dreamer.common.shapes import Shapes
from dreamer.config import Config
from dreamer.nets import Context

MIN_UPDATES_FOR_XLA = 1000
MIN_MINUTES_FOR_XLA = 1


class Compiler:
    def __init__(self, context: Context, config: Config, xla: bool) -> None:
        self._context, self._config, self._xla = context, config, xla

    def __call__(self, function: Callable, *signature: Any, overlap: bool = False) -> Callable:
        """`overlap` is for graphs that are large enough to gain from running several operations at once."""
        if not self._config.jit:
            return lambda *inputs: function(*tf.nest.map_structure(tf.convert_to_tensor, inputs))
        # In float32, overlapping gains only 5%, and memory is scarcer.
        overlap &= self._context.dtype != tf.float32 and tf.config.threading.get_intra_op_parallelism_threads() != 1
        arithmetic = self._context.arithmetic
        return Compiled(function, signature, self._xla, arithmetic.cpu_forms and not overlap, arithmetic.fast)

    def update(self, function: Callable, signature: Any, shapes: Shapes) -> Callable:
        if self._xla_repays_on_cpu(shapes):
            keep_freed_memory()
            return Compiled(function, (signature,), xla=True)
        return self(function, signature, overlap=True)

    def _xla_repays_on_cpu(self, shapes: Shapes) -> bool:
        """XLA fuses the many small operations of a float32 world model, which halves the time of an update.

        It takes a while to compile, though, and its convolutions are slow on a CPU.
        """
        config, dataset = self._config, self._config.dataset
        rate = config.train_ratio / (dataset.batch * dataset.length) or config.train_steps / config.train_every
        suits = config.agent == "dreamer" and self._context.dtype == tf.float32
        allowed = config.xla == "auto" and config.jit and self._context.arithmetic.cpu_forms
        flat = config.encoder.type == config.decoder.type == "flat"
        convolves = any(shape.cnn for shape in shapes.values()) and not flat
        long = rate * config.steps >= MIN_UPDATES_FOR_XLA and not 0 < config.max_minutes < MIN_MINUTES_FOR_XLA
        return allowed and suits and long and not convolves
