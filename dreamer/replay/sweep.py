"""One pass over all stored rows, which gives each its latent state."""

import math
from collections.abc import Iterator

from dreamer.replay.sampler import Plan, Sampler
from dreamer.replay.store import Store, Stream


class Sweep(Sampler):
    """Each window follows the one that had its place in the batch before, and so starts in its last state."""

    def __init__(self, store: Store, batch: int, length: int) -> None:
        super().__init__(store, batch, length, "rows", prioritize_ends=False, seed=0)
        self._next: list[tuple[Stream, int]] = []

    def plans(self) -> Iterator[Plan]:
        """Write each plan's states back before taking the next."""
        starts = [
            (stream, max(stream.start, min(start, stream.stop - self._length)))
            for stream in self._store.streams.values()
            for start in range(stream.start, stream.stop, self._length)
        ]
        rounds = math.ceil(len(starts) / self._batch)
        for first in range(rounds):
            self._next = [starts[min(first + place * rounds, len(starts) - 1)] for place in range(self._batch)]
            yield self.draw()

    def _first_starts(self) -> Iterator[tuple[Stream, int, float]]:
        return ((stream, start, 1.0) for stream, start in self._next)
