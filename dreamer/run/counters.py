"""How far a run has come, and what is due."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from dreamer.config import Config
from dreamer.rollout.episodes import Achievements
from dreamer.run.settings import BudgetSettings, ScheduleSettings

MAX_EVAL_SHARE = 0.25  # Of max_minutes, the most that is set aside for the final evaluation.


def updates_per_step(config: Config) -> Fraction:
    """What `train_ratio` asks for. As a fraction, it adds up without rounding errors."""
    return Fraction(str(config.train_ratio)) / (config.dataset.batch * config.dataset.length)


def steps_per_round(config: Config) -> int:
    """The agent steps between two rounds of updates, rounded down."""
    return max(1, math.floor(1 / updates_per_step(config))) if config.train_ratio else config.train_every


class Counters:
    """Carried from launch to launch through a checkpoint's `meta`, which is `saved`. `progress` is that of its weights.

    After a crash, `agent_steps` and `seconds` can be ahead of the checkpoint's.
    """

    def __init__(
        self,
        config: Config,
        saved: Mapping[str, Any],
        agent_steps: int,
        seconds: float,
        cpu_seconds: Callable[[], float] = time.process_time,
        progress: float = 0.0,
    ) -> None:
        self._config, self._budget, self._schedule = config, BudgetSettings.of(config), ScheduleSettings.of(config)
        self._started, self._cpu_seconds, self._rate = time.monotonic() - seconds, cpu_seconds, updates_per_step(config)
        self._seconds_allowed = 60 * self._budget.max_minutes or math.inf
        self.agent_steps, saved_steps = agent_steps, saved.get("agent_steps", 0)
        self.updates: int = saved.get("updates", 0)
        # The agent step up to which updates have been planned, and their number. It is None before learning begins.
        self.planned: tuple[int, int] | None = saved.get("planned") or (
            (saved_steps, self.updates) if self.updates else None
        )
        # Time whose work a crash has undone does not count against max_minutes.
        self._lost_seconds: float = saved.get("lost_seconds", 0.0) + seconds - saved.get("seconds", 0.0)
        self.evaluated_at: int = saved.get("evaluated_at", 0)  # In agent steps; 0 is never.
        self.eval_seconds: float | None = saved.get("eval_seconds")  # What the final evaluation is expected to take.
        self.worst_return: float | None = saved.get("worst_return")  # Of any evaluation.
        self.held_out_error: float | None = saved.get("held_out_error")  # The latest, in a run that learns a policy.
        self.longest_episode: int = saved.get("longest_episode", 0)  # Of those that have ended in training.
        self.recent_returns = deque(saved.get("recent_returns", ()), maxlen=config.target_episodes)
        self.achievements = Achievements("train", saved.get("achievements"))

        # Schedules follow a line from here to the budget's end. Only another budget draws a new line.
        self._progress, budget = progress, [config.steps, config.max_minutes]
        self._line = saved.get("schedule", {})
        if self._line.get("budget") != budget:
            spent = seconds - self._lost_seconds
            self._line = {"budget": budget, "progress": progress, "agent_steps": saved_steps, "seconds": spent}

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
            "cpu_seconds": round(self._cpu_seconds(), 2),
        }

    def to_json(self) -> dict[str, Any]:
        return {
            **self.line(),
            "planned": self.planned,
            "schedule": self._line,
            "lost_seconds": self._lost_seconds,
            "evaluated_at": self.evaluated_at,
            "eval_seconds": self.eval_seconds,
            "worst_return": self.worst_return,
            "held_out_error": self.held_out_error,
            "longest_episode": self.longest_episode,
            "recent_returns": list(self.recent_returns),
            "achievements": self.achievements.to_json(),
        }

    def updates_due(self, until: int | None = None) -> int:
        """The updates that are owed for the steps so far, or for those `until` an earlier one."""
        schedule, until = self._schedule, self.agent_steps if until is None else until
        steps, updates = self.planned or (until, 0)
        updates = max(updates, schedule.pretrain)
        if self._rate:  # Rounding both ends down carries a fraction of an update over into the next call.
            self.planned = until, updates + math.floor(until * self._rate) - math.floor(steps * self._rate)
        else:
            rounds = (until - steps) // schedule.train_every
            self.planned = steps + rounds * schedule.train_every, updates + rounds * schedule.train_steps
        return self.planned[1] - self.updates

    def progress(self, agent_steps: int | None = None) -> float:
        """What every schedule follows, now or at an earlier step. It rises to 1 with the budget that ends first."""
        line, steps = self._line, self.agent_steps if agent_steps is None else agent_steps
        by_steps = _share(line["agent_steps"], steps, self._budget.steps)
        by_time = _share(line["seconds"], self.seconds - self._lost_seconds, self._seconds_for_training())
        self._progress = max(self._progress, line["progress"] + (1 - line["progress"]) * max(by_steps, by_time))
        return self._progress

    def steps_left(self) -> int:
        return self._budget.steps - self.agent_steps

    def seconds_left(self) -> float:
        """Of max_minutes, or infinity."""
        return self._seconds_allowed - (self.seconds - self._lost_seconds)

    def out_of_time(self) -> bool:
        """Whether only the time for the final evaluation is left."""
        return self.seconds - self._lost_seconds >= self._seconds_for_training()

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

    def _seconds_for_training(self) -> float:
        if not (self._budget.max_minutes and self._config.eval_eps):
            return self._seconds_allowed
        most = MAX_EVAL_SHARE * self._seconds_allowed
        return self._seconds_allowed - (most if self.eval_seconds is None else min(most, self.eval_seconds))


def _share(start: float, now: float, end: float) -> float:
    return 1.0 if now >= end or start >= end else (now - start) / (end - start)


class Every:
    """True each time a count passes a multiple of `period`."""

    def __init__(self, period: float, start: float) -> None:
        self._period, self._passed = period, start // period

    def __call__(self, count: float) -> bool:
        before, self._passed = self._passed, count // self._period
        return self._passed > before
