"""Checkpoints: .npz files with every variable by name, and a JSON `meta` entry with counters and spaces."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dreamer.errors import UserError
from dreamer.files import DAMAGED, atomic_write, read_arrays
from dreamer.storage.folder import FORMAT

BEST = "best.npz"


class Checkpoint(NamedTuple):
    arrays: dict[str, np.ndarray]
    meta: dict[str, Any]


def numbered(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted((folder / "checkpoints").glob("[0-9]*.npz"))


def write(path: Path, variables: Mapping[str, Any], meta: Mapping[str, Any]) -> None:
    with atomic_write(path) as file:  # savez copies one variable at a time.
        np.savez(file, allow_pickle=False, meta=json.dumps({"format": FORMAT, **meta}), **variables)


def save(folder: Path, variables: Mapping[str, Any], meta: Mapping[str, Any], keep: int) -> None:
    """Add a checkpoint, and only then remove all but the newest `keep`."""
    write(folder / "checkpoints" / f"{meta['agent_steps']:012d}.npz", variables, meta)
    for path in numbered(folder)[:-keep]:
        path.unlink()


def read(path: Path) -> Checkpoint:
    arrays = read_arrays(path)
    return Checkpoint(arrays, json.loads(arrays.pop("meta").item()))


def newest(folder: Path, best: bool = False) -> Checkpoint | None:
    """The newest checkpoint that is whole, or None if the run has written none."""
    paths = list((folder / "checkpoints").glob(BEST)) if best else numbered(folder)
    for path in reversed(paths):
        try:
            return read(path)
        except DAMAGED as error:
            warnings.warn(f"Skipped the damaged checkpoint {path}: {error}", stacklevel=2)
    if paths:
        raise UserError(f"No checkpoint in {folder} is readable. Restore one, or delete them to learn anew.")
    return None


def newest_meta(folder: Path) -> dict[str, Any]:
    """The newest checkpoint's counters without its weights, or nothing if it is missing or damaged."""
    try:
        return json.loads(read_arrays(numbered(folder)[-1], {"meta"})["meta"].item())
    except (IndexError, *DAMAGED):
        return {}


def required(folder: Path, best: bool = False) -> Checkpoint:
    if checkpoint := newest(folder, best):
        return checkpoint
    raise UserError(f"{folder} has no {'best ' * best}checkpoint yet.")


def restore(variables: Mapping[str, Any], arrays: Mapping[str, np.ndarray], source: Path) -> None:
    """Assign all of `variables`, or none if any does not fit."""
    problems = [
        f"{name} is {arrays[name].shape if name in arrays else 'missing'} there and {tuple(variable.shape)} here"
        for name, variable in variables.items()
        if name not in arrays or arrays[name].shape != tuple(variable.shape)
    ]
    if problems:
        more = f", and {len(problems) - 3} more" * (len(problems) > 3)
        raise UserError(f"The weights of {source} do not fit these settings: {'; '.join(problems[:3])}{more}.")
    for name, variable in variables.items():
        variable.assign(arrays[name])
