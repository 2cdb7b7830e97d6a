"""A table as episodes. Row t holds readings, the action that was then taken, and the reward that this earned.

table row     0    1    2              stored row    0    1    2
readings      o0   o1   o2             observation   o0   o1   o2
action        a0   a1   unused         action        0    a0   a1
reward        r0   r1   unused         reward        0    r0   r1

The cells are read once, into a temporary file. Memory holds only the order of the rows.
"""

import warnings
import zoneinfo
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow
from gymnasium import spaces as gym

from dreamer.common.errors import UserError
from dreamer.data import clock
from dreamer.data.cells import CellError, Ids, Times, Values, text
from dreamer.data.source import Block, Source, Spool, float_type, observed_box, with_known_ahead
from dreamer.data.table_files import CHUNK_CELLS, Cells
from dreamer.envs.logged_fields import MISSING, codes
from dreamer.envs.nesting import Path
from dreamer.envs.reading import Reading
from dreamer.envs.spaces import Spaces

MAX_ROWS = 50_000_000  # Ordering them takes about 60 bytes each.
FAR = 100  # An action's range may be so many times that of its middle 98%. Beyond lies a code such as -9999.
MAX_LEVELS = 16  # An action of more consecutive whole numbers than this is continuous.


def _names(names: Any) -> list[str]:
    listed = [] if names is None else [names] if isinstance(names, str | int) else names
    return [str(name).strip() for name in listed]


class Columns(NamedTuple):
    """The arguments of `Dataset.from_frame`, as lists of names."""

    observations: list[str] | dict[str, list[str]]
    actions: list[str]
    rewards: list[str]
    episode: list[str]
    time: list[str]  # A date and a time of day may be two columns.
    known_ahead: list[str]
    timezone: str | None

    @classmethod
    def of(
        cls,
        observations: Any = None,
        actions: Any = None,
        rewards: Any = None,
        episode: Any = None,
        time: Any = None,
        known_ahead: Any = None,
        timezone: str | None = None,
    ) -> Self:
        grouped = isinstance(observations, Mapping)
        observed = {str(key): _names(names) for key, names in observations.items()} if grouped else _names(observations)
        columns = cls._make([observed, *map(_names, (actions, rewards, episode, time, known_ahead)), timezone])
        if not (observed and columns.actions) or len(columns.rewards) > 1 or len(columns.episode) > 1:
            raise UserError(
                "Name the table's columns: observations, actions, and at most one each as rewards and episode."
            )
        named = [*(name for names in columns.groups().values() for name in names), *columns.actions]
        if twice := [name for name in named if named.count(name) > 1]:
            raise UserError(f"The column {twice[0]} is named twice among the observations and the actions.")
        try:
            zoneinfo.ZoneInfo(timezone or "UTC")
        except (LookupError, ValueError, OSError):
            raise UserError(f"There is no timezone {timezone}. Name one such as Europe/Berlin.") from None
        return columns

    def groups(self) -> dict[Path, list[str]]:
        """The columns of each vector. Those that are known ahead and in none of them go to the last."""
        named = self.observations
        groups: dict[Path, list[str]] = (
            {(key,): named[key] for key in named} if isinstance(named, dict) else {(): named}
        )
        others = [name for name in self.known_ahead if not any(name in names for names in groups.values())]
        return groups | {(last := list(groups)[-1]): groups[last] + others}

    def values(self) -> list[str]:
        observed = (name for names in self.groups().values() for name in names)
        return list(dict.fromkeys([*observed, *self.actions, *self.rewards]))

    def all(self) -> list[str]:
        return list(dict.fromkeys([*self.values(), *self.episode, *self.time]))


