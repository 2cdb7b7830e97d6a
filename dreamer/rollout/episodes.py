"""Summing up episodes as their rows arrive."""

import functools
import re

import numpy as np

from dreamer.config import Config
from dreamer.envs.spaces import Row


class EpisodeStats:
    """One environment's return, length and `log_keys_*` values, under the authors' names."""

    def __init__(self, config: Config, mode: str) -> None:
        patterns = {kind: config[f"log_keys_{kind}"] for kind in ("sum", "mean", "max")}
        self._kinds = functools.cache(lambda key: [kind for kind in patterns if re.match(patterns[kind], key)])
        self._mode = mode

    def add(self, row: Row) -> dict[str, float] | None:
        """Returns the episode's figures at its last row."""
        if row["is_first"]:
            self._return, self._length = 0.0, -1
            self._totals: dict[str, tuple[float, int, float]] = {}  # Sum, count and maximum.
        self._return += row["reward"]
        self._length += 1
        for key, value in {**row["info"], **row}.items():
            if self._kinds(key) and not isinstance(value, dict):
                total, count, top = self._totals.get(key, (0.0, 0, -np.inf))
                self._totals[key] = total + float(np.sum(value)), count + np.size(value), max(top, float(np.max(value)))
        if not row["is_last"]:
            return None
        figures = {f"{self._mode}_return": self._return, f"{self._mode}_length": self._length}
        for key, (total, count, top) in self._totals.items():
            values = {"sum": total, "mean": total / count, "max": top}
            figures |= {f"{kind}_{self._mode}_{key}": values[kind] for kind in self._kinds(key)}
        return figures
