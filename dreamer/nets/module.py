"""Modules whose variables exist from construction and are found by name."""

import dataclasses
import types
from collections import deque
from collections.abc import Iterator
from typing import Any, TypeVar

import tensorflow as tf

from dreamer.common.errors import UserError

Found = TypeVar("Found")


class Module:
    """Owns the variables in its attributes, also inside lists and dicts. Their attribute paths are their names.

    A tuple is the way to refer to variables that another module owns: what is inside one is not trained or saved.
    """

    def variables(self) -> dict[str, tf.Variable]:
        """Everything that a checkpoint holds, under names such as `rssm.core.gru.kernel`.

        A variable that several attributes share has the first of its names.
        """
        named: dict[Any, tuple[str, tf.Variable]] = {}
        for name, variable in self.find(tf.Variable):
            named.setdefault(variable.ref(), (name, variable))
        found = dict(named.values())
        if len(found) < len(named):
            raise UserError("Two variables have the same path. Leave dots out of the keys of your own part's dicts.")
        return found

    def find(self, kind: type[Found]) -> Iterator[tuple[str, Found]]:
        """Everything of this kind that the module owns, with its path."""
        return _walk(self, kind, ())

    def weights(self) -> dict[str, tf.Variable]:
        """The trainable variables."""
        return {name: variable for name, variable in self.variables().items() if variable.trainable}

    def count(self) -> int:
        return sum(weight.shape.num_elements() for weight in self.weights().values())

    def follow(self, source: "Module", rate: float | tf.Tensor = 1.0) -> None:
        """Polyak averaging: move this target network towards `source`. A rate of 1 copies it."""
        for ours, theirs in zip(self.variables().values(), source.variables().values(), strict=True):
            ours.assign(rate * theirs + (1 - rate) * ours)

    def check_ownership(self) -> None:
        """Refuse weights that lie where no module owns them, since they would be neither trained nor saved."""
        owned = {variable.ref() for variable in self.variables().values()}
        for name, variable in _walk(self, tf.Variable, (), everywhere=True):
            if variable.trainable and variable.ref() not in owned:
                raise UserError(
                    f"{name} would be neither trained nor saved, because it lies in a tuple, a set or a plain object. "
                    "Keep layers in attributes, lists and dicts of a dreamer.nets.Module."
                )


def _walk(
    value: Any, kind: type, path: tuple[str, ...], everywhere: bool = False, parents: tuple[int, ...] = ()
) -> Iterator[tuple[str, Any]]:
    value = value.state if isinstance(value, tf.random.Generator) else value
    if isinstance(value, kind):
        yield ".".join(path), value
    elif not isinstance(value, tf.Variable) and id(value) not in parents:  # A part may refer back to its owner.
        for key, child in _children(value, path, everywhere):
            yield from _walk(child, kind, (*path, str(key)), everywhere, (*parents, id(value)))


def _children(value: Any, path: tuple[str, ...], everywhere: bool) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, Module | dict):
        yield from (vars(value) if isinstance(value, Module) else value).items()
    elif isinstance(value, list) or (everywhere and isinstance(value, tuple | set | frozenset | deque)):
        yield from enumerate(value)
    elif getattr(value, "trainable_variables", None) or hasattr(value, "build"):
        raise UserError(
            f"{'.'.join(path)} is a Keras layer or tf.Module, which would not be trained. Use dreamer.nets."
        )
    elif everywhere and dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from ((field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value))
    elif everywhere and len(path) < 12 and not isinstance(value, type | types.ModuleType | tf.Tensor):
        theirs = type(value).__module__.startswith(("tensorflow", "dreamer.", "gymnasium", "numpy"))
        yield from () if theirs else getattr(value, "__dict__", {}).items()
