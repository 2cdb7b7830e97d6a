"""Which observation keys an encoder or a decoder handles, and how deep its convolutions go."""

import math
import re

from dreamer.common.errors import UserError
from dreamer.common.shapes import Shape, Shapes
from dreamer.nets.settings import CoderSettings

Keys = dict[str, Shape]


def select(shapes: Shapes, settings: CoderSettings, part: str) -> tuple[Keys, Keys]:
    """The keys for CNNs, and those for the MLP. `cnn_keys` chooses among images and `mlp_keys` among the others."""
    usable = {key: shape for key, shape in shapes.items() if not key.startswith("log_")}
    images = {key: shape for key, shape in usable.items() if shape.cnn and re.match(settings.cnn_keys, key)}
    vectors = {key: shape for key, shape in usable.items() if not shape.cnn and re.match(settings.mlp_keys, key)}
    if not images and not vectors:
        raise UserError(f"{part}.cnn_keys and {part}.mlp_keys match none of the observation keys {list(usable)}.")
    return images, vectors


def by_size(images: Keys) -> dict[tuple[int, ...], Keys]:
    """Images of one height and width are stacked along their channels, and share a CNN."""
    groups: dict[tuple[int, ...], Keys] = {}
    for key, shape in images.items():
        groups.setdefault(shape[:2], {})[key] = shape
    return groups


def channels(keys: Keys) -> int:
    return sum(shape.channels for shape in keys.values())


def strided_stages(size: tuple[int, ...]) -> int:
    """How many strided convolutions an image gets: 4 for 64 x 64."""
    side = min(size)
    most = int(math.log2((side + 2) / 3))  # Each turns a side n into n // 2 - 1, which must stay above 0.
    return min(most, round(math.log2(side)) - 2)


def pooled_depths(size: tuple[int, ...], depth: int) -> list[int]:
    """The channels after each pooled convolution. Small images get fewer, so that 3 pixels a side remain."""
    return [depth * factor for factor in (2, 3, 4, 4)[: max(1, int(math.log2(min(size) / 3)))]]