class Table(Source):
    def __init__(self, cells: Cells, columns: Columns, action_space: gym.Space | None) -> None:
        self._columns, self._origin, self._spool = columns, cells.origin, Spool()
        self._readers = {name: Values(cells.decimal, name not in columns.rewards) for name in columns.values()}
        try:
            goes_on, time_step = self._order(*self._read(cells))
            self._cut(goes_on)
            self.spaces = self._spaces(action_space, time_step)
        except CellError as error:
            raise UserError(f"{self._origin}, {error}") from None

    def blocks(self, spaces: Spaces) -> Iterator[Block]:
        columns, size = self._columns, max(1, CHUNK_CELLS // len(self._readers))
        for start in range(0, len(self._rows), size):
            rows = np.arange(start, min(start + size, len(self._rows)))
            is_first = self._is_first[rows]
            before = rows - ~is_first  # An episode's first row has no action, so its own stands in.
            block: Block = {
                path: np.stack([self._take(name, rows) for name in names], 1, dtype=self._types[path])
                for path, names in self._vectors.items()
            }
            block |= {path: self._coded(path[0], rows, spaces).astype(np.int64) for path in self._categories}
            yield block | {
                "action": np.stack([self._coded(name, before, spaces) for name in columns.actions], 1),
                "reward": self._take(columns.rewards[0], before) if columns.rewards else np.full(len(rows), np.nan),
                "is_first": is_first,
                "is_last": self._is_first[(rows + 1) % len(self._rows)],
                "is_terminal": np.zeros(len(rows), bool),
            }

    # Reading the cells

    def _read(self, cells: Cells) -> tuple[np.ndarray, np.ndarray | None]:
        """Spool the values, and return each row's episode and time."""
        columns, ids, times = self._columns, Ids(), Times(cells.decimal)
        episodes, seconds, starts = [], [], [0]
        for chunk in (chunk for chunk in cells.chunks if len(chunk)):
            starts.append(starts[-1] + len(chunk))
            if starts[-1] > MAX_ROWS:
                raise UserError(f"{self._origin} has more than {MAX_ROWS:,} rows. Give it to from_episodes in parts.")
            values = [read(chunk[name]) for name, read in self._readers.items()]
            self._spool.add(np.stack([*values, chunk.index.to_numpy(np.float64)]))
            episodes.append(ids(chunk[columns.episode[0]]) if columns.episode else np.zeros(len(chunk), np.int32))
            if columns.time:
                first, *others = (chunk[name] for name in columns.time)
                seconds.append(times(text(first).str.cat(list(map(text, others)), " ") if others else first))
        if not episodes:
            raise UserError(f"{self._origin} has no rows.")
        pyarrow.default_memory_pool().release_unused()
        self._starts, self._rows, self._local = np.array(starts), np.arange(starts[-1], dtype=np.int32), times.local
        found = np.concatenate(episodes)
        if not columns.time:
            return found, None
        return ids.ranks()[found] if columns.episode else found, np.concatenate(seconds)

    def _take(self, name: str | None, rows: Any = slice(None)) -> np.ndarray:
        """A chunk lies in the spool as [column, row]. Its last column, None, has the numbers that name the rows."""
        columns, rows = [*self._readers, None], self._rows[rows]
        firsts = self._starts[:-1] * (len(columns) - 1) + columns.index(name) * np.diff(self._starts)
        return self._spool.take(firsts[np.searchsorted(self._starts, rows, "right") - 1] + rows)

    def _coded(self, name: str, rows: np.ndarray, spaces: Spaces) -> np.ndarray:
        """A column's values, with text as the index of its label among those that `spaces` know."""
        values, labels = self._take(name, rows), self._readers[name].labels
        if not labels:
            return values
        known = spaces.reading.categories.get(name, sorted(labels))
        seen, which = np.unique(np.nan_to_num(values, nan=MISSING).astype(int), return_inverse=True)
        return codes(np.array([*labels, ""])[seen], name, known)[which].astype(np.float64)

    def _fail(self, row: Any, column: str, problem: str) -> CellError:
        return CellError(int(self._take(None, row)), column, problem)

    # Finding the episodes

    def _order(self, episodes: np.ndarray, times: np.ndarray | None) -> tuple[np.ndarray, float]:
        """Sort the rows. Returns whether each is one step before the next, and how long a step is."""
        if times is None:
            if (back := np.flatnonzero(np.diff(episodes) < 0)).size:
                problem = "an earlier episode comes back. Name a time column, or give each episode its own id."
                raise self._fail(back[0] + 1, self._columns.episode[0], problem)
            return np.diff(episodes) == 0, 0.0
        if np.sum(times[1:] < times[:-1]) > 0.9 * len(times):  # The newest row comes first.
            self._rows, episodes, times = self._rows[::-1], episodes[::-1], times[::-1]
        if self._local and (zone := self._columns.timezone):
            times = clock.in_zone(times, episodes, zone)
            if (skipped := np.flatnonzero(np.isnan(times))).size:
                raise self._fail(skipped[0], self._columns.time[0], f"the clocks of {zone} skip this time.")
        elif self._local:
            times = clock.without_daylight_saving(times, episodes)
        order, steps, usual = clock.steps_between(times, episodes)
        self._rows = self._rows[order]
        steps = self._without_repeats(steps)
        self._name_uneven(steps, usual)
        return steps <= clock.GAP * usual, usual

    def _without_repeats(self, steps: np.ndarray) -> np.ndarray:
        """A row that was written twice counts once."""
        twice = np.flatnonzero(steps == 0)
        for name in self._readers if len(twice) else ():
            first, second = self._take(name, twice), self._take(name, twice + 1)
            if (differing := twice[(first != second) & ~(np.isnan(first) & np.isnan(second))]).size:
                problem = f"row {self._take(None, differing[0]):.0f} has the same time, and another {name}."
                hint = (
                    "If they are of different episodes, name that column. If the clocks went back, give the timezone."
                )
                raise self._fail(differing[0] + 1, self._columns.time[0], f"{problem} {hint}")
        self._rows = np.delete(self._rows, twice + 1)
        return np.delete(steps, twice)

    def _name_uneven(self, steps: np.ndarray, usual: float) -> None:
        irregular = np.abs(steps - usual) > clock.UNEVEN * usual
        uneven = np.flatnonzero(irregular & (steps <= clock.GAP * usual))
        if not len(uneven):
            return
        problem = f"the time step is uneven, {steps[uneven[0]]:g} where it is usually {usual:g}."
        problem += f" That is so for {len(uneven):,} of {len(steps):,} steps."
        if irregular.sum() > len(steps) / 2:
            raise self._fail(uneven[0] + 1, self._columns.time[0], f"{problem} Resample the table to one step.")
        self._warn(uneven[0] + 1, self._columns.time[0], f"{problem} The model takes them all for equal.")

    def _cut(self, goes_on: np.ndarray) -> None:
        """An episode also ends at a row whose action is missing. Rows that are left on their own are dropped."""
        for name in self._columns.actions:
            missing = np.isnan(self._take(name)[:-1]) & goes_on
            if missing.any():
                problem = f"the action is missing, as in {missing.sum():,} rows in all. An episode ends at each."
                self._warn(missing.argmax(), name, problem)
            goes_on = goes_on & ~missing
        is_first, is_last = np.append(True, ~goes_on), np.append(~goes_on, True)
        kept = ~(is_first & is_last)
        if not kept.any():
            raise UserError(f"{self._origin} has no row with an action that is followed by another of its episode.")
        self._rows, self._is_first = self._rows[kept], is_first[kept]
        self.lengths = np.diff(np.flatnonzero(self._is_first), append=len(self._rows))

    def _warn(self, row: Any, column: str, problem: str) -> None:
        warnings.warn(f"{self._origin}, {self._fail(row, column, problem)}", stacklevel=6)

    # Inferring the spaces

    def _spaces(self, action_space: gym.Space | None, time_step: float) -> Spaces:
        columns, acting = self._columns, np.flatnonzero(~self._is_first) - 1
        labels = {name: sorted(read.labels) for name, read in self._readers.items() if read.labels}
        observation_space, with_gaps = self._observation_space(labels)
        rewards = self._known(columns.rewards[0], acting) if columns.rewards else np.array(np.nan)
        reading = Reading(
            action_names=columns.actions,
            categories=labels,
            bounds_inferred=action_space is None,
            rewarded=bool(columns.rewards),
            time_step=time_step,
            columns=columns._asdict(),
        )
        action_space = self._action_space(acting) if action_space is None else action_space
        spaces = Spaces(observation_space, action_space, (64, 64), reading)
        self._check_actions(spaces, acting)
        keys = {field.path: key for key, field in spaces.observation.fields.items()}
        spaces = spaces.with_reading(
            signal_names={keys[path]: names for path, names in self._vectors.items()},
            gaps=[keys[path] for path in with_gaps] + ["reward"] * bool(np.isnan(rewards).any()),
        )
        return with_known_ahead(spaces, [keys[name,] if name in labels else name for name in columns.known_ahead])

    def _known(self, name: str, rows: Any = slice(None)) -> np.ndarray:
        if np.isnan(values := self._take(name, rows)).all():
            raise UserError(f"{self._origin} has no value in its column {name}. Leave that out.")
        return values

    def _observation_space(self, labels: Mapping[str, Sequence[str]]) -> tuple[gym.Space, list[Path]]:
        """Each text column is a key of its own. Also returns the vectors that have missing readings."""
        groups = self._columns.groups()
        self._categories: list[Path] = [(name,) for names in groups.values() for name in names if name in labels]
        self._vectors, self._types = dict[Path, list[str]](), dict[Path, Any]()
        parts: dict[Path, gym.Space] = {}
        with_gaps = []
        for path, names in groups.items():
            if not (names := [name for name in names if name not in labels]):
                continue
            path = path or (("state",) if self._categories else ())
            path = (f"{path[0]}_values",) if path in self._categories else path
            facts = [(np.nanmin(x), np.nanmax(x), np.isnan(x).any()) for x in map(self._known, names)]
            low, high, missing = np.transpose(facts)
            self._vectors[path], self._types[path] = names, float_type(low, high)
            parts[path] = gym.Box(-np.inf, np.inf, (len(names),), self._types[path])
            with_gaps += [path] * bool(missing.any())
        parts |= {path: gym.Discrete(len(labels[path[0]])) for path in self._categories}
        return parts[()] if () in parts else gym.Dict([(path[0], part) for path, part in parts.items()]), with_gaps

    def _action_space(self, rows: np.ndarray) -> gym.Space:
        """Text, and a few consecutive whole numbers, are choices. Any other column is continuous within its values."""
        names, facts = self._columns.actions, []
        for name in names:
            if labels := self._readers[name].labels:
                facts.append((0, len(labels) - 1, True))
                continue
            values = self._take(name, rows)
            low, high = values.min(), values.max()
            usual = np.quantile(values, [0.01, 0.5, 0.99])
            if 0 < FAR * np.ptp(usual) < high - low:
                far = np.abs(values - usual[1]).argmax()
                problem = f"{values[far]:g} is so far from the other actions that they would all look alike."
                raise self._fail(rows[far], name, f"{problem} Empty the cell, or give the action_space that is meant.")
            levels = 0 < high - low < MAX_LEVELS and np.array_equal(np.unique(values), np.arange(int(low), high + 1))
            facts.append((low, high, levels))
        low, high, chosen = np.transpose(facts).astype(np.float64)
        if not chosen.any():
            return observed_box(low, high)
        counts, starts = (high - low + 1).astype(int), low.astype(int)
        if chosen.all() and len(names) > 1:
            return gym.MultiDiscrete(counts, start=starts)
        parts = [
            gym.Discrete(counts[at], start=starts[at]) if chosen[at] else observed_box(low[at], high[at])
            for at in range(len(names))
        ]
        return gym.Dict(list(zip(names, parts, strict=True))) if len(names) > 1 else parts[0]

    def _check_actions(self, spaces: Spaces, rows: np.ndarray) -> None:
        codec, names = spaces.action, self._columns.actions
        if codec.range.shape[1] != len(names):
            raise UserError(f"The action_space {codec.space} does not have one entry for each of {', '.join(names)}.")
        for start in range(0, len(rows), CHUNK_CELLS // len(names)):
            part = rows[start : start + CHUNK_CELLS // len(names)]
            values = np.stack([self._coded(name, part, spaces) for name in names], 1)
            for row, entry in np.argwhere(codec.outside(values))[:1]:
                raise self._fail(part[row], names[entry], f"{values[row, entry]:g} is outside {codec.space}.")


def own_time(frame: Any, time: Any) -> Any:
    """A frame that is indexed by time has a time column without naming one."""
    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"from_frame takes a pandas frame, not a {type(frame).__name__}. For a file, use from_file.")
    return (frame.index.name or "index") if time is None and isinstance(frame.index, pd.DatetimeIndex) else time
