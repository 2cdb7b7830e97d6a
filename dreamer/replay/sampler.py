"""Windows of consecutive rows. Drawing them is apart from decoding them, which may run ahead on a thread."""

import bisect
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dreamer.replay.store import Piece, Store, Stream, as_bytes

Run = list[Piece]  # Consecutive rows of one stream.


class Plan(NamedTuple):
    windows: list[list[Run]]  # For each window of a batch, the runs that are spliced together.
    ids: np.ndarray | None = None  # With priorities: each window's id [B],
    weight: np.ndarray | None = None  # and its importance weight.


class Sampler:
    """Picks an episode and then a start within it, as DreamerV2 does, or else a row.

    A window runs on through later episodes of its stream. If the stream ends first, another run is spliced on.
    """

    on_policy = False  # Whether each batch must come from the current weights, and so cannot be drawn early.

    def __init__(self, store: Store, batch: int, length: int, pick: str, prioritize_ends: bool, seed: int) -> None:
        self._store, self._batch, self._length = store, batch, length
        self._by_episode, self._prioritize_ends = pick == "episodes", prioritize_ends
        self._random = np.random.default_rng(seed)

    def due(self, scheduled: int) -> int:
        """How many batches to train on now, given that `train_every` asks for `scheduled`."""
        return scheduled

    def draw(self) -> Plan:
        starts, windows = self._starts(), []
        for _ in range(self._batch):
            runs, missing = [], self._length
            while missing:
                stream, start = next(starts)
                stop = min(start + missing, stream.stop)
                runs.append(stream.pieces(start, stop))
                missing -= stop - start
            windows.append(runs)
        return Plan(windows)

    def feedback(self, plan: Plan, errors: Any) -> None:
        """Take in the errors [T, B] that the learner made on a batch."""

    def decode(self, plan: Plan) -> dict[str, np.ndarray]:
        """The batch [B, T, ...]. Every run starts with `is_first`, and `is_last` precedes every splice."""
        row_type = self._store.row_type
        batch = np.empty((self._batch, self._length), row_type)
        raw = as_bytes(batch)
        for window, runs in enumerate(plan.windows):
            filled = 0
            for run in runs:
                begin = filled
                for piece in run:
                    rows = piece.rows()
                    raw[window, filled : filled + len(rows)] = as_bytes(rows)
                    filled += len(rows)
                batch["is_first"][window, begin] = True
                if begin:
                    batch["is_last"][window, begin - 1] = True
        arrays = {key: np.ascontiguousarray(batch[key]) for key in row_type.names or ()}
        return arrays if plan.weight is None else arrays | {"replay/weight": plan.weight}

    def _starts(self) -> Iterator[tuple[Stream, int]]:
        """Rows at which a run may start, drawn without end."""
        streams = list(self._store.streams.values())
        sizes = (len(s.episode_starts) if self._by_episode else s.stop - s.start for s in streams)
        bounds = list(itertools.accumulate(sizes, initial=0))
        while True:
            number = int(self._random.integers(bounds[-1]))
            which = bisect.bisect_right(bounds, number) - 1
            stream, index = streams[which], number - bounds[which]
            yield stream, self._start_in_episode(stream, index) if self._by_episode else stream.start + index

    def _start_in_episode(self, stream: Stream, episode: int) -> int:
        first, stop = [*stream.episode_starts[episode : episode + 2], stream.stop][:2]
        latest = max(0, stop - first - self._length)
        overshoot = self._length if self._prioritize_ends else 0
        return first + min(latest, int(self._random.integers(latest + 1 + overshoot)))
