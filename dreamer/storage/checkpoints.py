"""Checkpoints: .npz files with every variable by name, and a JSON `meta` entry with counters and spaces."""

import contextlib
import json
import math
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dreamer.common.errors import DivergedError, UserError, some
from dreamer.common.files import DAMAGED, atomic_write, read_arrays
from dreamer.envs.spaces import Spaces
from dreamer.storage import migrate
from dreamer.storage.run_folder import HELD_OUT
from dreamer.storage.stored_config import FORMAT

BEST = "best.npz"
LEVEL = 1.15  # A held-out error within this factor of the lowest has not risen.
MAX_META_BYTES = 500e6  # The bounds of large observation spaces are spelled out in it.
MAX_COMPRESSION = 20  # We do not compress checkpoints, and weights would shrink far less than this.
NUMBER = (int, float)
META_TYPES: dict[str, Any] = {
    "agent_steps": int,
    "updates": int,
    "seconds": NUMBER,
    "best_return": (*NUMBER, type(None)),
    "best_length": int,
    "planned": (list, type(None)),
    "schedule": dict,
}


class Checkpoint(NamedTuple):
    arrays: dict[str, np.ndarray]
    meta: dict[str, Any]


class Score(NamedTuple):
    """One evaluation, as best.npz records it."""

    mean: float  # The return, or in a run on data the held-out error with a minus sign.
    length: int = 0  # Of its longest episode.
    cut: int = 0  # How many of its episodes were cut before their end.

    def is_like(self, other: "Score") -> bool:
        """Two returns measure the same, unless one was cut at a length that the other went beyond."""
        return not ((self.cut and self.length < other.length) or (other.cut and other.length < self.length))

    def beats(self, other: "Score") -> bool:
        """Of unlike scores, the one that has seen more of its episodes counts."""
        return self.mean > other.mean if self.is_like(other) else self.length > other.length

    def to_json(self) -> dict[str, float]:
        return {"best_return": self.mean, "best_length": self.length, "best_cut": self.cut}


def numbered(folder: Path) -> list[Path]:
    """The files that are named as we name checkpoints, oldest first."""
    return sorted(path for path in (folder / "checkpoints").glob("*.npz") if re.fullmatch("[0-9]{12}", path.stem))


def write(path: Path, variables: Mapping[str, Any], meta: Mapping[str, Any]) -> None:
    if broken := [name for name, variable in variables.items() if not np.isfinite(variable).all()]:
        raise DivergedError(
            f"Training has diverged: {some(broken)} became NaN or infinite, so no checkpoint was written. "
            "Try --precision float32, a lower learning rate or the robust preset."
        )
    text = json.dumps({"format": FORMAT, "arrays": len(variables), **meta})
    with atomic_write(path) as file:  # savez copies one variable at a time.
        np.savez(file, allow_pickle=False, meta=text, **variables)


def save(folder: Path, variables: Mapping[str, Any], meta: Mapping[str, Any], keep: int) -> Path:
    """Add a checkpoint, and only then remove all but the newest `keep`. Files that we cannot read as ours stay."""
    path = folder / "checkpoints" / f"{meta['agent_steps']:012d}.npz"
    write(path, variables, meta)
    older = [other for other in reversed(numbered(folder)) if other < path and _meta_or_nothing(other)]
    for other in older[keep - 1 :]:
        other.unlink()
    return path


def read(path: Path) -> Checkpoint:
    """Raises one of `DAMAGED` unless the file is whole and finite."""
    arrays = read_arrays(path, max_bytes=MAX_COMPRESSION * path.stat().st_size + MAX_META_BYTES)
    meta = _parse_meta(path, arrays.pop("meta"))
    if meta.get("arrays", len(arrays)) != len(arrays):
        raise ValueError(f"it holds {len(arrays)} arrays, and was written with {meta['arrays']}")
    if broken := [name for name, array in arrays.items() if array.dtype.kind not in "biuf" or np.isnan(array).any()]:
        raise ValueError(f"{some(broken)} holds something other than numbers")
    return Checkpoint(arrays, meta)


def newest(folder: Path, best: bool = False) -> Checkpoint | None:
    """The newest checkpoint that is whole, which may be best.npz. None if the run has none at all."""
    paths = list((folder / "checkpoints").glob(BEST)) if best else _by_age(folder)
    for path in reversed(paths):
        try:
            return read(path)
        except DAMAGED as error:
            warnings.warn(f"Skipped the damaged checkpoint {path}: {error}", stacklevel=2)
    if paths:
        raise UserError(
            f"No checkpoint in {folder} is readable. Restore one, or learn anew from the run's episodes: "
            f"--logdir NEW --episodes_from {folder}"
        )
    return None


def required(folder: Path, best: bool | None = None) -> Checkpoint:
    """By default the newest, but of a run on data the best, since a model may go on to learn its data by heart.

    A policy goes on learning long after the held-out error has levelled off, so it stays the newest until that rises.
    """
    if best is None and (folder / HELD_OUT).is_dir() and (score := best_score(folder)):
        best = not (newest_meta(folder).get("held_out_error") or math.inf) <= LEVEL * -score.mean
    if checkpoint := newest(folder, bool(best)):
        return checkpoint
    raise UserError(f"{folder} has no {'best ' if best else ''}checkpoint yet.")


def newest_meta(folder: Path) -> dict[str, Any]:
    """The newest readable checkpoint's counters without its weights, or nothing."""
    return next(filter(None, map(_meta_or_nothing, reversed(_by_age(folder)))), {})


def best_score(folder: Path) -> Score | None:
    """The evaluation that best.npz had. Only that file knows it: it can be newer than every other checkpoint."""
    path = folder / "checkpoints" / BEST
    try:
        meta = read(path).meta
        return Score(meta["best_return"], meta.get("best_length", 0), meta.get("best_cut", 0))
    except FileNotFoundError:
        return None
    except DAMAGED as error:
        warnings.warn(f"{path} is damaged, so the next evaluation replaces it: {error}", stacklevel=2)
        return None


def stored_spaces(checkpoint: Checkpoint, source: Path) -> Spaces:
    try:
        return Spaces.from_json(checkpoint.meta["spaces"])
    except (LookupError, TypeError, ValueError, AssertionError) as error:  # Gymnasium's spaces use assertions.
        raise UserError(f"The checkpoint of {source} does not describe its spaces: {error!r}.") from None


def _by_age(folder: Path) -> list[Path]:
    """The numbered checkpoints and best.npz, oldest first. At the same step, the numbered one counts as newer."""
    steps, best = {path: int(path.stem) for path in numbered(folder)}, folder / "checkpoints" / BEST
    if meta := _meta_or_nothing(best):
        steps = {best: meta["agent_steps"], **steps}
    return sorted(steps, key=steps.__getitem__)


def _meta_or_nothing(path: Path) -> dict[str, Any]:
    with contextlib.suppress(*DAMAGED):
        return _parse_meta(path, read_arrays(path, {"meta"}, MAX_META_BYTES)["meta"])
    return {}


def _parse_meta(path: Path, text: np.ndarray) -> dict[str, Any]:
    meta = json.loads(str(text))
    if not isinstance(meta, dict) or "agent_steps" not in meta:
        raise ValueError("its meta entry lacks the run's counters")
    if wrong := [key for key, kind in META_TYPES.items() if key in meta and not isinstance(meta[key], kind)]:
        raise ValueError(f"its {wrong[0]} has the wrong type")
    if path.stem.isdecimal() and int(path.stem) != meta["agent_steps"]:
        raise ValueError(f"it is a copy of the one at {meta['agent_steps']:,} agent steps")
    return migrate.meta(meta)
