"""Latent states beside the rows of the store. Unlike rows, they can be rewritten, and they never go to disk."""

from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

ACTING_STATE = "extras/state"  # In a row from a policy: the state in which it chose the row's action.


def acting_states(rows: Sequence[Mapping[str, Any]]) -> np.ndarray | None:
    """The state before each row [R, S], NaN where a row came without one. None if all did."""
    known = next((row[ACTING_STATE] for row in rows if ACTING_STATE in row), None)
    if known is None:
        return None
    unknown = np.full_like(known, np.nan)
    return np.array([row.get(ACTING_STATE, unknown) for row in rows], np.float16)


class States:
    """For each chunk of rows, the float16 state *after* each of them. NaN marks a state that is not known.

    A chunk's room is reserved when it is opened, and allocated at the first write. Once dropped, it takes no more.
    """

    def __init__(self, size: int, chunk_rows: int) -> None:
        self.size, self._shape = size, (chunk_rows, size)
        self._blocks: OrderedDict[Hashable, np.ndarray | None] = OrderedDict()  # Oldest first.

    @property
    def bytes(self) -> int:
        return len(self._blocks) * self._shape[0] * self.size * np.dtype(np.float16).itemsize

    def open(self, chunk: Hashable) -> None:
        self._blocks[chunk] = None

    def drop(self, chunk: Hashable) -> None:
        self._blocks.pop(chunk, None)

    def drop_oldest(self) -> None:
        self._blocks.popitem(last=False)

    def write(self, chunk: Hashable, start: int, states: np.ndarray) -> None:
        """Set the states [R, S] of a chunk's rows from `start` on. Those that are not finite are left out."""
        if chunk not in self._blocks:
            return
        block = self._blocks[chunk]
        if block is None:
            block = self._blocks[chunk] = np.full(self._shape, np.nan, np.float16)
        finite = np.flatnonzero(np.isfinite(states).all(-1))
        block[start + finite] = states[finite]

    def read(self, chunk: Hashable, row: int) -> np.ndarray:
        block = self._blocks.get(chunk)
        return np.full(self.size, np.nan, np.float16) if block is None else block[row]
