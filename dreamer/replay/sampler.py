"""Windows of consecutive rows. Drawing them is apart from decoding them, which may run ahead on a thread."""

import bisect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dreamer.replay.fresh import FreshWindows
from dreamer.replay.store import Piece, Store, Stream, as_bytes

Segment = list[Piece]  # Consecutive rows of one stream.

RECENT_ROWS, RECENT_DRAWS = 0.2, 0.5  # With `pick recent`, half of the draws come from the newest fifth of the rows.


class Plan(NamedTuple):
    """A batch that has been drawn and not yet decoded. Nothing that the store does later changes it."""

    windows: list[list[Segment]]  # For each window, the segments that are spliced together.
    ids: np.ndarray | None = None  # With priorities, each window's id [B].
    weight: np.ndarray | None = None  # With any preference, each window's importance weight [B].
    states: np.ndarray | None = None  # With stored states, the one before each window [B, S], or NaN.


class Rows:
    """Some rows `of` each stream, numbered as one sequence."""

    def __init__(self, of: Mapping[Stream, Sequence[int]]) -> None:
        self.of, self._streams = of, list(of)
        self._bounds = list(itertools.accumulate(map(len, of.values()), initial=0))
        self.count = self._bounds[-1]

    def draw(self, random: np.random.Generator) -> tuple[Stream, int]:
        number = int(random.integers(self.count))
        stream = self._streams[which := bisect.bisect_right(self._bounds, number) - 1]
        return stream, self.of[stream][number - self._bounds[which]]


class Sampler:
    """Picks an episode and then a start within it, as DreamerV2 does, or else a row.

    Uniform draws from a growing replay spend a third of all updates on its first tenth. `recent` evens that out.

    A window runs on through later episodes of its stream. If the stream ends first, another segment is spliced on.
    With `fresh_first`, windows of new rows are served before any is picked.
    """

    on_policy = False  # Whether each batch must come from the current weights, and so cannot be drawn early.
    weighted = False  # Whether it prefers some windows, and so gives each a weight that undoes that.

    def __init__(
        self,
        store: Store,
        batch: int,
        length: int,
        pick: str,
        prioritize_ends: bool,
        seed: int,
        *,
        fresh_first: bool = False,
    ) -> None:
        self._store, self._batch, self._length = store, batch, length
        self._pick, self._prioritize_ends = pick, prioritize_ends
        self._random = np.random.default_rng(seed)
        self._fresh = FreshWindows(store, length) if fresh_first else None

    def due(self, scheduled: int) -> int:
        """How many batches to train on now, given that the schedule asks for `scheduled`."""
        return scheduled

    def draw(self) -> Plan:
        fresh = ((stream, start, 1.0) for stream, start in (self._fresh.starts() if self._fresh else ()))
        splices, windows, states, weights = self._starts(), [], [], []
        for stream, start, weight in itertools.islice(itertools.chain(fresh, self._first_starts()), self._batch):
            if self._store.states:
                states.append(self._store.state_before(stream, start))
            segments, missing = list[Segment](), self._length
            while missing:
                stream, start = next(splices) if segments else (stream, start)
                stop = min(start + missing, stream.stop)
                segments.append(stream.pieces(start, stop))
                missing -= stop - start
            windows.append(segments)
            weights.append(weight)
        importance = np.array(weights, np.float32) if self.weighted else None
        return Plan(windows, weight=importance, states=np.array(states) if states else None)

    def write_back(self, plan: Plan, writes: Mapping[str, Any]) -> None:
        """Take in what an update found out about a batch: here, the latent `states` [B, T, S] after each row."""
        if self._store.states:
            for segments, states in zip(plan.windows, np.asarray(writes["states"]), strict=True):
                self._store.write_states(itertools.chain(*segments), states)

    def decode(self, plan: Plan) -> dict[str, np.ndarray]:
        """The batch [B, T, ...]. `is_last` precedes every splice.

        A segment starts with `is_first`, unless it begins a window whose `replay/state` is known.
        """
        row_type = self._store.row_type
        batch = np.empty((self._batch, self._length), row_type)
        raw = as_bytes(batch)
        known = np.zeros(self._batch, bool) if plan.states is None else ~np.isnan(plan.states[:, 0])
        for window, segments in enumerate(plan.windows):
            filled = 0
            for segment in segments:
                begin = filled
                for piece in segment:
                    rows = piece.rows()
                    raw[window, filled : filled + len(rows)] = as_bytes(rows)
                    filled += len(rows)
                if begin:
                    batch["is_first"][window, begin] = batch["is_last"][window, begin - 1] = True
        batch["is_first"][:, 0] |= ~known
        arrays = {key: np.ascontiguousarray(batch[key]) for key in row_type.names or ()}
        if plan.weight is not None:
            arrays["replay/weight"] = plan.weight
        if plan.states is not None:
            arrays["replay/state"] = np.where(batch["is_first"][:, :1], np.float16(0), plan.states)
        return arrays

    def _first_starts(self) -> Iterator[tuple[Stream, int, float]]:
        """Rows at which a window may start, each with its weight."""
        return ((stream, start, 1.0) for stream, start in self._starts())

    def _starts(self) -> Iterator[tuple[Stream, int]]:
        """Rows at which a segment may start, drawn without end."""
        yield from self._starts_by_episode() if self._pick == "episodes" else self._starts_among(*self._rows())

    def _rows(self) -> tuple[Rows, Rows | None]:
        """All rows, and the recent ones if those are preferred."""
        every = Rows({stream: range(stream.start, stream.stop) for stream in self._store.streams.values()})
        if self._pick != "recent":
            return every, None
        return every, Rows({stream: range(row, stream.stop) for stream, row in self._store.newest(RECENT_ROWS).items()})

    def _starts_among(self, every: Rows, recent: Rows | None) -> Iterator[tuple[Stream, int]]:
        while True:
            rows = recent if recent and recent.count and self._random.random() < RECENT_DRAWS else every
            yield rows.draw(self._random)

    def _starts_by_episode(self) -> Iterator[tuple[Stream, int]]:
        firsts = Rows({stream: stream.episode_starts for stream in self._store.streams.values()})
        while True:
            stream, first = firsts.draw(self._random)
            yield stream, self._start_in_episode(stream, first)

    def _start_in_episode(self, stream: Stream, first: int) -> int:
        following = bisect.bisect_right(stream.episode_starts, first)
        stop = stream.episode_starts[following] if following < len(stream.episode_starts) else stream.stop
        latest = max(0, stop - first - self._length)
        overshoot = self._length if self._prioritize_ends else 0
        return first + min(latest, int(self._random.integers(latest + 1 + overshoot)))
