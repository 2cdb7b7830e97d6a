"""Streaming files through a store that cannot hold them all."""

import itertools
from collections.abc import Container, Iterator
from pathlib import Path

import numpy as np

from dreamer.common.files import DAMAGED
from dreamer.replay.episode_files import EpisodeFile, list_files, read_records, warn_damaged
from dreamer.replay.store import CHUNK_ROWS, Store


class Rotation:
    """Adds the files in a random order, again and again, while the store drops its oldest. It holds a fair sample."""

    def __init__(self, store: Store, folder: Path, gaps: Container[str], seed: int) -> None:
        self._store, self._folder, self._gaps = store, folder, gaps
        self._adding, self._owed = self._add(list_files(folder), np.random.default_rng(seed)), 0.0

    def advance(self, rows: float) -> None:
        """Bring in about that many rows."""
        self._owed += rows
        while self._owed > 0:
            self._owed -= next(self._adding)

    def _add(self, files: list[EpisodeFile], random: np.random.Generator) -> Iterator[int]:
        """Yields the rows of each chunk that it has added. A whole file at once might push out its own beginning."""
        shuffled = (files[index] for _ in itertools.count() for index in random.permutation(len(files)))
        for number, file in enumerate(shuffled):
            try:
                rows = read_records(self._folder / file.name(), self._store.row_type, self._gaps)
            except DAMAGED as error:
                warn_damaged(self._folder / file.name(), error)
                yield file.rows
                continue
            for chunk in np.split(rows, range(CHUNK_ROWS, len(rows), CHUNK_ROWS)):
                self._store.add(f"rotated {number}", chunk)
                yield len(chunk)
            self._store.close(f"rotated {number}")
