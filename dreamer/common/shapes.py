"""How environments describe their observations and actions to networks."""

import math
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Self

Kind = Literal["pixels", "map", "ids", "binary", "discrete", "vector", "mask"]
MASK = "action_mask"  # The key of the one observation whose kind is "mask".


class Shape(tuple[int, ...]):
    """The stored shape of one observation key, and what its numbers mean.

    kind       stored as                        the networks see                   it is decoded by
    pixels     uint8 [H, W, C]                  -0.5 to 0.5                        squared error
    map        float32 [H, W, C]                each channel, standardised         squared error
    ids        integers [H, W, C] or [C]        `classes[c]` one-hot entries each  cross-entropy
    binary     0 or 1, [H, W, C] or [D]         the same                           a Bernoulli
    discrete   float32 one-hot groups [D]       the same; `classes` per group      cross-entropy
    vector     float [D]                        after `vector_transform`           squared error
    mask       0 or 1, [sum(choices)]           the same                           a Bernoulli

    A convolutional network reads the key if `cnn` is set. Otherwise it is flattened for an MLP.
    A vector is stored as float64 if it is `wide`. With `gaps` it may hold NaN, which stands for a missing reading.
    """

    kind: Kind
    classes: tuple[int, ...]
    cnn: bool
    wide = False
    gaps = False

    def __new__(
        cls, sizes: Iterable[int], kind: Kind | None = None, classes: Iterable[int] = (), cnn: bool | None = None
    ) -> Self:
        """Without a kind, three sizes are pixels and one is a vector."""
        shape = super().__new__(cls, sizes)
        shape.kind = kind or ("pixels" if len(shape) == 3 else "vector")
        shape.classes = tuple(classes)
        shape.cnn = shape.kind in ("pixels", "map") if cnn is None else cnn
        return shape

    @property
    def channels(self) -> int:
        """The size of the last axis as networks see it."""
        return sum(self.classes) if self.kind == "ids" else self[-1]

    @property
    def inputs(self) -> int:
        """How many numbers networks see."""
        return math.prod(self[:-1]) * self.channels

    @property
    def categories(self) -> int:
        """How many one-hot groups networks see."""
        return math.prod(self[:-1]) * len(self.classes) if self.kind in ("ids", "discrete") else 0

    @property
    def bits(self) -> float:
        """The most information that a value can hold. Pixels and real numbers count as unbounded."""
        if self.kind in ("ids", "discrete"):
            return math.prod(self[:-1]) * math.log2(math.prod(self.classes))
        return math.prod(self) if self.kind in ("binary", "mask") else math.inf


Shapes = Mapping[str, Shape]


class ActionLayout(NamedTuple):
    """The agent's action vector: a one-hot group for each discrete part, then the continuous values in [-1, 1]."""

    choices: tuple[int, ...] = ()  # The size of each one-hot group.
    dims: int = 0

    @property
    def size(self) -> int:
        return sum(self.choices) + self.dims

    @property
    def kind(self) -> str:
        """What a learner has to list in its `action_kinds`."""
        if not self.choices:
            return "continuous"
        return "mixed" if self.dims else "discrete" if len(self.choices) == 1 else "multi_discrete"
