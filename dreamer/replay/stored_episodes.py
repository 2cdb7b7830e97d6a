"""Reading a folder's episodes one at a time, for datasets and analysis. It needs neither the task nor TensorFlow."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dreamer.replay.episode_files import Arrays, find_files, parse_name, read_files, warn_damaged


class StoredActions(np.ndarray):
    """Actions in the agent's own units: one-hot, or in [-1, 1]. `TrainedAgent.imagine` knows them by this class.

    Parts and copies keep the class. The results of arithmetic are no longer in those units, so they are plain.
    """

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def argmax(self, *arguments: Any, **options: Any) -> Any:
        """NumPy does not pass these indices through `__array_wrap__`."""
        return np.asarray(self).argmax(*arguments, **options)


def load_episodes(folder: str | Path, *, partial: bool = False) -> Iterator[Arrays]:
    """The episodes of a run, or of a folder of .npz files, as dicts of arrays [T, ...], oldest first.

    Files are read only as the episodes are asked for. `partial` adds those whose start or end was not stored.
    """
    paths = find_files(Path(folder).expanduser())
    return (
        {key: value.view(StoredActions) if key == "action" else value for key, value in rows.items()}
        for rows in episodes_in(_with_flags(read_files(paths)))
        if partial or (rows["is_first"][0] and rows["is_last"][-1])
    )


def episodes_in(files: Iterable[tuple[Path, Arrays]], max_rows: float = math.inf) -> Iterator[Arrays]:
    """A run's file holds consecutive rows of one environment, so an episode may span several files.

    One that has passed `max_rows` at the end of a file comes in parts.
    """
    unfinished: dict[tuple[str, int], list[Arrays]] = {}  # By their stream, and the row with which they go on.
    for path, rows in files:
        count, file = len(rows["is_first"]), parse_name(path.name)
        if file is None:  # Any other file holds whole episodes.
            rows["is_first"][0] = rows["is_last"][-1] = True
        pieces = unfinished.pop((file.stream, file.start), []) if file else []
        for start, stop in itertools.pairwise(sorted({0, *np.flatnonzero(rows["is_first"]), count})):
            if pieces and rows["is_first"][start]:
                yield _joined(pieces)
                pieces = []
            pieces.append({key: value[start:stop] for key, value in rows.items()})
        if file and not rows["is_last"][-1] and sum(len(piece["is_first"]) for piece in pieces) < max_rows:
            pieces[-1] = _joined(pieces[-1:])  # A copy, which frees the file's arrays.
            unfinished[file.stream, file.start + count] = pieces
        else:
            yield _joined(pieces)
    yield from map(_joined, unfinished.values())


def _with_flags(files: Iterable[tuple[Path, Arrays]]) -> Iterator[tuple[Path, Arrays]]:
    for path, rows in files:
        try:
            _check_flags(rows)
        except ValueError as error:
            warn_damaged(path, error)
        else:
            yield path, rows


def _check_flags(rows: Arrays) -> None:
    """Make the flags booleans. A ValueError says why the arrays are not rows."""
    for flag in ("is_first", "is_last"):
        if flag not in rows or rows[flag].ndim != 1 or not len(rows[flag]):
            raise ValueError(f"it has no rows of {flag}")
        rows[flag] = rows[flag].astype(bool)
    if uneven := [key for key, value in rows.items() if value.shape[:1] != rows["is_first"].shape]:
        raise ValueError(f"{uneven[0]} does not have one entry for each row")


def _joined(pieces: Sequence[Arrays]) -> Arrays:
    return {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}
