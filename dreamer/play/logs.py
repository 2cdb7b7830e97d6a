"""The held-out episodes of a run on data, in the place of a real environment."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import gymnasium
import numpy as np

from dreamer.common.errors import UserError
from dreamer.data.dataset import Dataset
from dreamer.envs.spaces import Row, Spaces
from dreamer.play.reality import Scene

NEXT_ACTION = "logs/next_action"


class Logs:
    """It has the methods of `Reality`. Logs cannot answer another action than their own, so `step` ignores it."""

    repeats, rendering_failure = True, None
    game: gymnasium.Env = gymnasium.Env()  # It has no names for its actions, and no pictures.

    def __init__(self, run: Path, spaces: Spaces) -> None:
        if not (run / "held_out").is_dir():
            raise UserError("This agent learned from data that its folder lacks. Name an environment with --task.")
        self._held_out, self._spaces = Dataset.from_run(run).split()[1], spaces
        self._seed: int | None = None

    def start(self, seed: int) -> Row:
        return self._row(seed, 0)

    def step(self, seed: int, history: Sequence[Row], action: np.ndarray) -> Row:
        return self._row(seed, len(history))

    def scene(self) -> Scene:
        return Scene(None, 0, None)

    def allows(self, row: Row, action: np.ndarray) -> bool:
        return True

    def close(self) -> None:
        pass

    def _row(self, seed: int, step: int) -> Row:
        """Seeds take the episodes in turn."""
        if seed != self._seed:
            episodes = self._held_out.episodes(self._spaces)
            self._seed, self._episode = seed, next(itertools.islice(episodes, seed % len(self._held_out), None))
        rows = self._episode[step : step + 2].copy()
        return {key: rows[key][0] for key in rows.dtype.names or ()} | {NEXT_ACTION: rows["action"][-1]}
