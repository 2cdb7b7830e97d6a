"""Files of rows: how they are named, written and read. Each is an .npz file with one array [T, ...] for each key."""

import math
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dreamer.common.errors import UserError
from dreamer.common.files import DAMAGED, TooLargeError, atomic_write, read_arrays

LEVEL = 3  # On Atari frames it takes half the time of the usual 6, for files that are 1.6 times as large.
MAX_FILE_ROWS, MAX_FILE_BYTES = 4096, 64e6
MAX_UNPACKED_BYTES = 2e9  # No episode file that is larger is read.

Arrays = dict[str, np.ndarray]


class EpisodeFile(NamedTuple):
    """What the name of a run's file says. The file holds consecutive rows of one stream."""

    total: int  # Agent steps that the run had taken when the file was written.
    stream: str
    start: int  # The index of its first row in the stream.
    rows: int
    steps: int

    def name(self) -> str:
        return f"{self.total:012d}-{self.stream}-{self.start:010d}-{self.rows}-{self.steps}.npz"


def parse_name(name: str) -> EpisodeFile | None:
    """None for a file that is not named as a run names its own."""
    match = re.fullmatch(r"(\d{12})-(\w+)-(\d{10})-([1-9]\d*)-(0|[1-9]\d*)\.npz", name, re.ASCII)
    return EpisodeFile(int(match[1]), match[2], *map(int, match.groups()[2:])) if match else None


def named_files(folder: Path) -> set[EpisodeFile]:
    return set(filter(None, (parse_name(path.name) for path in folder.glob("*.npz"))))


def list_files(folder: Path) -> list[EpisodeFile]:
    """A run's files, oldest first, without those whose rows a merged one holds. A crash may leave such files behind."""
    files, reached = [], Counter[str]()
    for file in sorted(named_files(folder), key=lambda file: (file.start, -file.rows)):
        if file.start + file.rows > reached[file.stream]:
            files.append(file)
            reached[file.stream] = file.start + file.rows
    return sorted(files)


def rows_per_file(row_type: np.dtype) -> int:
    return min(MAX_FILE_ROWS, math.ceil(MAX_FILE_BYTES / row_type.itemsize))


def count_steps(rows: np.ndarray) -> int:
    return len(rows) - int(np.count_nonzero(rows["is_first"]))


def write_rows(path: Path, rows: np.ndarray) -> None:
    """As numpy.savez_compressed does, which has no choice of the level."""
    with atomic_write(path) as output, zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=LEVEL) as file:
        for key in rows.dtype.names or ():
            with file.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(rows[key]), allow_pickle=False)


def find_files(folder: Path) -> list[Path]:
    """The files of a run folder, or of a folder of .npz files, in the order of their names."""
    place = folder / "episodes" if (folder / "episodes").is_dir() else folder
    paths = sorted(place.glob("[!.]*.npz"))
    if place.name == "episodes" and (place.parent / "config.yaml").is_file():
        for path in (path for path in paths if not parse_name(path.name)):
            warnings.warn(f"Skipped {path}, which its run did not write.", stacklevel=2)
        paths = [place / file.name() for file in list_files(place)]
    if not paths:
        raise UserError(f"{folder} holds no episodes. Name a run folder, or a folder of .npz files.")
    return paths


def read_files(paths: list[Path], keys: Container[str] | None = None) -> Iterator[tuple[Path, Arrays]]:
    """Each file with its arrays, or with those among `keys`. A damaged one is skipped with a warning."""
    for path in paths:
        try:
            arrays = read_arrays(path, keys, MAX_UNPACKED_BYTES)
        except TooLargeError as error:
            raise UserError(f"{path} is too large: {error}. Split it into shorter episodes.") from None
        except DAMAGED as error:
            warn_damaged(path, error)
        else:
            yield path, arrays


def read_records(path: Path, row_type: np.dtype, gaps: Container[str] = ()) -> np.ndarray:
    """One of a run's own files. Raises one of `DAMAGED` unless it is whole and finite."""
    arrays = read_arrays(path, row_type.names, MAX_UNPACKED_BYTES)
    for key in row_type.names or ():
        if key.startswith("extras/") and key not in arrays:  # No policy has acted in a dataset.
            arrays[key] = np.zeros((len(arrays["is_first"]), *row_type[key].shape), row_type[key].base)
    rows = as_records(arrays, row_type, gaps)
    if (file := parse_name(path.name)) and file.rows != len(rows):
        raise ValueError(f"it has {len(rows)} rows, not {file.rows}")
    return rows


def warn_damaged(path: Path, error: Exception) -> None:
    warnings.warn(f"Skipped the damaged file {path}: {error}", stacklevel=3)


def as_records(arrays: Arrays, row_type: np.dtype, gaps: Container[str] = ()) -> np.ndarray:
    """A ValueError says why the arrays do not fit. A row's number or vector may have further axes of size 1.

    The keys in `gaps` may hold NaN.
    """
    keys = row_type.names or ()
    if missing := [key for key in keys if key not in arrays]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    if not (count := arrays["is_first"].size):
        raise ValueError("it has no rows")
    rows = np.zeros(count, row_type)
    for key in keys:
        value, shape = arrays[key], rows[key].shape
        flat = len(shape) < 3 and value.shape[:1] == shape[:1] and value.size == math.prod(shape)
        if value.shape != shape and not flat:
            raise ValueError(f"{key} has shape {value.shape}, not {shape}")
        if not _is_finite(value[~np.isnan(value)] if key in gaps and value.dtype.kind == "f" else value):
            raise ValueError(f"{key} holds something other than finite numbers")
        rows[key] = value.reshape(shape)
    return rows


def _is_finite(array: np.ndarray) -> bool:
    """Whether the array holds numbers that are finite as float32, which is how they are stored."""
    if array.dtype.kind != "f":
        return array.dtype.kind in "biu"
    return bool(np.all(np.abs(array) <= np.finfo(np.float32).max))
