"""Modules whose variables exist from construction and are found by name."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.errors import UserError


class Context:
    """What all modules of one agent share. There is no global state, so agents do not disturb each other."""

    def __init__(self, seed: int = 0, precision: str = "float32", cpu_forms: bool = True) -> None:
        self.cpu_forms = cpu_forms  # False for a GPU or XLA, which are best left with the plain operations.
        self.dtype = tf.as_dtype(precision)  # For activations; weights stay float32.
        self.random = np.random.default_rng(seed)  # For initial weights.
        self.noise = self.generator()  # For sampling during updates.
        self.lr_factor = tf.Variable(1.0, trainable=False)
        self.frozen: set[Any] = set()  # The ref() of each variable that must not change.

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        """A CPU acts in float32: for a few rows, casting the weights takes longer than using them."""
        usual, self.dtype = self.dtype, tf.float32 if self.cpu_forms else self.dtype
        try:
            yield
        finally:
            self.dtype = usual

    def generator(self) -> tf.random.Generator:
        return tf.random.Generator.from_state(self.random.integers(2**63, size=3), "philox")

    def glorot(self, shape: tuple[int, ...], scale: float = 1.0) -> tf.Variable:
        limit = scale * np.sqrt(6 / (np.prod(shape[:-2]) * (shape[-2] + shape[-1])))
        return tf.Variable(self.random.uniform(-limit, limit, shape).astype(np.float32))


class Module:
    """Owns the variables in its attributes, and in their lists and dicts. Tuples only refer to others'."""

    def variables(self) -> dict[str, tf.Variable]:
        """Everything that a checkpoint holds, under names such as `rssm.gru.kernel`."""
        return {name[1:]: variable for name, variable in _walk(self, "")}

    def weights(self) -> dict[str, tf.Variable]:
        """The trainable variables."""
        return {name: variable for name, variable in self.variables().items() if variable.trainable}

    def count(self) -> int:
        return sum(weight.shape.num_elements() for weight in self.weights().values())

    def follow(self, source: "Module", rate: float | tf.Tensor = 1.0) -> None:
        """Move this target network towards `source`; a rate of 1 copies it."""
        for ours, theirs in zip(self.variables().values(), source.variables().values(), strict=True):
            ours.assign(rate * theirs + (1 - rate) * ours)


def _walk(value: Any, name: str) -> Iterator[tuple[str, tf.Variable]]:
    if isinstance(value, tf.Variable):
        yield name, value
    elif isinstance(value, tf.random.Generator):
        yield name, value.state
    elif isinstance(value, Module | dict | list):
        children = vars(value) if isinstance(value, Module) else value
        for key, child in children.items() if isinstance(children, dict) else enumerate(children):
            yield from _walk(child, f"{name}.{key}")
    elif getattr(value, "trainable_variables", None) or hasattr(value, "build"):
        raise UserError(f"{name[1:]} is a Keras layer or tf.Module, which would not be trained. Use dreamer.nets.")
