"""Drawing rare rewards more often, like UNREAL (Jaderberg et al. 2017, arXiv 1611.05397)."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from dreamer.replay.sampler import Sampler
from dreamer.replay.store import Stream


class Rewarded(Sampler):
    """Places a `share` of the windows over a row with a reward. The model then overrates how often rewards come."""

    def __init__(self, *arguments: Any, share: float, fresh_first: bool = False) -> None:
        super().__init__(*arguments, fresh_first=fresh_first)
        self._share = share
        self._rows: list[tuple[Stream, int]] = []  # Those with a reward, roughly oldest first.
        self._scanned: dict[str, int] = {}

    def _starts(self) -> Iterator[tuple[Stream, int]]:
        self._scan()
        usual = super()._starts()
        # A few rewards must not fill every batch, or the model would see little else.
        share = min(self._share, len(self._rows) / (10 * self._batch))
        while True:
            if self._random.random() >= share:
                yield next(usual)
                continue
            stream, row = self._rows[self._random.integers(len(self._rows))]
            if row >= stream.start:
                # The reward comes after the window's first row, which has no history to predict it from.
                yield stream, max(stream.start, row - int(self._random.integers(1, self._length)))

    def _scan(self) -> None:
        """Forget evicted rows, and find the rewards among the new ones."""
        del self._rows[: sum(1 for _ in itertools.takewhile(lambda found: found[1] < found[0].start, self._rows))]
        for name, stream in self._store.streams.items():
            start = max(stream.start, self._scanned.get(name, 0))
            for piece in stream.pieces(start, stream.stop) if start < stream.stop else ():
                self._rows += [(stream, start + int(row)) for row in np.flatnonzero(piece.rows()["reward"])]
                start += piece.stop - piece.start
            self._scanned[name] = stream.stop
