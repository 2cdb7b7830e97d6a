"""From any Gymnasium observation to named arrays, each of a kind that the networks know."""

import math
import textwrap
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from dreamer.common.errors import UserError, suggest
from dreamer.common.shapes import MASK, Shape
from dreamer.envs import kinds
from dreamer.envs.fields import Field
from dreamer.envs.logged_fields import CategoryField, FieldWithGaps
from dreamer.envs.masks import MaskReader
from dreamer.envs.nesting import NUMERIC, Path, joined, leaves
from dreamer.envs.reading import Reading
from dreamer.envs.text import TextField, is_text

MAX_MLP_TOTAL = 4 * kinds.MAX_MLP_INPUTS  # Inputs, over all keys.

# The row's own keys, the model's loss names, and numpy.savez's arguments.
RESERVED = {"action", "reward", "is_first", "is_last", "is_terminal", "info", "discount", "kl", "file", "allow_pickle"}


def named_leaves(space: spaces.Space, reading: Reading, mask: MaskReader | None = None) -> dict[str, tuple[Path, Any]]:
    """The path and space of each entry that can be read, apart from the mask, by the key that it is stored under."""
    named: dict[str, tuple[Path, Any]] = {}
    for path, leaf in leaves(space):
        if not _is_readable(leaf, reading) or (mask and not mask.in_info and path[: len(mask.path)] == mask.path):
            continue
        key = joined(path) or _lone_key(leaf, reading.infer_kinds)
        if any(str(part).startswith("log_") for part in path) and not key.startswith("log_"):
            key = f"log_{key}"
        while key in RESERVED or key in named or (mask and key == MASK):
            key = f"{key}_obs"
        named[key] = path, leaf
    return named


def _is_readable(space: Any, reading: Reading) -> bool:
    return all(space.shape or ()) if isinstance(space, NUMERIC) else reading.read_text and is_text(space)


def _lone_key(space: Any, infer_kinds: bool) -> str:
    if is_text(space):
        return "text"
    kind = kinds.infer_kind(space).kind if infer_kinds else kinds.plain_kind(space)
    is_grid = kind not in ("vector", "discrete") and kinds.fits_cnn(Shape(kinds.as_grid(np.empty(space.shape)).shape))
    return "image" if is_grid else "state"


