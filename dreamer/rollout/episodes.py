"""Summing up episodes as their rows arrive."""

import functools
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from dreamer.config import Config
from dreamer.envs.achievements import crafter_score, is_crafter, unlocked
from dreamer.envs.spaces import GOES_ON, SKIPPED, Row


class EpisodeStats:
    """One environment's return, length, achievements and `log_keys_*` values, under the authors' names."""

    def __init__(self, config: Config, mode: str) -> None:
        patterns = {kind: config[f"log_keys_{kind}"] for kind in ("sum", "mean", "max")}
        self._kinds = functools.cache(lambda key: [kind for kind in patterns if re.match(patterns[kind], key)])
        self._mode = mode

    def add(self, row: Row) -> dict[str, float] | None:
        """Returns the episode's figures at its last row. A game with several lives is one episode."""
        if row["is_first"]:
            if GOES_ON in row:
                return None
            self._return, self._length = 0.0, -1
            self._totals: dict[str, tuple[float, int, float]] = {}  # Sum, count and maximum.
        self._return += row["reward"]
        self._length += 1
        frames = (*row.get(SKIPPED, ()), {**row["info"], **row})
        for key, value in (item for frame in frames for item in frame.items()):
            if self._kinds(key) and key not in ("info", GOES_ON, SKIPPED):
                total, count, top = self._totals.get(key, (0.0, 0, -np.inf))
                self._totals[key] = total + float(np.sum(value)), count + np.size(value), max(top, float(np.max(value)))
        if not row["is_last"] or GOES_ON in row:
            return None
        figures = {f"{self._mode}_return": self._return, f"{self._mode}_length": self._length}
        figures |= {f"{self._mode}_achievement_{name}": value for name, value in unlocked(row["info"]).items()}
        for key, (total, count, top) in self._totals.items():
            values = {"sum": total, "mean": total / count, "max": top}
            figures |= {f"{kind}_{self._mode}_{key}": values[kind] for kind in self._kinds(key)}
        return figures


class Achievements:
    """Counts in how many episodes each achievement was reached. `saved` is an earlier `to_json()`."""

    def __init__(self, mode: str, saved: Mapping[str, Any] | None = None) -> None:
        self._mode = mode
        self._episodes: int = saved["episodes"] if saved else 0
        self._reached = Counter[str](saved["reached"] if saved else {})

    def add(self, figures: Mapping[str, float]) -> None:
        """Take in the figures of one episode."""
        prefix = f"{self._mode}_achievement_"
        self._episodes += 1
        self._reached.update({key.removeprefix(prefix): int(v) for key, v in figures.items() if key.startswith(prefix)})

    def score(self) -> dict[str, float]:
        """Crafter's score over the episodes so far, or nothing for another task."""
        if not is_crafter(self._reached):
            return {}
        rates = (count / self._episodes for count in self._reached.values())
        return {f"{self._mode}_crafter_score": crafter_score(rates)}

    def to_json(self) -> dict[str, Any]:
        return {"episodes": self._episodes, "reached": dict(self._reached)}
