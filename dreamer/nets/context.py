"""What all modules of one agent share. There is no global state, so agents do not disturb each other."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.backend.arithmetic import Arithmetic
from dreamer.common.errors import UserError
from dreamer.common.machine import memory_limit
from dreamer.nets.schedules import Schedules

BYTES_PER_WEIGHT = 16  # The weight itself, its gradient, and the optimiser's two moments.


class Context:
    def __init__(
        self,
        seed: int = 0,
        precision: str = "float32",
        cpu_forms: bool = True,
        fast: bool = True,
        init: str = "glorot",
        decay_to: float = 1.0,
    ) -> None:
        self.arithmetic = Arithmetic(precision, fast, cpu_forms)
        self.random = np.random.default_rng(seed)  # For initial weights.
        self.noise = self.generator()  # For sampling during updates.
        self.schedules = Schedules(decay_to)
        self.frozen: set[Any] = set()  # The ref() of each variable that must not change.
        self._init, self._weights, self._memory = init, 0, memory_limit()

    @property
    def dtype(self) -> tf.DType:
        """The precision of activations. Weights are float32."""
        return self.arithmetic.dtype

    @contextlib.contextmanager
    def drawing_from(self, noise: tf.random.Generator) -> Iterator[None]:
        """Make `noise` the context's own for a while, so that acting never advances the stream of the updates."""
        usual, self.noise = self.noise, noise
        try:
            yield
        finally:
            self.noise = usual

    def generator(self) -> tf.random.Generator:
        return tf.random.Generator.from_state(self.random.integers(2**63, size=3), "philox")

    def kernel(self, shape: tuple[int, ...], scale: float = 1.0, fan_in: int | None = None) -> tf.Variable:
        """New weights [..., inputs, outputs], drawn as the setting `init` says."""
        self._reserve(shape)
        if self._init == "glorot":
            return self.glorot(shape, scale)
        values = self.random.standard_normal(shape, np.float32)
        while (outside := np.abs(values) > 2).any():
            values[outside] = self.random.standard_normal(outside.sum(), np.float32)
        # Truncating at two standard deviations has shrunk the spread by this factor.
        return tf.Variable(values * np.float32(scale * 1.1368 / math.sqrt(fan_in or math.prod(shape[:-1]))))

    def glorot(self, shape: tuple[int, ...], scale: float = 1.0) -> tf.Variable:
        limit = scale * np.sqrt(6 / (np.prod(shape[:-2]) * (shape[-2] + shape[-1])))
        return tf.Variable(self.random.uniform(-limit, limit, shape).astype(np.float32))

    def _reserve(self, shape: tuple[int, ...]) -> None:
        """Refuse a model that cannot be trained in this machine's memory, before it is allocated."""
        self._weights += math.prod(shape)
        if BYTES_PER_WEIGHT * self._weights > self._memory:
            raise UserError(
                f"The networks have over {self._weights:,} weights, with a layer of {' x '.join(map(str, shape))}. "
                f"Training them needs more than the {self._memory / 1e9:.0f} GB here. Lower rssm.deter or other widths."
            )
