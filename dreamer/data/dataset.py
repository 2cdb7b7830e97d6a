"""Episodes to learn from or to validate on, which need no environment. See docs/data.md."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from dreamer.common.errors import UserError
from dreamer.data import episodes as arrays
from dreamer.data import folders, minari_store
from dreamer.data.source import Block, Source
from dreamer.envs.fields import MAX_MAGNITUDE
from dreamer.envs.nesting import assembled, joined, leaves, lookup
from dreamer.envs.spaces import Spaces

if TYPE_CHECKING:
    import pandas as pd

Names = str | Sequence[str]
HELD_OUT_SHARE, MIN_SHARE, MAX_SHARE = 0.1, 0.03, 0.34  # Of the steps.
MIN_STEPS = 20


class Dataset:
    """Made by its `from_` methods, or by `open`. It stays on disk, and is read a block at a time."""

    def __init__(self, source: Source, name: str = "") -> None:
        self.source, self.name, self.spaces = source, name, source.spaces
        self.observation_space, self.action_space = self.spaces.observation_space, self.spaces.action_space
        self._part: np.ndarray | None = None  # The ranges [N, 2] of the source's rows that it keeps, if not all.
        self._rewards: np.ndarray | None = None  # One for each of the source's rows, in the place of its own.

    @classmethod
    def from_episodes(
        cls,
        episodes: Iterable[Mapping[str, Any]],
        observation_space: gymnasium.Space | None = None,
        action_space: gymnasium.Space | None = None,
        *,
        known_ahead: Names = (),
    ) -> "Dataset":
        """Each episode has `observations` (T + 1 rows; an array or a dict of arrays) and `actions` (T rows).

        `rewards`, `terminations` and `truncations` (T rows each) are optional. NaN is a missing reading or reward.
        """
        read = arrays.spooled(arrays.checked(episodes, observation_space, action_space))
        return cls(arrays.Episodes(read, observation_space, action_space, known_ahead))

    @classmethod
    def from_frame(
        cls,
        frame: "pd.DataFrame",
        observations: Names | Mapping[str, Names],
        actions: Names,
        rewards: str | None = None,
        *,
        episode: str | None = None,
        time: Names | None = None,
        known_ahead: Names = (),
        timezone: str | None = None,
        action_space: gymnasium.Space | None = None,
    ) -> "Dataset":
        """A row holds readings, the action that was then taken, and the reward that this earned by the next row.

        The `observations` form one vector, or one for each key of a dict. Columns in `known_ahead` join them.
        `timezone` is that of times without an offset.
        """
        from dreamer.data import table, table_files

        time = table.own_time(frame, time)
        columns = table.Columns.of(observations, actions, rewards, episode, time, known_ahead, timezone)
        return cls(table.Table(table_files.frame_cells(frame, columns.all()), columns, action_space))

    @classmethod
    def from_file(cls, path: str | Path, *, action_space: gymnasium.Space | None = None, **columns: Any) -> "Dataset":
        """A CSV or Parquet file, with the `columns` that `from_frame` takes."""
        from dreamer.data import table, table_files

        path, named = Path(path).expanduser(), table.Columns.of(**columns)
        return cls(
            table.Table(table_files.file_cells(path, named.all(), named.episode), named, action_space), path.stem
        )

    @classmethod
    def from_minari(cls, dataset: Any, *, download: bool = False, known_ahead: Names = ()) -> "Dataset":
        """`dataset` is an id, or a dataset that Minari has loaded."""
        return cls(minari_store.read(dataset, download, known_ahead), getattr(dataset, "id", dataset))

    @classmethod
    def from_run(cls, folder: str | Path) -> "Dataset":
        """All that a run has stored. If it was trained on data, `split` gives what it has held out."""
        folder = Path(folder).expanduser()
        if not (spaces := folders.stored_spaces(folder)):
            raise UserError(
                f"{folder} is not a run folder with a checkpoint, so its spaces are not known. To learn from loose "
                "episode files, name their task: --task TASK --episodes_from FOLDER --offline True."
            )
        return cls(folders.Folder(folder, spaces))

    @classmethod
    def open(cls, data: str | Path, **columns: Any) -> "Dataset":
        """A table with its `columns`, a run folder or a Minari id."""
        path = Path(data).expanduser()
        if path.is_file():
            return cls.from_file(path, **columns)
        if not (path.is_dir() or minari_store.ID.fullmatch(str(data))):
            raise UserError(f"There is no file or folder {data}, and that is no Minari id either.")
        if columns:
            raise UserError(f"{data} is not a table, so it takes no {', '.join(columns)}.")
        return cls.from_run(path) if path.is_dir() else cls.from_minari(str(data))

    def __len__(self) -> int:
        return len(self._ranges())

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} episodes, {self.steps:,} steps)"

    @property
    def lengths(self) -> np.ndarray:
        """The steps of each episode."""
        return np.diff(self._ranges())[:, 0] - 1

    @property
    def steps(self) -> int:
        return int(self.lengths.sum())

    def blocks(self, spaces: Spaces | None = None) -> Iterator[np.ndarray]:
        """All rows as an agent with these `spaces` stores them, in record arrays of bounded size."""
        spaces = spaces or self.spaces
        self._check_signals(spaces)
        return (self.source.rows(block, spaces) for block in self._blocks(spaces))

    def episodes(self, spaces: Spaces | None = None) -> Iterator[np.ndarray]:
        """The same rows, as one record array [T + 1] for each episode."""
        spaces = spaces or self.spaces
        self._check_signals(spaces)
        return (self.source.rows(episode, spaces) for episode in _by_episode(self._blocks(spaces)))

    def split(self) -> tuple["Dataset", "Dataset"]:
        """What to train on, and what to hold out: every tenth episode, or the end if that would be far from a tenth."""
        ranges, steps = self._ranges(), self.lengths
        if self._part is None and (count := self.source.held_out):
            return self._only(ranges[:-count]), self._only(ranges[-count:])
        if self.steps < MIN_STEPS:
            raise UserError(f"The data have {self.steps} steps. To hold some out, at least {MIN_STEPS} are needed.")
        count = max(1, round(HELD_OUT_SHARE * len(ranges)))
        chosen = np.arange(1, count + 1) * len(ranges) // count - 1
        if MIN_SHARE <= steps[chosen].sum() / steps.sum() <= MAX_SHARE:
            return self._only(np.delete(ranges, chosen, 0)), self._only(ranges[chosen])
        beyond = np.cumsum(steps) - int((1 - HELD_OUT_SHARE) * steps.sum())
        last = np.argmax(beyond >= 0)
        cut = ranges[last, 1] - beyond[last]
        return self._only(np.minimum(ranges, cut)), self._only(np.maximum(ranges, cut))

    def with_reward(self, reward: Callable[[Any, Any], float]) -> "Dataset":
        """A copy in which each step earns `reward(observation, action)`, with the observation that it began in."""
        rewards = [np.zeros(0, np.float32)]
        for episode in _by_episode(self.source.blocks(self.spaces)):
            observations, actions = self.source.in_units(episode)
            steps = zip(_rows(self.observation_space, observations), _rows(self.action_space, actions, 1), strict=False)
            rewards.append(np.array([0, *(_earned(reward, *step) for step in steps)], np.float32))
        rewarded = copy.copy(self)
        rewarded._rewards = np.concatenate(rewards)
        gaps = [key for key in self.spaces.reading.gaps if key != "reward"]
        unknown = bool(np.isnan(rewarded._rewards).any())
        rewarded.spaces = self.spaces.with_reading(rewarded=True, gaps=gaps + ["reward"] * unknown)
        return rewarded

    def to_minari(self, dataset_id: str, **metadata: Any) -> Any:
        """Write a new Minari dataset, and return it. `metadata`, such as `author`, go to that library."""
        return minari_store.write(dataset_id, self._as_arrays(), self.spaces, metadata)

    def _as_arrays(self) -> Iterator[dict[str, Any]]:
        """The episodes in the form that `from_episodes` takes."""
        for episode in _by_episode(self._blocks(self.spaces)):
            observations, actions = self.source.in_units(episode)
            for path, space in leaves(self.observation_space):
                values = lookup(observations, path)
                if values is None or (isinstance(space, gymnasium.spaces.Discrete) and values.min() < space.start):
                    raise UserError(
                        f"Minari needs all of the observation {joined(path)}, and the data lack some of it."
                    )
            later = {path: lookup(actions, path)[1:] for path, _ in leaves(self.action_space)}
            yield {
                "observations": observations,
                "actions": assembled(self.action_space, later),
                "rewards": episode["reward"][1:],
                "terminations": episode["is_terminal"][1:],
                "truncations": (episode["is_last"] & ~episode["is_terminal"])[1:],
            }

    def _ranges(self) -> np.ndarray:
        if self._part is not None:
            return self._part
        stops = np.cumsum(self.source.lengths)
        return np.stack([stops - self.source.lengths, stops], 1)

    def _only(self, ranges: np.ndarray) -> "Dataset":
        part = copy.copy(self)
        part._part = ranges[ranges[:, 1] - ranges[:, 0] > 1]
        return part

    def _blocks(self, spaces: Spaces) -> Iterator[Block]:
        stop = 0
        starts, stops = (None, None) if self._part is None else np.ascontiguousarray(self._part.T)
        for block in self.source.blocks(spaces):
            rows = stop + np.arange(len(block["is_first"]))
            stop += len(rows)
            if self._rewards is not None:
                block = block | {"reward": self._rewards[rows]}
            if starts is None or stops is None:
                yield block
                continue
            which = np.searchsorted(starts, rows, "right") - 1
            if (kept := (which >= 0) & (rows < stops[which])).any():
                block = block | {"is_first": rows == starts[which], "is_last": rows == stops[which] - 1}
                yield {key: value[kept] for key, value in block.items()}

    def _check_signals(self, spaces: Spaces) -> None:
        """Arrays of the right shape may still hold other columns, or steps of another length."""
        ours, theirs = self.spaces.reading, spaces.reading
        names = [(ours.signal_names.get(key), theirs.signal_names.get(key)) for key in ours.signal_names]
        for own, other in [*names, (ours.action_names, theirs.action_names)]:
            if own and other and own != other:
                raise UserError(f"The data have the columns {', '.join(own)}, and the agent {', '.join(other)}.")
        if ours.time_step and theirs.time_step and abs(ours.time_step / theirs.time_step - 1) > 0.1:
            raise UserError(f"The data have a time step of {ours.time_step:g}, and the agent of {theirs.time_step:g}.")


def _by_episode(blocks: Iterable[Block]) -> Iterator[Block]:
    pieces: list[Block] = []
    for block in blocks:
        ends, start = (np.flatnonzero(block["is_last"]) + 1).tolist(), 0
        for stop in ends:
            pieces.append({key: value[start:stop] for key, value in block.items()})
            yield {key: np.concatenate([piece[key] for piece in pieces]) for key in block}
            pieces, start = [], stop
        pieces += [{key: value[start:] for key, value in block.items()}] if start < len(block["is_last"]) else []


def _rows(space: gymnasium.Space, values: Any, start: int = 0) -> Iterator[Any]:
    """Each element of `space` in arrays that have time first."""
    parts = {path: part for path, _ in leaves(space) if (part := lookup(values, path)) is not None}
    for row in zip(*(part[start:] for part in parts.values()), strict=True):
        yield assembled(space, dict(zip(parts, row, strict=True)))


def _earned(reward: Callable[[Any, Any], float], observation: Any, action: Any) -> float:
    """NaN stays, as the reward that a missing reading leaves unknown."""
    try:
        value = np.asarray(reward(observation, action), np.float64).item()
    except Exception as error:
        raise UserError(
            f"The reward function must give one number for {observation} and {action}: {error!r}"
        ) from error
    if abs(value) > MAX_MAGNITUDE:
        raise UserError(f"The reward function gives {value} for {observation} and {action}.")
    return value
