"""Rows in memory, compressed, and capped in steps and bytes.

Each environment of each launch fills one *stream*: its episodes one after another. A row's stable id is its
stream's name and its index there. Streams are cut into chunks, which are compressed and evicted oldest first,
so that neither very short nor endless episodes need special care.
"""

import bisect
import math
import threading
import warnings
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
import zstandard

from dreamer.common.background import Jobs
from dreamer.replay.states import States

CHUNK_ROWS = 64


def to_records(rows: Sequence[Mapping[str, Any]], row_type: np.dtype) -> np.ndarray:
    """Fields that a row lacks become 0. First rows and random actions come without the policy's extras."""
    keys = row_type.names or ()
    return np.array([tuple([row.get(key, 0) for key in keys]) for row in rows], row_type)


def widened(rows: np.ndarray, row_type: np.dtype) -> np.ndarray:
    """Records with zeros in the columns that a learner has added."""
    wider = np.zeros(len(rows), row_type)
    for key in rows.dtype.names or ():
        wider[key] = rows[key]
    return wider


def as_bytes(records: np.ndarray) -> np.ndarray:
    """A view in which each record is one value. Whole records copy much faster than their fields."""
    return records.view(f"V{records.itemsize}")


class _Decompressor(threading.local):
    """One for each thread. Making one takes half as long as decompressing a chunk."""

    def __init__(self) -> None:
        self.decompress = zstandard.ZstdDecompressor().decompress


_decompressor = _Decompressor()


class Chunk:
    """Holds an array while it fills, and compressed bytes once it is sealed. Rows never change once written."""

    def __init__(self, row_type: np.dtype, rows: int, number: int) -> None:
        self.row_type, self.size, self.steps = row_type, 0, 0
        self.number = number  # How many the store had begun before it.
        self.data: np.ndarray | bytes = np.zeros(rows, row_type)

    def rows(self) -> np.ndarray:
        data = self.data  # Read once: another thread may be sealing it.
        return np.frombuffer(_decompressor.decompress(data), self.row_type) if isinstance(data, bytes) else data


class Piece(NamedTuple):
    """Rows that can be decoded later, on any thread, even after the store has evicted them."""

    chunk: Chunk
    start: int
    stop: int

    def rows(self) -> np.ndarray:
        return self.chunk.rows()[self.start : self.stop]


