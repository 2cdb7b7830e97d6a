"""Streaming files through a store that cannot hold them all."""

import itertools
from collections.abc import Container, Iterator
from pathlib import Path

import numpy as np

from dreamer.common.files import DAMAGED
from dreamer.replay.episode_files import EpisodeFile, list_files, read_records, warn_damaged
from dreamer.replay.store import Store


class Rotation:
    """Adds the files in a random order, again and again, while the store drops its oldest. It holds a fair sample."""

    def __init__(self, store: Store, folder: Path, gaps: Container[str], seed: int) -> None:
        self._store, self._folder, self._gaps = store, folder, gaps
        self._files = enumerate(_shuffled(list_files(folder), np.random.default_rng(seed)))
        self._owed = 0.0

    def advance(self, rows: float) -> None:
        """Bring in that many rows, as soon as they add up to a file."""
        self._owed += rows
        while self._owed > 0:
            number, file = next(self._files)
            self._owed -= file.rows
            try:
                records = read_records(self._folder / file.name(), self._store.row_type, self._gaps)
            except DAMAGED as error:
                warn_damaged(self._folder / file.name(), error)
            else:
                self._store.add(f"rotated {number}", records)
                self._store.close(f"rotated {number}")


def _shuffled(files: list[EpisodeFile], random: np.random.Generator) -> Iterator[EpisodeFile]:
    return (files[index] for _ in itertools.count() for index in random.permutation(len(files)))
