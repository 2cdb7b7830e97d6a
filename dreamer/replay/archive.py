"""The store's copy on disk: .npz files that each hold consecutive rows of one stream and are never rewritten."""

import functools
import re
import warnings
import zipfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dreamer.common.files import DAMAGED, atomic_write, read_arrays
from dreamer.envs.spaces import Row
from dreamer.replay.states import acting_states
from dreamer.replay.store import CHUNK_ROWS, Piece, Store, as_bytes, to_records

MAX_FILE_ROWS, MAX_FILE_BYTES = 4096, 64e6
LEVEL = 3  # On Atari frames it takes half the time of the usual 6, for files that are 1.6 times as large.
MAX_UNPACKED_BYTES = 2e9  # No episode file that is larger is read.


class EpisodeFile(NamedTuple):
    """What a file's name says."""

    total: int  # Agent steps that the run had taken when the file was written.
    stream: str
    start: int  # The index of its first row in the stream.
    rows: int
    steps: int

    def name(self) -> str:
        return f"{self.total:012d}-{self.stream}-{self.start:010d}-{self.rows}-{self.steps}.npz"


def parse_name(name: str) -> EpisodeFile | None:
    """None for a file that is not named as we name ours."""
    match = re.fullmatch(r"(\d{12})-(\w+)-(\d{10})-([1-9]\d*)-(0|[1-9]\d*)\.npz", name, re.ASCII)
    return EpisodeFile(int(match[1]), match[2], *map(int, match.groups()[2:])) if match else None


def list_files(folder: Path) -> list[EpisodeFile]:
    """Oldest first."""
    return sorted(filter(None, (parse_name(path.name) for path in folder.glob("*.npz"))))


def is_finite(array: np.ndarray) -> bool:
    """Whether the array holds numbers that are finite as float32, which is how they are stored."""
    if array.dtype.kind != "f":
        return array.dtype.kind in "biu"
    return bool(np.all(np.abs(array) <= np.finfo(np.float32).max))


def write_rows(path: Path, rows: np.ndarray) -> None:
    """As numpy.savez_compressed does, which has no choice of the level."""
    with atomic_write(path) as output, zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=LEVEL) as file:
        for key in rows.dtype.names or ():
            with file.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(rows[key]), allow_pickle=False)


def _count_steps(rows: np.ndarray) -> int:
    return len(rows) - int(np.count_nonzero(rows["is_first"]))


def _write_pieces(path: Path, pieces: list[Piece]) -> None:
    write_rows(path, np.concatenate([as_bytes(piece.rows()) for piece in pieces]).view(pieces[0].chunk.row_type))


class Archive:
    """Adds rows to the store, and writes them to `folder` when enough have gathered or on `flush`.

    Files are written and removed by the store's `jobs`.
    """

    def __init__(self, store: Store, folder: Path, keep_files: bool = True) -> None:
        self._store, self._folder, self._keep_files = store, folder, keep_files
        self._files = list_files(folder)
        self.total = self._files[-1].total if self._files else 0  # The run's agent steps so far.
        self._file_rows = min(MAX_FILE_ROWS, MAX_FILE_BYTES / store.row_type.itemsize)
        self._waiting: dict[str, list[Row]] = defaultdict(list)
        self._unwritten: dict[str, list[Piece]] = {}
        self._written: dict[str, int] = {}
        self._added: dict[str, int] = {}
        self._unwritten_steps = Counter[str]()

    @property
    def store(self) -> Store:
        """With every row that has been added."""
        self.settle()
        return self._store

    def add(self, stream: str, row: Row) -> None:
        """Rows wait until the store is needed, since converting and storing one costs nearly as much as many."""
        self.total += not row.get("is_first")
        self._waiting[stream].append(row)
        if len(self._waiting[stream]) >= CHUNK_ROWS:
            self.settle()

    def settle(self) -> None:
        """Put the waiting rows into the store. Call this before a sampler draws."""
        for stream in list(self._waiting):
            rows = self._waiting.pop(stream)
            states = acting_states(rows) if self._store.states else None
            self._append(stream, to_records(rows, self._store.row_type), states)

    def extend(self, stream: str, rows: np.ndarray, start: int | None = None, states: np.ndarray | None = None) -> int:
        """Add records, and return the new steps among them. With their `start`, rows sent twice are kept once."""
        self.settle()
        repeated = 0 if start is None else self._added.get(stream, 0) - start
        steps = _count_steps(rows[repeated:])
        self.total += steps
        self._append(stream, rows[repeated:], None if states is None else states[repeated:])
        return steps

    def flush(self) -> None:
        self.settle()
        for stream in list(self._unwritten):
            self._write(stream)

    def load(self) -> None:
        """Fill the store from the newest files that fit."""
        files = self._files[self._first_needed(self._store.capacity) :]
        last_file = {file.stream: file for file in files}
        parts: dict[str, tuple[str, int]] = {}  # For each stream on disk: its name in the store, and its next row.
        for file in files:
            name, expected = parts.get(file.stream, ("", -1))
            try:
                rows = self._read(file)
            except DAMAGED as error:
                warnings.warn(f"Skipped the damaged file {self._folder / file.name()}: {error}", stacklevel=2)
            else:
                if file.start != expected:  # No window may cross a gap.
                    self._store.close(name)
                    name = file.name()
                self._store.add(name, rows)
                parts[file.stream] = name, file.start + file.rows
            if file is last_file[file.stream]:
                self._store.close(name)

    def _append(self, stream: str, rows: np.ndarray, states: np.ndarray | None) -> None:
        self._added[stream] = self._added.get(stream, 0) + len(rows)
        self._unwritten_steps[stream] += _count_steps(rows)
        unwritten = self._unwritten.setdefault(stream, [])
        for piece in self._store.add(stream, rows, states):
            if unwritten and unwritten[-1].chunk is piece.chunk:
                piece = piece._replace(start=unwritten.pop().start)
            unwritten.append(piece)
        if self._added[stream] - self._written.get(stream, 0) >= self._file_rows:
            self._write(stream)

    def _read(self, file: EpisodeFile) -> np.ndarray:
        row_type = self._store.row_type
        arrays = read_arrays(self._folder / file.name(), row_type.names, MAX_UNPACKED_BYTES)
        for key in row_type.names or ():
            shape = (file.rows, *row_type[key].shape)
            if arrays[key].shape != shape:
                raise ValueError(f"{key} has shape {arrays[key].shape}, not {shape}")
            if not is_finite(arrays[key]):
                raise ValueError(f"{key} holds something other than finite numbers")
        rows = np.empty(file.rows, row_type)
        for key, array in arrays.items():
            rows[key] = array
        return rows

    def _write(self, stream: str) -> None:
        if pieces := self._unwritten[stream]:
            start, stop = self._written.get(stream, 0), self._added[stream]
            file = EpisodeFile(self.total, stream, start, stop - start, self._unwritten_steps[stream])
            self._store.jobs.submit(_write_pieces, self._folder / file.name(), pieces)
            self._written[stream] = stop
            self._files.append(file)
        del self._unwritten[stream], self._unwritten_steps[stream]
        if self._store.full and not self._keep_files:
            for _ in range(self._first_needed(self._store.steps)):
                path = self._folder / self._files.pop(0).name()
                self._store.jobs.submit(functools.partial(path.unlink, missing_ok=True))

    def _first_needed(self, steps: int) -> int:
        """The index from which the files hold at least `steps` steps."""
        index = len(self._files)
        while index and steps > 0:
            index -= 1
            steps -= self._files[index].steps
        return index
