"""Observations as logs have them: numbers that may be missing, and categories that have labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dreamer.common.errors import UserError, some
from dreamer.common.shapes import Shape
from dreamer.envs.fields import MAX_MAGNITUDE, Field, stored_type
from dreamer.envs.nesting import Path

MISSING = -1  # The code of a category that was not read.


def codes(values: Any, name: str, labels: Sequence[str]) -> np.ndarray:
    """The index of each label among `labels`. Numbers are indices already."""
    values = np.asarray(values)
    if values.dtype.kind in "iu":
        return values
    known: dict[Any, int] = {"": MISSING, None: MISSING, MISSING: MISSING}
    known |= {each: code for code, label in enumerate(labels) for each in (label, code)}
    try:
        found = [known[value] if value == value else MISSING for value in values.ravel().tolist()]
    except KeyError as unknown:
        raise UserError(f"{name} is {unknown}, which the agent has not seen. It knows {some(labels)}.") from None
    return np.array(found, np.int64).reshape(values.shape)


def real_vectors(field: Field, values: np.ndarray) -> np.ndarray:
    """Values [..., *space.shape] as stored vectors [..., D]. NaN stays, as a missing reading."""
    if (large := np.abs(values) > MAX_MAGNITUDE).any():
        raise UserError(f"Observation {field.key} holds {values[large][0]:.3g}; the limit is {MAX_MAGNITUDE:g}.")
    leading = values.shape[: values.ndim - len(field.space.shape)]
    return values.astype(stored_type(field.shape)).reshape(*leading, *field.shape)


class FieldWithGaps(Field):
    def encode(self, observation: Any) -> np.ndarray:
        return real_vectors(self, self.raw(observation))


class CategoryField(Field):
    """It is given as a label or as its index. A missing one sets no entry, and so adds nothing to any loss."""

    def __init__(self, key: str, path: Path, space: Any, shape: Shape, labels: Sequence[str]) -> None:
        if tuple(shape) != (len(labels),):
            raise UserError(f"Observation {key} has the {len(labels)} categories {some(labels)}, so it is discrete.")
        super().__init__(key, path, space, shape)
        self.labels = labels

    def encode(self, observation: Any) -> np.ndarray:
        """It takes any leading axes."""
        found = codes(self.value(observation), self.key, self.labels)
        if np.any((found < MISSING) | (found >= len(self.labels))):
            raise UserError(f"Observation {self.key} is outside its space {self.space}.")
        return (found[..., None] == np.arange(len(self.labels))).astype(np.float32)
