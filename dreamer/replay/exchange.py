"""Episodes that leave or enter a run: demonstrations, offline data, and the files of the authors' DreamerV2."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dreamer.common.errors import UserError
from dreamer.envs.spaces import FLAGS, Row, Spaces
from dreamer.replay.episode_files import Arrays, as_records, read_files, write_rows
from dreamer.replay.store import to_records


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


def checked_files(paths: list[Path], spaces: Spaces) -> Iterator[tuple[Path, Arrays]]:
    """The arrays that `spaces` store, from each file. One that does not fit is refused by name."""
    row_type = spaces.row_type()
    for path, arrays in read_files(paths, row_type.names):
        try:
            rows = checked_records(arrays, row_type, spaces)
            _check_shifted(rows)
        except ValueError as error:
            raise UserError(f"{path} does not fit this task: {error}.") from None
        yield path, {key: rows[key] for key in row_type.names or ()}


def checked_records(arrays: Arrays, row_type: np.dtype, spaces: Spaces) -> np.ndarray:
    """A file's arrays as records. A ValueError says why they do not fit."""
    rows = as_records(arrays, row_type, spaces.reading.gaps)
    for key, shape in spaces.shapes.items():
        if shape.kind == "pixels" and arrays[key].dtype != np.uint8:
            raise ValueError(f"{key} is {arrays[key].dtype}, not uint8")
    # The arrays are checked as they came, since the cast to the stored types wraps large ids around.
    spaces.check({key: arrays[key].reshape(rows[key].shape) for key in spaces.shapes})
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
