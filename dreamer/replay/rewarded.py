"""Drawing rare rewards more often, like UNREAL (Jaderberg et al. 2017, arXiv 1611.05397), without overrating them.

R rows have a reward. A window of L rows that has k rewards after its first row, and that `replay.pick` would draw with
the chance p, is drawn with the chance

P = (1 - share) * p + share * k / (R * (L - 1))

and gets the weight p / P. Weighted means are then those of `replay.pick` alone, with less noise from rare rewards.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from dreamer.replay.sampler import RECENT_DRAWS, Rows, Sampler
from dreamer.replay.store import Stream


class Rewarded(Sampler):
    """Places a `share` of the windows over a row with a reward."""

    weighted = True

    def __init__(self, *arguments: Any, share: float, fresh_first: bool = False) -> None:
        super().__init__(*arguments, fresh_first=fresh_first)
        self._share = share
        self._rewarded: dict[str, list[int]] = defaultdict(list)  # Each stream's rows with a reward, in order.
        self._scanned: dict[str, int] = {}

    def _first_starts(self) -> Iterator[tuple[Stream, int, float]]:
        every, recent = self._rows()
        usual, rewarded = self._starts_among(every, recent), Rows({stream: self._scan(stream) for stream in every.of})
        rewards = rewarded.count
        # A few rewards must not fill every batch, or the model would see little else.
        share = min(self._share, rewards / (10 * self._batch))
        while True:
            if self._random.random() >= share:
                stream, start = next(usual)
            else:
                stream, row = rewarded.draw(self._random)
                # The reward comes after the window's first row, which has no history to predict it from.
                start = row - int(self._random.integers(1, self._length))
            if start >= stream.start:
                found = rewarded.of[stream]
                inside = bisect.bisect_left(found, start + self._length) - bisect.bisect_right(found, start)
                chance = 1 / every.count
                if recent and recent.count:
                    chance += RECENT_DRAWS * ((start in recent.of[stream]) / recent.count - chance)
                yield stream, start, 1 / (1 - share + share * inside / chance / max(1, rewards * (self._length - 1)))

    def _scan(self, stream: Stream) -> list[int]:
        """Forget evicted rows, find the rewards among the new ones, and return the rows of all."""
        found, start = self._rewarded[stream.name], max(stream.start, self._scanned.get(stream.name, 0))
        del found[: bisect.bisect_right(found, stream.start)]
        for piece in stream.pieces(start, stream.stop) if start < stream.stop else ():
            rows = start + np.flatnonzero(np.abs(piece.rows()["reward"]) > 0)
            found += rows[rows > stream.start].tolist()
            start += piece.stop - piece.start
        self._scanned[stream.name] = stream.stop
        return found