class Stream:
    def __init__(self, name: str, chunk_rows: int, start: int) -> None:
        self.name, self._chunk_rows = name, chunk_rows
        self.start = self.stop = start  # The range of rows that are in memory.
        self.chunks: dict[int, Chunk] = {}
        self.episode_starts: list[int] = []  # An episode whose beginning is gone starts at `start`.

    def pieces(self, start: int, stop: int) -> list[Piece]:
        size = self._chunk_rows
        return [
            Piece(self.chunks[base // size], max(start - base, 0), min(stop - base, size))
            for base in range(start - start % size, stop, size)
        ]

    def first_row_since(self, number: int) -> int:
        """Where its chunks with at least this `number` begin, or `stop` if it has none."""
        first = self.start // self._chunk_rows
        older = bisect.bisect_left(range(first, first + len(self.chunks)), number, key=lambda i: self.chunks[i].number)
        return min(self.stop, (first + older) * self._chunk_rows)


class Store:
    """Holds up to `capacity` steps in `max_bytes`, from `envs` streams that grow at the same time.

    With a `state_size`, it keeps latent states beside the rows. They count towards `max_bytes`, and go first.
    """

    def __init__(self, row_type: np.dtype, capacity: int, max_bytes: float, envs: int = 1, state_size: int = 0) -> None:
        self.row_type, self.capacity, self.max_bytes = row_type, capacity, max_bytes
        # Chunks that are still filling cannot be evicted, so together they must stay well below the capacity.
        self._chunk_rows = CHUNK_ROWS if envs == 1 else min(CHUNK_ROWS, max(2, capacity // (4 * envs)))
        self.states = States(state_size, self._chunk_rows) if state_size else None
        self.streams: dict[str, Stream] = {}  # Those that have rows in memory.
        self.steps = 0  # An episode's first row is not a step.
        self.full = False
        self.rewarded = False  # Whether any row so far had a reward other than 0.
        self.jobs = Jobs()  # Where chunks are compressed.
        self._row_bytes = self._chunks_begun = 0
        self._emptied: dict[str, int] = {}  # The next row of each stream that was evicted whole and may go on.
        self._sealed: deque[Stream] = deque()  # The stream of each sealed chunk, oldest first.
        self._sealing: deque[tuple[Stream, Future[int]]] = deque()  # Chunks that are still being compressed.
        self._compressor = zstandard.ZstdCompressor(level=3)
        self._warned: set[str] = set()

    @property
    def bytes(self) -> int:
        return self._row_bytes + (self.states.bytes if self.states else 0)

    def add(self, name: str, rows: np.ndarray, states: np.ndarray | None = None) -> list[Piece]:
        """Append records to a stream, and return where they went. `states` [R, S] are those before each row."""
        if not self.rewarded and "reward" in (self.row_type.names or ()):
            self.rewarded = bool(np.any(np.abs(rows["reward"]) > 0))  # Not NaN, which marks one that is unknown.
        pieces, size = [], self._chunk_rows
        while len(rows):
            if name not in self.streams:
                self.streams[name] = Stream(name, size, self._emptied.pop(name, 0))
            stream = self.streams[name]
            index, offset = divmod(stream.stop, size)
            if offset == 0:
                stream.chunks[index] = Chunk(self.row_type, size, self._chunks_begun)
                self._chunks_begun += 1
                if self.states:
                    self.states.open(stream.chunks[index])
            chunk = stream.chunks[index]
            part, rows = rows[: size - offset], rows[size - offset :]
            as_bytes(chunk.rows())[offset : offset + len(part)] = as_bytes(part)
            pieces.append(Piece(chunk, offset, offset + len(part)))
            if self.states and states is not None:
                self._keep_states_before(stream, states[: len(part)])
                states = states[len(part) :]

            firsts = [stream.stop + row for row, first in enumerate(part["is_first"].tolist()) if first]
            if not stream.episode_starts and stream.stop not in firsts:
                stream.episode_starts.append(stream.stop)
            stream.episode_starts += firsts
            stream.stop += len(part)
            chunk.size += len(part)
            chunk.steps += len(part) - len(firsts)
            self.steps += len(part) - len(firsts)
            if chunk.size == size:
                self._seal(stream, chunk)
            self._evict()
        return pieces

    def close(self, name: str) -> None:
        """Seal a stream that will get no more rows, so that all of it can be evicted."""
        stream = self.streams.get(name)
        if stream and stream.stop % self._chunk_rows:
            self._seal(stream, stream.chunks[stream.stop // self._chunk_rows])

    def newest(self, share: float) -> dict[Stream, int]:
        """For each stream, the first of its rows that are among the newest `share` of all, in whole chunks."""
        count = math.ceil(share * sum(len(stream.chunks) for stream in self.streams.values()))
        return {stream: stream.first_row_since(self._chunks_begun - count) for stream in self.streams.values()}

    def state_before(self, stream: Stream, row: int) -> np.ndarray:
        """The latent state [S] that a window from `row` starts in, or NaN if it is not known."""
        assert self.states
        index, offset = divmod(row - 1, self._chunk_rows)
        return self.states.read(stream.chunks.get(index), offset)

    def write_states(self, pieces: Iterable[Piece], states: np.ndarray) -> None:
        """Set the states [R, S] that follow the rows of `pieces`."""
        assert self.states
        for chunk, start, stop in pieces:
            self.states.write(chunk, start, states[: stop - start])
            states = states[stop - start :]

    def _keep_states_before(self, stream: Stream, states: np.ndarray) -> None:
        """The state before a new row is the state after the row that precedes it, if that is in memory."""
        start = max(stream.start, stream.stop - 1)
        states = states[start - (stream.stop - 1) :]
        self.write_states(stream.pieces(start, start + len(states)), states)

    def _seal(self, stream: Stream, chunk: Chunk) -> None:
        self._sealing.append((stream, self.jobs.submit(self._compress, chunk)))
        self._count_sealed()

    def _compress(self, chunk: Chunk) -> int:
        # The copy drops the spare room that the compressor leaves in its result.
        chunk.data = bytes(memoryview(self._compressor.compress(chunk.rows()[: chunk.size].view(np.uint8).data)))
        return len(chunk.data)

    def _count_sealed(self) -> None:
        """A chunk counts towards `max_bytes`, and can be evicted, once it is compressed."""
        while self._sealing and self._sealing[0][1].done():
            stream, size = self._sealing.popleft()
            self._row_bytes += size.result()
            self._sealed.append(stream)

    def _evict(self) -> None:
        self._count_sealed()
        while len(self._sealed) > 1 and (self.steps > self.capacity or self._row_bytes > self.max_bytes):
            if self.steps <= self.capacity:
                self._warn_once("steps")
            self.full = True
            stream = self._sealed.popleft()
            chunk = stream.chunks.pop(stream.start // self._chunk_rows)
            self.steps -= chunk.steps
            self._row_bytes -= len(chunk.data)
            if self.states:
                self.states.drop(chunk)
            stream.start += chunk.size
            stream.episode_starts[: bisect.bisect_right(stream.episode_starts, stream.start)] = [stream.start]
            if not stream.chunks:
                self._emptied[stream.name] = self.streams.pop(stream.name).stop
        while self.states and self.states.bytes and self.bytes > self.max_bytes:
            self._warn_once("latent states")
            self.states.drop_oldest()

    def _warn_once(self, dropped: str) -> None:
        if dropped not in self._warned:
            self._warned.add(dropped)
            warnings.warn(
                f"The replay has reached replay.max_gb with {self.steps:,} steps, before replay.capacity "
                f"({self.capacity:,}). The oldest {dropped} are dropped from now on.",
                stacklevel=3,
            )
