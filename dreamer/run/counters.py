"""How far a run has come, and what is due."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import psutil

from dreamer.config import Config
from dreamer.rollout.episodes import Achievements
from dreamer.run.settings import BudgetSettings, ScheduleSettings

WORKER_POLL_SECONDS = 5  # Listing the workers' processes is too slow for every line of metrics.


def updates_per_step(config: Config) -> Fraction:
    """What `train_ratio` asks for. As a fraction, it adds up without rounding errors."""
    return Fraction(str(config.train_ratio)) / (config.dataset.batch * config.dataset.length)


def steps_per_round(config: Config) -> int:
    """The agent steps between two rounds of updates, rounded down."""
    return max(1, math.floor(1 / updates_per_step(config))) if config.train_ratio else config.train_every


class Counters:
    """Carried from launch to launch through a checkpoint's `meta`."""

    def __init__(
        self, config: Config, saved: Mapping[str, Any], agent_steps: int, seconds: float, cpu_seconds: float = 0.0
    ) -> None:
        self._config, self._budget, self._schedule = config, BudgetSettings.of(config), ScheduleSettings.of(config)
        self.agent_steps = agent_steps
        self.saved_steps: int = saved.get("agent_steps", 0)  # After a crash, the run is ahead of its checkpoint.
        self.updates: int = saved.get("updates", 0)
        self.best_return: float | None = None  # That of best.npz.
        self.evaluated_at: int = saved.get("evaluated_at", 0)  # In agent steps; 0 is never.
        self.recent_returns = deque(saved.get("recent_returns", ()), maxlen=config.target_episodes)
        self.achievements = Achievements("train", saved.get("achievements"))
        self._started = time.monotonic() - seconds
        self._cpu = CpuClock(cpu_seconds)
        self._rate = updates_per_step(config)
        self._origin: tuple[int, int] | None = None

    def __str__(self) -> str:
        return f"{self.agent_steps:,} agent steps and {self.updates:,} updates"

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def line(self) -> dict[str, float]:
        """What every line of metrics starts with."""
        frames = self.agent_steps * self._config.action_repeat
        return {
            "step": frames,
            "agent_steps": self.agent_steps,
            "updates": self.updates,
            "seconds": round(self.seconds, 2),
            "cpu_seconds": round(self._cpu.seconds(), 2),
        }

    def to_json(self) -> dict[str, Any]:
        kept = {"best_return": self.best_return, "evaluated_at": self.evaluated_at}
        episodes = {"recent_returns": list(self.recent_returns), "achievements": self.achievements.to_json()}
        return {**self.line(), **kept, **episodes}

    def updates_due(self) -> int:
        """Counted from this launch's first call, so that updates lost in a crash are not made up in a burst."""
        schedule = self._schedule
        if self._origin is None:
            self._origin = self.agent_steps, max(self.updates, schedule.pretrain)
        steps, updates = self._origin
        if self._rate:  # Rounding both ends down carries a fraction of an update over into the next launch.
            updates += math.floor(self.agent_steps * self._rate) - math.floor(steps * self._rate)
        else:
            updates += (self.agent_steps - steps) // schedule.train_every * schedule.train_steps
        return updates - self.updates

    def progress(self) -> float:
        """The share of the run that is done, which every schedule follows."""
        return min(1.0, self.agent_steps / self._budget.steps)

    def steps_left(self) -> int:
        return self._budget.steps - self.agent_steps

    def out_of_time(self) -> bool:
        return 0 < 60 * self._budget.max_minutes <= self.seconds

    def spent_budget(self) -> str | None:
        """The budget that has run out, in words."""
        budget, returns = self._budget, self.recent_returns
        if self.agent_steps >= budget.steps:
            return f"steps ({budget.steps:,} agent steps)"
        if self.out_of_time():
            return f"max_minutes ({budget.max_minutes:g})"
        if len(returns) == returns.maxlen and sum(returns) / len(returns) >= budget.target_return:
            return f"target_return ({budget.target_return:g} over {len(returns)} episodes)"
        return None

    def finished(self) -> bool:
        """Whether a budget is spent and the final evaluation is done too."""
        return bool(self.spent_budget()) and (self.evaluated_at == self.agent_steps or not self._config.eval_eps)


class CpuClock:
    """The CPU time of this process and its workers on this machine, counted on from `start`."""

    def __init__(self, start: float) -> None:
        self._start, self._offset = time.monotonic(), start - time.process_time()
        self._first = self._worker_seconds()
        self._latest = dict(self._first)  # A worker that has ended keeps its last reading.
        self._workers, self._poll_due = 0.0, Every(WORKER_POLL_SECONDS, 0)

    def seconds(self) -> float:
        if self._poll_due(time.monotonic() - self._start):
            self._latest |= self._worker_seconds()
            self._workers = sum(self._latest.values()) - sum(self._first.values())
        return self._offset + time.process_time() + self._workers

    def _worker_seconds(self) -> dict[psutil.Process, float]:
        seconds = {}
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                seconds[child] = sum(child.cpu_times()[:2])  # User and system time.
        return seconds


class Every:
    """True each time a count passes a multiple of `period`."""

    def __init__(self, period: float, start: float) -> None:
        self._period, self._passed = period, start // period

    def __call__(self, count: float) -> bool:
        before, self._passed = self._passed, count // self._period
        return self._passed > before
