"""Episodes that leave or enter a run: demonstrations, offline data, and the files of the authors' DreamerV2."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dreamer.common.errors import UserError
from dreamer.envs.spaces import FLAGS, Row, Spaces
from dreamer.replay.episode_files import Arrays, as_records, find_files, parse_name, read_files, write_rows
from dreamer.replay.store import Store, to_records


def check_empty(folder: Path) -> None:
    if folder.expanduser().is_file() or any(folder.expanduser().glob("*.npz")):
        raise UserError(f"{folder} is a file or holds episodes already. Save to a new folder.")


def save_episode(folder: Path, spaces: Spaces, rows: Sequence[Row], number: int) -> None:
    """Add one file, named by its number and its steps."""
    path = folder.expanduser() / f"episode{number:06d}-{len(rows) - 1}.npz"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_rows(path, to_records(rows, spaces.row_type()))
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None


def fill_store(store: Store, folder: Path, spaces: Spaces, own_task: bool = True) -> None:
    """Add a folder's .npz files, or a run folder's, in the order of their names. The folder is only read.

    The rewards of another task become NaN, which means that they are not known.
    """
    streams: dict[tuple[str, int], str] = {}  # Where in the store a run's stream goes on, by its name and next row.
    for path, arrays in read_files(find_files(folder), spaces.row_type().names):
        try:
            rows = checked_records(arrays, store.row_type, spaces)
            _check_shifted(rows)
        except ValueError as error:
            raise UserError(f"{path} does not fit this task: {error}.") from None
        if not own_task:
            rows["reward"] = np.nan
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


def checked_records(arrays: Arrays, row_type: np.dtype, spaces: Spaces) -> np.ndarray:
    """A file's arrays as records. A ValueError says why they do not fit."""
    stored = as_records(arrays, spaces.row_type())
    rows = np.zeros(len(stored), row_type)  # A learner may add columns of its own.
    for key in stored.dtype.names or ():
        if key in spaces.shapes and spaces.shapes[key].kind == "pixels" and arrays[key].dtype != np.uint8:
            raise ValueError(f"{key} is {arrays[key].dtype}, not uint8")
        rows[key] = stored[key]
    # The arrays are checked as they came, since the cast to the stored types wraps large ids around.
    spaces.check({key: arrays[key].reshape(stored[key].shape) for key in spaces.shapes})
    spaces.action.check(rows["action"][1:][~rows["is_first"][1:]])
    if np.any(rows["is_terminal"] & ~rows["is_last"]) or np.any(rows["is_last"][:-1] & ~rows["is_first"][1:]):
        raise ValueError(f"{', '.join(FLAGS)} contradict each other")
    return rows


def _check_shifted(rows: np.ndarray) -> None:
    """Nothing leads to an episode's first observation. An action or a reward there must be one that follows it."""
    for key in ("action", "reward"):
        if rows[key][rows["is_first"]].any():
            raise ValueError(
                f"an episode's first {key} is not zero. A row must hold the action and the reward that led to its "
                "observation, so put a zero before the actions and the rewards, and the last observation at the end"
            )
