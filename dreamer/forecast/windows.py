"""Picking windows of rows from a dataset, in one pass and bounded memory. Rows are numbered through all episodes."""

from collections.abc import Sequence

import numpy as np

from dreamer.data.dataset import Dataset
from dreamer.envs.spaces import Spaces


def episode_starts(dataset: Dataset) -> np.ndarray:
    return np.cumsum(dataset.lengths + 1) - dataset.lengths - 1


def window_starts(dataset: Dataset, length: int, at_least: int = 0) -> np.ndarray:
    """Each row from which `length` rows lie in one episode. With `at_least` 1, a shorter episode's first row too."""
    counts = np.maximum(at_least, dataset.lengths + 2 - length)
    return np.arange(counts.sum()) + np.repeat(episode_starts(dataset) - np.cumsum(counts) + counts, counts)


def some_of(starts: np.ndarray, count: float) -> np.ndarray:
    """In their order. They are drawn at random, since even steps could all fall on one hour of the day."""
    return np.sort(np.random.default_rng(0).choice(starts, min(len(starts), max(1, int(count))), replace=False))


def rows_at(dataset: Dataset, spaces: Spaces, numbers: np.ndarray, keys: Sequence[str] = ()) -> np.ndarray:
    """Records in the shape of `numbers`, with all keys or the given ones."""
    row_type, order = spaces.row_type(), np.argsort(numbers, axis=None)
    keys = list(keys or row_type.names or ())
    found, wanted, start = np.zeros(numbers.size, [(key, row_type[key]) for key in keys]), numbers.ravel()[order], 0
    for block in dataset.blocks(spaces):
        within = slice(*np.searchsorted(wanted, [start, start + len(block)]))
        found[order[within]] = block[keys][wanted[within] - start]
        start += len(block)
    return found.reshape(numbers.shape)


def windows_at(dataset: Dataset, spaces: Spaces, starts: np.ndarray, length: int) -> np.ndarray:
    """Records [N, length], each of which begins as an episode does."""
    windows = rows_at(dataset, spaces, starts[:, None] + np.arange(length))
    windows["is_first"][:, 0] = True
    return windows


def as_arrays(records: np.ndarray) -> dict[str, np.ndarray]:
    return {key: np.ascontiguousarray(records[key]) for key in records.dtype.names or ()}
