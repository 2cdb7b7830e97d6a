"""Episodes as runs store them, and the copy that a run on data keeps of its dataset."""

import copy
import dataclasses
import functools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dreamer.common.errors import UserError
from dreamer.common.files import atomic_write, remove_partials
from dreamer.config import Config
from dreamer.data.source import Block, Source
from dreamer.envs.batches import decode_actions, decode_observations, nested
from dreamer.envs.spaces import Spaces
from dreamer.replay.episode_files import EpisodeFile, count_steps, find_files, named_files, rows_per_file, write_rows
from dreamer.replay.exchange import checked_files
from dreamer.replay.stored_episodes import episodes_in
from dreamer.storage import checkpoints
from dreamer.storage.run_folder import HELD_OUT
from dreamer.storage.stored_config import has_config

RECORD, PARTS = "data.json", ("episodes", HELD_OUT)
MAX_EPISODE_ROWS, MAX_EPISODE_BYTES = 250_000, 128e6  # A longer episode is read in parts.


class Folder(Source):
    """The files of a run, or loose ones, which were stored with `spaces`. A block is one episode, as stored."""

    def __init__(self, folder: Path, spaces: Spaces) -> None:
        self.spaces, self._parts = spaces, [find_files(folder)]
        if (folder / RECORD).is_file():
            self._parts.append(find_files(folder / HELD_OUT))

    @property
    def lengths(self) -> np.ndarray:  # type: ignore[override]
        return np.concatenate(self._lengths)

    @property
    def held_out(self) -> int:  # type: ignore[override]
        return sum(map(len, self._lengths[1:]))

    def blocks(self, spaces: Spaces) -> Iterator[Block]:
        for paths in self._parts:
            yield from self._episodes(paths, spaces)

    def spaces_for(self, config: Config) -> Spaces:
        return self.spaces

    def stored(self, block: Block, spaces: Spaces) -> Block:
        ours, theirs, action = self.spaces.action, spaces.action, block["action"]
        if ours.layout != theirs.layout or not np.array_equal(ours.range, theirs.range):
            action = np.zeros((len(action), theirs.size), np.float32)
            action[~block["is_first"]] = theirs.encode(ours.values(block["action"][~block["is_first"]]), 1)
        return {key: block[key] for key in spaces.shapes} | {"action": action}

    def in_units(self, block: Block) -> tuple[Any, Any]:
        observations = nested(self.spaces, decode_observations(self.spaces, block))
        return observations, decode_actions(self.spaces, block["action"])

    @functools.cached_property
    def _lengths(self) -> list[np.ndarray]:
        episodes = (self._episodes(paths, self.spaces) for paths in self._parts)
        return [np.array([len(rows["is_first"]) for rows in part], int) for part in episodes]

    def _episodes(self, paths: list[Path], spaces: Spaces) -> Iterator[Block]:
        """The files must have the observations of `spaces`, and their own actions and gaps."""
        if any(spaces.reading.categories.get(name, own) != own for name, own in self.spaces.reading.categories.items()):
            raise UserError(f"The text columns of {paths[0].parent} have other categories than the agent's.")
        expected = copy.copy(spaces)
        expected.action = self.spaces.action
        expected.reading = dataclasses.replace(spaces.reading, gaps=self.spaces.reading.gaps)
        max_rows = min(MAX_EPISODE_ROWS, MAX_EPISODE_BYTES / self.spaces.row_type().itemsize)
        for rows in episodes_in(checked_files(paths, expected), max_rows):
            if len(rows["is_first"]) > 1:  # Its start or its end may not have been stored.
                rows["is_first"][0] = rows["is_last"][-1] = True
                yield rows


def run_of(folder: Path) -> Path:
    """The run whose episodes these may be."""
    return folder.parent if folder.name in PARTS and not has_config(folder) else folder


def stored_spaces(folder: Path) -> Spaces | None:
    """Those of a run's episodes. Loose files do not say theirs."""
    run = run_of(folder)
    meta = read_record(run) or checkpoints.newest_meta(run)
    return checkpoints.stored_spaces(checkpoints.Checkpoint({}, meta), run) if meta else None


def read_record(run: Path) -> dict[str, Any]:
    """The `spaces` and the `fingerprint` of a run's data, or nothing unless its copy of them is whole."""
    try:
        record = json.loads((run / RECORD).read_bytes())
        return {key: record[key] for key in ("spaces", "fingerprint")}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{run / RECORD} is damaged: {error!r}. Delete it, and give the run its data again.") from None


def write_copy(run: Path, parts: Iterable[Iterable[np.ndarray]], spaces: Spaces, fingerprint: str) -> None:
    """Store the blocks of rows to train on, and those to hold out. The record comes last, and marks them whole."""
    remove_copy(run)
    for name, blocks in zip(PARTS, parts, strict=True):
        (run / name).mkdir(exist_ok=True)
        start = 0
        for rows in _in_files(blocks, rows_per_file(spaces.row_type())):
            write_rows(run / name / EpisodeFile(0, "data", start, len(rows), count_steps(rows)).name(), rows)
            start += len(rows)
    with atomic_write(run / RECORD) as file:
        file.write(json.dumps({"fingerprint": fingerprint, "spaces": spaces.to_json()}).encode())


def remove_copy(run: Path) -> None:
    (run / RECORD).unlink(missing_ok=True)
    for name in PARTS:
        remove_partials(run / name)
        for file in named_files(run / name):
            (run / name / file.name()).unlink()


def _in_files(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    waiting, count = [], 0
    for block in blocks:
        waiting.append(block)
        if (count := count + len(block)) >= size:
            rows, count = np.concatenate(waiting), count % size
            yield from rows[: len(rows) - count].reshape(-1, size)
            waiting = [rows[len(rows) - count :]]
    if count:
        yield np.concatenate(waiting)
