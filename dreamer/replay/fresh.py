"""DreamerV3's online queue: every new row is trained on once, soon after it was collected."""

from collections import deque
from collections.abc import Iterator

from dreamer.replay.store import Store, Stream


class FreshWindows:
    """Cuts the rows that arrive from now on into windows that do not overlap, and serves each once, oldest first."""

    def __init__(self, store: Store, length: int) -> None:
        self._store, self._length = store, length
        self._next_row = {name: stream.stop for name, stream in store.streams.items()}
        self._queue: deque[tuple[Stream, int]] = deque()

    def starts(self) -> Iterator[tuple[Stream, int]]:
        """The first rows of the waiting windows. Those that are not asked for stay in the queue."""
        for name, stream in self._store.streams.items():
            start = max(stream.start, self._next_row.get(name, 0))
            while start + self._length <= stream.stop:
                self._queue.append((stream, start))
                start += self._length
            self._next_row[name] = start
        while self._queue:
            stream, start = self._queue.popleft()
            if start >= stream.start:  # Otherwise it was evicted while it waited.
                yield stream, start