class ObservationCodec:
    """`fields` are stored. `unread` has the shapes of those that no network reads, which can still be logged."""

    def __init__(
        self,
        space: spaces.Space,
        max_size: tuple[int, ...],
        reading: Reading | None = None,
        mask: MaskReader | None = None,
    ) -> None:
        self._reading, self._max_size, self.mask = reading or Reading(), max_size, mask
        self.ignored = [joined(path) for path, leaf in leaves(space) if not _is_readable(leaf, self._reading)]
        self.warnings: list[str] = []
        self.fields: dict[str, Field] = {}
        self._unread: dict[str, Field] = {}
        named = named_leaves(space, self._reading, mask)
        self._check_settings(named)
        for key in dict.fromkeys([*(key for key in self._reading.keys if key in named), *named]):
            path, leaf = named[key]
            (self._add_text if is_text(leaf) else self._add)(key, path, leaf)
        self._share_pixel_size()
        self._check_totals()
        self.all_fields = self.fields | self._unread
        self.unread = {key: field.shape for key, field in self._unread.items()}
        self.shapes = {key: field.shape for key, field in self.fields.items()}
        if mask:
            self.shapes[MASK] = Shape((mask.size,), "mask", mask.choices)

    def encode(
        self, observation: Any, info: Mapping[str, Any] | None = None, last: bool = False
    ) -> dict[str, np.ndarray]:
        """The arrays of `shapes`. `info` and `last`, which marks an episode's end, matter only for a mask."""
        row = {key: field.encode(observation) for key, field in self.fields.items()}
        if self.mask:
            row[MASK] = self.mask.read(observation, info, last)
        return row

    def encode_keys(self, observation: Any, keys: Collection[str]) -> dict[str, np.ndarray]:
        """Only these keys, which may be unread."""
        return {key: self.all_fields[key].encode(observation) for key in keys}

    def describe(self) -> list[str]:
        """A line for each key, with its kind and the network that reads it."""
        lines = []
        for key, shape in self.shapes.items():
            network = "image encoder" if shape.cnn else "MLP"
            use = f"read by the {network}" if self._reading.selects(key, shape.cnn) else "stored, read by no network"
            lines.append(f"{key}: {_text(shape, self.fields.get(key))}, {use}")
            if names := self._reading.signal_names.get(key):
                lines.append(f"  {textwrap.shorten(', '.join(names), 100)}")
        lines += [f"{key}: ignored, since no network reads it" for key in self.unread]
        return lines + [f"{key}: ignored, not numbers" for key in self.ignored]

    def _check_settings(self, keys: Collection[str]) -> None:
        for setting in ("observation_kinds", "observation_classes"):
            for key in getattr(self._reading, setting):
                if key not in keys and key not in self.ignored:
                    hint = suggest(key, keys) or f" The keys are {', '.join(keys)}."
                    raise UserError(f"{setting}.{key} names no observation.{hint}")

    def _add_text(self, key: str, path: Path, space: Any) -> None:
        chosen = self._reading.observation_kinds.get(key, "auto")
        if chosen not in ("auto", "ignore") or key in self._reading.observation_classes:
            raise UserError(f"Observation {key} is text, so it has no classes, and its kind is auto or ignore.")
        read = chosen == "auto" and self._reading.selects(key, cnn=False)
        (self.fields if read else self._unread)[key] = TextField(key, path, space)

    def _add(self, key: str, path: Path, space: Any) -> None:
        reading = self._reading
        chosen, classes = reading.observation_kinds.get(key, "auto"), reading.observation_classes.get(key, ())
        stacked = chosen.startswith("stacked_")
        others: tuple[str, ...] = ()
        if chosen not in ("auto", "ignore"):
            kind = chosen.removeprefix("stacked_")
        elif classes:
            kind = "ids"
        elif reading.infer_kinds and not key.startswith("log_"):
            kind, others = kinds.infer_kind(space)
        else:
            kind = kinds.plain_kind(space)
        try:
            shape = kinds.stored_shape(space, kind, stacked, classes)
        except ValueError as error:
            if chosen != "auto" or classes:
                raise UserError(f"Observation {key}, {space}, cannot be read as {kind}: {error}.") from None
            shape = kinds.stored_shape(space, "vector")  # Its size is refused below, if a network reads it.
        if kinds.fits_cnn(shape) and reading.selects(key, cnn=True) and not reading.selects(key, cnn=False):
            shape.cnn = True  # The user has taken a small grid away from the MLP and left it to the CNN.
        too_large = kinds.over_limit(shape if max(shape[:2]) > kinds.MAX_SOURCE_SIDE else self._shrunk(shape, space))
        field = self._field(key, path, space, self._shrunk(shape, space), stacked)

        read = reading.selects(key, shape.cnn)
        kept = key.startswith("log_") or reading.keep_unread or not reading.infer_kinds
        if chosen == "ignore" or not (read or (kept and not too_large)):
            self._unread[key] = field
            return
        if too_large:
            raise UserError(
                f"Observation {key}, read as {_text(shape)}, {too_large}. Make it smaller, "
                f"give it another kind, or leave it out with --observation_kinds.{key} ignore."
            )
        self.fields[key] = field
        if others and read:
            self.warnings.append(
                f"Observation {key}, {space}, is ambiguous. It is read as {_text(field.shape, field)}. "
                f"Say what it holds with --observation_kinds.{key} {' or '.join((kind, *others))}."
            )

    def _field(self, key: str, path: Path, space: Any, shape: Shape, stacked: bool) -> Field:
        """Data may have shown that a key has labels or gaps, and how many digits it needs."""
        reading = self._reading
        if path and (labels := reading.categories.get(path[-1])):
            return CategoryField(key, path, space, shape, labels)
        if shape.kind == "vector" and reading.wide is not None:
            shape.wide = key in reading.wide
        if shape.kind == "vector" and key in reading.gaps:
            shape.gaps = True
        return (FieldWithGaps if shape.gaps else Field)(key, path, space, shape, stacked)

    def _shrunk(self, shape: Shape, space: Any) -> Shape:
        """Pixels and maps are at most `max_size`. A small matrix might be a table, so its entries are not averaged."""
        small_matrix = shape.kind == "map" and len(space.shape) == 2 and math.prod(shape) <= kinds.MAX_MLP_INPUTS
        if shape.kind not in ("pixels", "map") or small_matrix:
            return shape
        return Shape((*map(min, shape[:2], self._max_size), shape[2]), shape.kind)

    def _share_pixel_size(self) -> None:
        """All cameras get one size, so that one CNN reads them together."""
        cameras = [field for field in self.fields.values() if field.shape.kind == "pixels"]
        size = [max((field.shape[axis] for field in cameras), default=0) for axis in (0, 1)]
        for field in cameras:
            field.shape = Shape((*size, field.shape[2]), "pixels")

    def _check_totals(self) -> None:
        if not self.fields and not self._unread and not self.mask:
            raise UserError("The observation holds no numbers. Add some, or learn from frames with --gym_pixels True.")
        if not self.fields and not self.mask:
            keys = ", ".join(f"{key} ({_text(field.shape)})" for key, field in self._unread.items())
            raise UserError(f"encoder.cnn_keys, encoder.mlp_keys and observation_kinds leave none of the keys: {keys}.")
        for cnn, limit in ((False, MAX_MLP_TOTAL), (True, kinds.MAX_CNN_INPUTS)):
            read = [field for key, field in self.fields.items() if self._reading.selects(key, field.shape.cnn)]
            inputs = {field.key: field.shape.inputs for field in read if field.shape.cnn == cnn}
            if sum(inputs.values()) > limit:
                raise UserError(
                    f"The observations {', '.join(inputs)} give a network {sum(inputs.values()):,} inputs; "
                    f"the limit is {limit:,}. Leave one out with --observation_kinds.KEY ignore."
                )


def _text(shape: Shape, field: Field | None = None) -> str:
    """Such as "ids 7x7x3 of 11/6/3 classes" or "pixels 64x64x12 from 4x96x96x3"."""
    if isinstance(field, TextField):
        return f"text of {field.slots} words"
    text = f"{shape.kind} {'x'.join(map(str, shape))}"
    if shape.kind == "ids":
        counts = shape.classes if len(shape.classes) <= 4 else sorted(set(shape.classes), reverse=True)[:4]
        text += f" of {'/'.join(map(str, counts))} classes"
    if field and len(field.space.shape) > 1 and field.space.shape not in (shape, shape[:2]):
        text += f" from {'x'.join(map(str, field.space.shape))}"
    return text
