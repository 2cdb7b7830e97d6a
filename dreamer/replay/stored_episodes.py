"""Reading a folder's episodes one at a time, for analysis. It needs neither the task nor TensorFlow."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dreamer.common.errors import UserError
from dreamer.common.files import DAMAGED, read_arrays
from dreamer.replay.archive import MAX_UNPACKED_BYTES, parse_name

Rows = dict[str, np.ndarray]


def load_episodes(folder: str | Path, *, partial: bool = False) -> Iterator[Rows]:
    """The episodes of a run, or of a folder of .npz files, as dicts of arrays [T, ...], oldest first.

    Files are read only as the episodes are asked for. `partial` adds those whose start or end was not stored.
    """
    folder = Path(folder).expanduser()
    is_run = (folder / "config.yaml").is_file()
    place = folder / "episodes" if (folder / "episodes").is_dir() else folder
    paths = [path for path in sorted(place.glob("[!.]*.npz")) if not is_run or parse_name(path.name)]
    if not paths:
        raise UserError(f"{folder} holds no episodes. Name a run folder, or a folder of .npz files.")
    return (rows for rows in _episodes(paths) if partial or (rows["is_first"][0] and rows["is_last"][-1]))


def _episodes(paths: Sequence[Path]) -> Iterator[Rows]:
    """A run's file holds consecutive rows of one environment, so an episode may span several files."""
    unfinished: dict[tuple[str, int], list[Rows]] = {}  # By their stream, and the row with which they go on.
    for path in paths:
        try:
            rows = _read(path)
        except DAMAGED as error:
            warnings.warn(f"Skipped the damaged file {path}: {error}", stacklevel=2)
            continue
        count, file = len(rows["is_first"]), parse_name(path.name)
        if file is None:  # Any other file holds whole episodes.
            rows["is_first"][0] = rows["is_last"][-1] = True
        pieces = unfinished.pop((file.stream, file.start), []) if file else []
        for start, stop in itertools.pairwise(sorted({0, *np.flatnonzero(rows["is_first"]), count})):
            if pieces and rows["is_first"][start]:
                yield _joined(pieces)
                pieces = []
            pieces.append({key: value[start:stop] for key, value in rows.items()})
        if file and not rows["is_last"][-1]:
            unfinished[file.stream, file.start + count] = [_joined(pieces)]  # A copy, which frees the file's arrays.
        else:
            yield _joined(pieces)
    yield from map(_joined, unfinished.values())


def _read(path: Path) -> Rows:
    rows = read_arrays(path, max_bytes=MAX_UNPACKED_BYTES)
    for flag in ("is_first", "is_last"):
        if flag not in rows or rows[flag].ndim != 1 or not len(rows[flag]):
            raise ValueError(f"it has no rows of {flag}")
        rows[flag] = rows[flag].astype(bool)
    if uneven := [key for key, value in rows.items() if value.shape[:1] != rows["is_first"].shape]:
        raise ValueError(f"{uneven[0]} does not have one entry for each row")
    return rows


def _joined(pieces: Sequence[Rows]) -> Rows:
    return {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}
