"""When a run saves, and what: its new rows, its newest weights, and the weights that evaluated best."""

import math
import statistics
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from dreamer.agents.base import Agent
from dreamer.common.callbacks import Callbacks
from dreamer.common.errors import DivergedError, UserError
from dreamer.config import Config
from dreamer.replay.archive import Archive
from dreamer.run.copies import snapshot
from dreamer.run.counters import Counters
from dreamer.storage import checkpoints

# A kill may cost a minute or a tenth of the budget, and saving 1% of the time. These leave room for the step in flight.
SECONDS, BUDGET_SHARE, TIME_SHARE = 50.0, 0.08, 0.008
MIN_STEPS, MIN_SECONDS = 100, 4.0  # A share of a tiny budget is not worth a checkpoint.


class Cadence:
    """Decides when the next checkpoint is due."""

    def __init__(self, config: Config, agent_steps: int, seconds: float) -> None:
        self._asked = config.save_every
        self._most_steps = max(MIN_STEPS, BUDGET_SHARE * config.steps)
        self._most_seconds = max(MIN_SECONDS, BUDGET_SHARE * 60 * (config.max_minutes or math.inf))
        self._period, self._costs = self._asked or SECONDS, deque[float](maxlen=5)
        self.restart(agent_steps, seconds)

    def restart(self, agent_steps: int, seconds: float) -> None:
        self._steps, self._seconds = agent_steps, seconds

    def took(self, seconds: float) -> None:
        """Large models are saved less often. The median ignores a disk that stalls once."""
        self._costs.append(seconds)
        self._period = self._asked or max(SECONDS, statistics.median_low(self._costs) / TIME_SHARE)

    def due(self, agent_steps: int, seconds: float) -> bool:
        waited = seconds - self._seconds
        return agent_steps - self._steps >= self._most_steps or waited >= min(self._period, self._most_seconds)


class Saver:
    """The store's jobs write files in order, so the rows that weights have seen are on the disk before them."""

    def __init__(
        self, config: Config, agent: Agent, archive: Archive, counters: Counters, callbacks: Callbacks
    ) -> None:
        self._config, self._agent, self._archive, self._counters = config, agent, archive, counters
        self._folder, self._callbacks, self._disk = Path(config.logdir), callbacks, archive.store.jobs
        self._cadence = Cadence(config, counters.agent_steps, counters.seconds)
        self._writing: Future | None = None
        self.best = checkpoints.best_score(self._folder)
        self.seconds = 0.0  # What this launch has spent on saving.

    def meta(self) -> dict[str, Any]:
        return {**self._counters.to_json(), "spaces": self._agent.spaces.to_json()}

    def save_if_due(self) -> None:
        self._disk.check()
        if self._cadence.due(self._counters.agent_steps, self._counters.seconds) and not self._busy():
            self._begin()

    def save(self) -> None:
        """Return once everything is on the disk."""
        self._begin()
        self._disk.join()
        self._disk.check()

    def keep_if_best(self, agent: Agent, score: checkpoints.Score, meta: Mapping[str, Any]) -> None:
        """`agent` has just played an evaluation, which began at `meta`."""
        if self.best is None or score.beats(self.best):
            self.best, began = score, time.monotonic()
            self._archive.flush()  # A run may resume from best.npz.
            self._disk.submit(self._write_best, snapshot(agent), {**meta, **score.to_json()}, began)

    def check_gradients(self, final: bool = False) -> None:
        """Weights whose updates keep failing must not be saved."""
        try:
            self._agent.check_gradients(final)
        except UserError as error:
            raise DivergedError(*error.args) from None

    def _busy(self) -> bool:
        return self._writing is not None and not self._writing.done()

    def _begin(self) -> None:
        began = time.monotonic()
        self._archive.flush()
        self.check_gradients()
        self._writing = self._disk.submit(self._write, snapshot(self._agent), self.meta(), began)
        # The wait is counted from here, so that a slow disk leaves time to train.
        self._cadence.restart(self._counters.agent_steps, self._counters.seconds)

    def _write(self, values: dict, meta: dict, began: float) -> None:
        path = checkpoints.save(self._folder, values, meta, self._config.keep_checkpoints)
        self._cadence.took(time.monotonic() - began)
        self._written(path, began)

    def _write_best(self, values: dict, meta: dict, began: float) -> None:
        checkpoints.write(path := self._folder / "checkpoints" / checkpoints.BEST, values, meta)
        self._written(path, began)

    def _written(self, path: Path, began: float) -> None:
        self.seconds += time.monotonic() - began
        self._callbacks.tell("on_checkpoint", path)
