"""Windows of consecutive rows. Drawing them is apart from decoding them, which may run ahead on a thread."""

import numpy as np

from dreamer.replay.store import Piece, Store, Stream

Run = list[Piece]  # Consecutive rows of one stream.
Plan = list[list[Run]]  # For each window of a batch, the runs that are spliced together.


class Sampler:
    """Picks an episode and then a start within it, as DreamerV2 does, or else a row.

    A window runs on through later episodes of its stream. If the stream ends first, another run is spliced on.
    """

    def __init__(self, store: Store, batch: int, length: int, pick: str, prioritize_ends: bool, seed: int) -> None:
        self._store, self._batch, self._length = store, batch, length
        self._by_episode, self._prioritize_ends = pick == "episodes", prioritize_ends
        self._random = np.random.default_rng(seed)

    def draw(self) -> Plan:
        streams = list(self._store.streams.values())
        ends = np.cumsum([len(s.episode_starts) if self._by_episode else s.stop - s.start for s in streams])
        plan: Plan = []
        for _ in range(self._batch):
            runs, missing = [], self._length
            while missing:
                number = self._random.integers(ends[-1])
                which = np.searchsorted(ends, number, side="right")
                stream, index = streams[which], int(number - (ends[which - 1] if which else 0))
                start = self._start_in_episode(stream, index) if self._by_episode else stream.start + index
                stop = min(start + missing, stream.stop)
                runs.append(stream.pieces(start, stop))
                missing -= stop - start
            plan.append(runs)
        return plan

    def decode(self, plan: Plan) -> dict[str, np.ndarray]:
        """The batch [B, T, ...]. Every run starts with `is_first`, and `is_last` precedes every splice."""
        row_type = self._store.row_type
        batch = np.empty((self._batch, self._length), row_type)
        raw = batch.view((np.void, row_type.itemsize))  # Whole records copy much faster than their fields.
        for window, runs in enumerate(plan):
            filled = 0
            for run in runs:
                begin = filled
                for piece in run:
                    rows = piece.rows()
                    raw[window, filled : filled + len(rows)] = rows.view(raw.dtype)
                    filled += len(rows)
                batch["is_first"][window, begin] = True
                if begin:
                    batch["is_last"][window, begin - 1] = True
        return {key: np.ascontiguousarray(batch[key]) for key in row_type.names or ()}

    def _start_in_episode(self, stream: Stream, episode: int) -> int:
        first, stop = [*stream.episode_starts[episode : episode + 2], stream.stop][:2]
        latest = max(0, stop - first - self._length)
        overshoot = self._length if self._prioritize_ends else 0
        return first + min(latest, int(self._random.integers(latest + 1 + overshoot)))
