"""Episodes that leave or enter a run: demonstrations, offline data, and the files of the authors' DreamerV2."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dreamer.common.errors import UserError
from dreamer.common.files import DAMAGED, TooLargeError, read_arrays
from dreamer.envs.spaces import FLAGS, Row, Spaces
from dreamer.replay.archive import MAX_UNPACKED_BYTES, is_finite, parse_name, write_rows
from dreamer.replay.store import Store, to_records


def check_empty(folder: Path) -> None:
    if folder.is_file() or any(folder.glob("*.npz")):
        raise UserError(f"{folder} is a file or holds episodes already. Save to a new folder.")


def save_episode(folder: Path, spaces: Spaces, rows: Sequence[Row]) -> None:
    """Add one file, named by its number and its steps."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        number = len(list(folder.glob("*.npz")))
        write_rows(folder / f"episode{number:06d}-{len(rows) - 1}.npz", to_records(rows, spaces.row_type()))
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None


def fill_store(store: Store, folder: Path, spaces: Spaces) -> None:
    """Add a folder's .npz files, or a run folder's, in the order of their names. The folder is only read."""
    is_run = (folder / "config.yaml").is_file()
    folder = folder / "episodes" if (folder / "episodes").is_dir() else folder
    streams: dict[tuple[str, int], str] = {}  # Where in the store a run's stream goes on, by its name and next row.
    for path in sorted(folder.glob("[!.]*.npz")):
        if is_run and not parse_name(path.name):
            warnings.warn(f"Skipped {path}, which its run did not write.", stacklevel=2)
            continue
        try:
            arrays = read_arrays(path, spaces.row_type().names, MAX_UNPACKED_BYTES)
        except TooLargeError as error:
            raise UserError(f"{path} is too large: {error}. Split it into shorter episodes.") from None
        except DAMAGED as error:
            warnings.warn(f"Skipped the damaged file {path}: {error}", stacklevel=2)
            continue
        try:
            rows = checked_records(arrays, store.row_type, spaces)
        except ValueError as error:
            raise UserError(f"{path} does not fit this task: {error}.") from None
        if part := parse_name(path.name):
            name = streams.pop((part.stream, part.start), f"imported {path.name}")
            streams[part.stream, part.start + len(rows)] = name
        else:  # Whole episodes, which can share a stream.
            name, rows["is_first"][0], rows["is_last"][-1] = "imported", True, True
        rows["is_last"][:-1] |= rows["is_first"][1:]
        store.add(name, rows)
    for name in list(store.streams):
        store.close(name)
    if not store.steps:
        raise UserError(f"{folder} holds no episodes. Name a run folder, or a folder of .npz files.")
    if store.full:
        warnings.warn(f"Only the last {store.steps:,} steps of {folder} fit into the replay.", stacklevel=2)


def checked_records(arrays: dict[str, np.ndarray], row_type: np.dtype, spaces: Spaces) -> np.ndarray:
    """A file's arrays as records. A ValueError says why they do not fit."""
    keys = spaces.row_type().names or ()
    if missing := [key for key in keys if key not in arrays]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    count = arrays["reward"].size
    if not count:
        raise ValueError("it has no rows")
    for key in keys:
        value, shape = arrays[key], (count, *row_type[key].shape)
        flat = len(shape) < 3 and value.shape[:1] == shape[:1] and value.size == math.prod(shape)
        if value.shape != shape and not flat:
            raise ValueError(f"{key} has shape {value.shape}, not {shape}")
        if key in spaces.shapes and spaces.shapes[key].kind == "pixels" and value.dtype != np.uint8:
            raise ValueError(f"{key} is {value.dtype}, not uint8")
        if not is_finite(value):
            raise ValueError(f"{key} holds something other than finite numbers")
    shaped = {key: arrays[key].reshape(count, *row_type[key].shape) for key in keys}
    spaces.check(shaped)  # Before the cast to the stored types, which would wrap large ids around.
    rows = np.zeros(count, row_type)
    for key, value in shaped.items():
        rows[key] = value

    spaces.action.check(rows["action"][1:][~rows["is_first"][1:]])
    if np.any(rows["is_terminal"] & ~rows["is_last"]) or np.any(rows["is_last"][:-1] & ~rows["is_first"][1:]):
        raise ValueError(f"{', '.join(FLAGS)} contradict each other")
    return rows
