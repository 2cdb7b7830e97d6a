"""Prioritised replay (Schaul et al. 2016, arXiv 1511.05952), where the agent may give new rows a first priority."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dreamer.envs.spaces import FLAGS
from dreamer.replay.sampler import Plan
from dreamer.replay.store import Store, Stream
from dreamer.replay.transitions import TransitionSampler

Arrays = Mapping[str, np.ndarray]
FLOOR = 1e-6
MIN_NEW_ROWS = 16  # Taking in fewer at a time would cost more than the update.


class SumTree:
    """Node i has the children 2i and 2i + 1, and the leaves are the second half."""

    def __init__(self, size: int) -> None:
        self._depth = max(size - 1, 1).bit_length()
        self._sums = np.zeros(2 << self._depth)
        self._inverses = np.zeros(2 << self._depth)  # The largest 1 / value below each node.

    @property
    def total(self) -> float:
        return self._sums[1]

    @property
    def smallest(self) -> float:
        """The smallest value above 0."""
        return 1 / self._inverses[1]

    def __getitem__(self, slots: np.ndarray) -> np.ndarray:
        return self._sums[slots + (1 << self._depth)]

    def __setitem__(self, slots: np.ndarray, values: np.ndarray) -> None:
        nodes = slots + (1 << self._depth)
        self._sums[nodes], self._inverses[nodes] = values, 1 / np.where(values > 0, values, np.inf)
        for _ in range(self._depth):
            left, right, nodes = nodes & ~1, nodes | 1, nodes >> 1
            self._sums[nodes] = self._sums[left] + self._sums[right]
            self._inverses[nodes] = np.maximum(self._inverses[left], self._inverses[right])

    def find(self, uniform: np.ndarray) -> np.ndarray:
        """Slots, each with a chance in proportion to its value."""
        nodes, mass = np.ones(len(uniform), np.int64), uniform * self.total
        for _ in range(self._depth):
            left = self._sums[2 * nodes]
            right = (mass >= left) & (self._sums[2 * nodes + 1] > 0)  # Rounding must not lead to an empty leaf.
            nodes, mass = 2 * nodes + right, mass - left * right
        return nodes - (1 << self._depth)


class Prioritized(TransitionSampler):
    """Draws a window's first transition with P ~ (|error| + FLOOR)^alpha, and weighs it by (P / min P)^-beta.

    `first_errors` maps consecutive new rows, without their observations, to the error of the transition into each.
    Where it gives NaN, or is None, they get the largest priority so far.
    The store's `capacity` newest transitions have a slot each, in a ring.
    """

    def __init__(
        self,
        store: Store,
        batch: int,
        length: int,
        history: int,
        seed: int,
        *,
        alpha: float,
        beta: float,
        first_errors: Callable[[Arrays], np.ndarray] | None = None,
    ) -> None:
        super().__init__(store, batch, length, history, seed)
        self._alpha, self._beta, self._first_errors = alpha, beta, first_errors
        self._tree, self._largest, self._count = SumTree(store.capacity), 1.0, 0
        self._names: list[str] = []
        self._where = np.zeros((store.capacity, 2), np.int64)  # An index into `_names`, and the transition's row.
        self._admitted: dict[str, tuple[int, int]] = {}  # For each stream: that index, and its next new row.

    def draw(self) -> Plan:
        # A new row gets its slot once its whole window has arrived, unless there is nothing else to learn from.
        wait, least = (self._length - self._history - 1, MIN_NEW_ROWS) if self._tree.total else (0, 1)
        for stream in self._store.streams.values():
            self._admit(stream, stream.stop - wait, least)
        while True:
            slots = self._tree.find(self._random.random(self._batch))
            starts = [(self._store.streams.get(self._names[name]), row) for name, row in self._where[slots].tolist()]
            kept = [(stream, row) for stream, row in starts if stream and row >= stream.start]
            if len(kept) == self._batch:
                break
            evicted = slots[[not stream or row < stream.start for stream, row in starts]]
            self._tree[evicted] = np.zeros(len(evicted))
            if not self._tree.total:  # Every row with a slot is gone, so those that remain get new slots.
                self._admitted = {name: (index, 0) for name, (index, _) in self._admitted.items()}
                return self.draw()
        weight = (self._tree[slots] / self._tree.smallest) ** -self._beta
        ids = self._count - 1 - (self._count - 1 - slots) % self._store.capacity  # Slots are reused, ids are not.
        return Plan([self._window(*start) for start in kept], ids, weight.astype(np.float32))

    def write_back(self, plan: Plan, writes: Mapping[str, Any]) -> None:
        """The `errors` [T, B] of each window's first transition become its priority."""
        assert plan.ids is not None
        errors = np.asarray(writes["errors"])[0]
        usable = (plan.ids >= self._count - self._store.capacity) & np.isfinite(errors)
        self._tree[plan.ids[usable] % self._store.capacity] = self._priorities(errors[usable])

    def _admit(self, stream: Stream, stop: int, least: int) -> None:
        """Give slots to the transitions into the stream's new rows, up to `stop`."""
        if stream.name not in self._admitted:
            self._admitted[stream.name] = len(self._names), 0
            self._names.append(stream.name)
        name, start = self._admitted[stream.name]
        start = max(start, stream.start + 1)
        if stop - start < least:
            return
        self._admitted[stream.name] = name, stop
        names = self._store.row_type.names or ()
        scored = [key for key in names if key in ("action", "reward", *FLAGS) or key.startswith("extras/")]
        keys = scored if self._first_errors else ["is_first"]
        blocks = (piece.rows() for piece in stream.pieces(start, stream.stop))
        columns = zip(*([block[key].copy() for key in keys] for block in blocks), strict=True)
        rows = {key: np.concatenate(column) for key, column in zip(keys, columns, strict=True)}
        new = np.flatnonzero(~rows["is_first"][: stop - start])[-self._store.capacity :]
        errors = self._first_errors(rows)[new] if self._first_errors else np.full(len(new), np.nan)
        slots = (self._count + np.arange(len(new))) % self._store.capacity
        self._where[slots, 0], self._where[slots, 1] = name, start + new - 1
        self._tree[slots] = self._priorities(errors)
        self._count += len(new)

    def _priorities(self, errors: np.ndarray) -> np.ndarray:
        priorities = (np.abs(errors.astype(np.float64)) + FLOOR) ** self._alpha
        self._largest = np.nanmax(priorities, initial=self._largest)
        return np.where(np.isnan(errors), self._largest, priorities)
