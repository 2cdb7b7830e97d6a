"""Rows in memory, compressed, and capped in steps and bytes.

Each environment of each launch fills one *stream*: its episodes one after another. A row's stable id is its
stream's name and its index there. Streams are cut into chunks, which are compressed and evicted oldest first,
so that neither very short nor endless episodes need special care.
"""

import bisect
import warnings
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import zstandard

CHUNK_ROWS = 64


def to_records(rows: Sequence[Mapping[str, Any]], row_type: np.dtype) -> np.ndarray:
    """What a row lacks is 0: first rows and random actions come without the policy's extras."""
    keys = row_type.names or ()
    return np.array([tuple([row.get(key, 0) for key in keys]) for row in rows], row_type)


def as_bytes(records: np.ndarray) -> np.ndarray:
    """A view in which each record is one value. Whole records copy much faster than their fields."""
    return records.view(f"V{records.itemsize}")


class Chunk:
    """Holds an array while it fills, and bytes once it is sealed. Rows never change once written."""

    def __init__(self, row_type: np.dtype) -> None:
        self.row_type, self.size, self.steps = row_type, 0, 0
        self.data: np.ndarray | bytes = np.zeros(CHUNK_ROWS, row_type)

    def rows(self) -> np.ndarray:
        data = self.data  # Read once: another thread may be sealing it.
        return np.frombuffer(zstandard.decompress(data), self.row_type) if isinstance(data, bytes) else data


class Piece(NamedTuple):
    """Rows that can be decoded later, on any thread, even after the store has evicted them."""

    chunk: Chunk
    start: int
    stop: int

    def rows(self) -> np.ndarray:
        return self.chunk.rows()[self.start : self.stop]


class Stream:
    def __init__(self, name: str) -> None:
        self.name = name
        self.start = self.stop = 0  # The rows that are in memory.
        self.chunks: dict[int, Chunk] = {}
        self.episode_starts: list[int] = []  # An episode whose beginning is gone starts at `start`.

    def pieces(self, start: int, stop: int) -> list[Piece]:
        return [
            Piece(self.chunks[base // CHUNK_ROWS], max(start - base, 0), min(stop - base, CHUNK_ROWS))
            for base in range(start - start % CHUNK_ROWS, stop, CHUNK_ROWS)
        ]


class Store:
    def __init__(self, row_type: np.dtype, capacity: int, max_bytes: float) -> None:
        self.row_type, self.capacity, self.max_bytes = row_type, capacity, max_bytes
        self.streams: dict[str, Stream] = {}
        self.steps = self.bytes = 0  # An episode's first row is not a step.
        self.full = False
        self._sealed: deque[Stream] = deque()  # The stream of each sealed chunk, oldest first.
        self._compressor = zstandard.ZstdCompressor(level=3)
        self._warned = False

    def add(self, name: str, rows: np.ndarray) -> list[Piece]:
        """Append records to a stream, and return where they went."""
        stream = self.streams.get(name) or self.streams.setdefault(name, Stream(name))
        pieces = []
        while len(rows):
            index, offset = divmod(stream.stop, CHUNK_ROWS)
            if offset == 0:
                stream.chunks[index] = Chunk(self.row_type)
            chunk = stream.chunks[index]
            part, rows = rows[: CHUNK_ROWS - offset], rows[CHUNK_ROWS - offset :]
            as_bytes(chunk.rows())[offset : offset + len(part)] = as_bytes(part)
            pieces.append(Piece(chunk, offset, offset + len(part)))

            firsts = [stream.stop + row for row, first in enumerate(part["is_first"].tolist()) if first]
            if not stream.episode_starts and stream.stop not in firsts:
                stream.episode_starts.append(stream.stop)
            stream.episode_starts += firsts
            stream.stop += len(part)
            chunk.size += len(part)
            chunk.steps += len(part) - len(firsts)
            self.steps += len(part) - len(firsts)
            if chunk.size == CHUNK_ROWS:
                self._seal(stream, chunk)
            self._evict()
        return pieces

    def close(self, name: str) -> None:
        """Seal a stream that will get no more rows, so that all of it can be evicted."""
        stream = self.streams.get(name)
        if stream and stream.stop % CHUNK_ROWS:
            self._seal(stream, stream.chunks[stream.stop // CHUNK_ROWS])

    def _seal(self, stream: Stream, chunk: Chunk) -> None:
        # The copy drops the spare room that the compressor leaves in its result.
        chunk.data = bytes(memoryview(self._compressor.compress(chunk.rows()[: chunk.size].tobytes())))
        self.bytes += len(chunk.data)
        self._sealed.append(stream)

    def _evict(self) -> None:
        while len(self._sealed) > 1 and (self.steps > self.capacity or self.bytes > self.max_bytes):
            if self.steps <= self.capacity and not self._warned:
                self._warned = True
                warnings.warn(
                    f"The replay has reached replay.max_gb with {self.steps:,} steps, before replay.capacity "
                    f"({self.capacity:,}). Older steps are dropped from now on.",
                    stacklevel=2,
                )
            self.full = True
            stream = self._sealed.popleft()
            chunk = stream.chunks.pop(stream.start // CHUNK_ROWS)
            self.steps -= chunk.steps
            self.bytes -= len(chunk.data)
            stream.start += chunk.size
            stream.episode_starts[: bisect.bisect_right(stream.episode_starts, stream.start)] = [stream.start]
            if not stream.chunks:
                del self.streams[stream.name]
