"""The store's copy on disk: .npz files that each hold consecutive rows of one stream.

Every checkpoint adds a file for each stream. Small ones are merged, or a long run would leave millions.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from pathlib import Path

import numpy as np

from dreamer.common.files import DAMAGED
from dreamer.envs.spaces import Row
from dreamer.replay.episode_files import (
    EpisodeFile,
    count_steps,
    list_files,
    read_records,
    rows_per_file,
    warn_damaged,
    write_rows,
)
from dreamer.replay.states import acting_states
from dreamer.replay.store import CHUNK_ROWS, Piece, Store, as_bytes, to_records

MERGED_FILES = 32  # So many files of a stream become one, unless together they have outgrown one.


class Archive:
    """Adds rows to the store, and writes them to `folder` when enough have gathered or on `flush`.

    Files are written and removed by the store's `jobs`.
    """

    def __init__(self, store: Store, folder: Path, keep_files: bool = True) -> None:
        self._store, self._folder, self._keep_files = store, folder, keep_files
        self._files = list_files(folder)
        self.total = self._files[-1].total if self._files else 0  # The run's agent steps so far.
        self._file_rows = rows_per_file(store.row_type)
        self._waiting: dict[str, list[Row]] = defaultdict(list)
        self._unwritten: dict[str, list[Piece]] = {}
        self._written: dict[str, int] = {}
        self._added: dict[str, int] = {}
        self._unwritten_steps = Counter[str]()
        self._small: dict[str, dict[EpisodeFile, list[Piece]]] = {}  # Each stream's newest files, with their rows.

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
        steps = count_steps(rows[repeated:])
        self.total += steps
        self._append(stream, rows[repeated:], None if states is None else states[repeated:])
        return steps

    def flush(self) -> None:
        self.settle()
        for stream in list(self._unwritten):
            self._write(stream)

    def load(self, gaps: Container[str] = ()) -> None:
        """Fill the store from the newest files that fit. The keys in `gaps` may hold NaN."""
        files = self._files[self._first_needed(self._store.capacity) :]
        last_file = {file.stream: file for file in files}
        parts: dict[str, tuple[str, int]] = {}  # For each stream on disk: its name in the store, and its next row.
        for file in files:
            name, expected = parts.get(file.stream, ("", -1))
            try:
                rows = read_records(self._folder / file.name(), self._store.row_type, gaps)
            except DAMAGED as error:
                warn_damaged(self._folder / file.name(), error)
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
        self._unwritten_steps[stream] += count_steps(rows)
        unwritten = self._unwritten.setdefault(stream, [])
        for piece in self._store.add(stream, rows, states):
            if unwritten and unwritten[-1].chunk is piece.chunk:
                piece = piece._replace(start=unwritten.pop().start)
            unwritten.append(piece)
        if self._added[stream] - self._written.get(stream, 0) >= self._file_rows:
            self._write(stream)

    def _write(self, stream: str) -> None:
        if pieces := self._unwritten[stream]:
            start, stop = self._written.get(stream, 0), self._added[stream]
            file = EpisodeFile(self.total, stream, start, stop - start, self._unwritten_steps[stream])
            self._add_file(file, pieces)
            self._written[stream] = stop
        del self._unwritten[stream], self._unwritten_steps[stream]
        if self._store.full and not self._keep_files:
            first = self._first_needed(self._store.steps)
            self._store.jobs.submit(self._delete, self._files[:first])
            del self._files[:first]

    def _add_file(self, file: EpisodeFile, pieces: list[Piece]) -> None:
        """Write the rows, alone or together with those of the small files before them, which then go."""
        small = self._small.pop(file.stream, {})
        rows, steps = file.rows + sum(each.rows for each in small), file.steps + sum(each.steps for each in small)
        if merging := len(small) + 1 == MERGED_FILES:
            file = file._replace(start=min(each.start for each in small), rows=rows, steps=steps)
            pieces = [*itertools.chain(*small.values()), *pieces]
            self._files = [each for each in self._files if each not in small]
        elif rows < self._file_rows:
            self._small[file.stream] = small | {file: pieces}
        self._store.jobs.submit(self._replace, file, pieces, small if merging else ())
        self._files.append(file)

    def _replace(self, file: EpisodeFile, pieces: list[Piece], merged: Iterable[EpisodeFile]) -> None:
        """One job does both, so that no file is deleted if the one that holds its rows could not be written."""
        rows = np.concatenate([as_bytes(piece.rows()) for piece in pieces]).view(self._store.row_type)
        write_rows(self._folder / file.name(), rows)
        self._delete(merged)

    def _delete(self, files: Iterable[EpisodeFile]) -> None:
        for file in files:
            (self._folder / file.name()).unlink(missing_ok=True)

    def _first_needed(self, steps: int) -> int:
        """The index from which the files hold at least `steps` steps."""
        index = len(self._files)
        while index and steps > 0:
            index -= 1
            steps -= self._files[index].steps
        return index
