"""The training loop, which is the same for every agent."""

import contextlib
import dataclasses
from concurrent.futures import Future
from pathlib import Path

from dreamer.agents.base import Agent
from dreamer.backend.device import explaining_device_errors
from dreamer.common.background import Jobs
from dreamer.common.callbacks import Callbacks
from dreamer.common.errors import DivergedError, UserError
from dreamer.config import Config
from dreamer.replay.archive import Archive
from dreamer.rollout.collector import Collector
from dreamer.run.copies import snapshot
from dreamer.run.counters import Counters, Every
from dreamer.run.evaluator import Evaluator
from dreamer.run.pipeline import Batches
from dreamer.run.progress import Progress
from dreamer.run.reporter import Reporter
from dreamer.run.settings import ScheduleSettings
from dreamer.run.signals import StopRequest
from dreamer.storage import checkpoints

LOG_SECONDS = 45  # Below a minute, so that a slow update does not delay a log beyond one.


@dataclasses.dataclass
class Loop:
    config: Config
    folder: Path
    agent: Agent
    collector: Collector
    archive: Archive
    batches: Batches
    counters: Counters
    reporter: Reporter
    evaluator: Evaluator | None
    progress: Progress
    disk: Jobs  # Compresses rows, draws pictures and writes files, in order.
    stop: StopRequest
    callbacks: Callbacks
    imported: int  # Steps from `episodes_from`. They count towards the prefill, and towards nothing else.

    def __post_init__(self) -> None:
        # These are read on every step, and a typed group answers several times as fast as the config.
        self._schedule, self._save_every = ScheduleSettings.of(self.config), self.config.save_every
        self._missing = 1  # Of the prefill. Once it is 0, it stays so.
        self._saving: Future | None = None  # The latest checkpoint.

    def run(self) -> str | None:
        """Train until a budget is spent, and return which. A stop request returns None."""
        try:
            with explaining_device_errors():
                return self._run()
        except DivergedError:  # The episodes are sound, but the weights must not replace a checkpoint's.
            self.archive.flush()
            raise
        except (Exception, SystemExit):  # An environment's failure leaves the agent sound.
            with contextlib.suppress(UserError, OSError):
                if self.has_begun():
                    self.save()
            raise

    def has_begun(self) -> bool:
        """Whether the run has any work that could be lost."""
        return bool(self.archive.total or self.counters.updates)

    def _run(self) -> str | None:
        config, counters = self.config, self.counters
        self._log_by_steps = Every(config.log_every, counters.agent_steps)
        self._log_by_time = Every(LOG_SECONDS, counters.seconds)
        self._saved_at = counters.seconds
        eval_due, looked = Every(config.eval_every, counters.agent_steps), counters.evaluated_at > 0
        self.agent.set_step(counters.agent_steps)
        self._log_lost_steps()

        while not self.stop() and not self._spent():
            self.stop.unless_stuck(self.collector.start, not self._trained(), self._steps_wanted())
            self.train()  # Environments on a thread or in other processes step meanwhile.
            if not self.stop.stuck:
                self.stop.unless_stuck(self.collector.wait)
            if self.stop.stuck:
                break
            episodes = self.collector.finish()
            counters.agent_steps = self.archive.total
            for figures in episodes:
                self.reporter.episode(figures)
            if self.batches.sampler.on_policy:  # The next step must come from the new weights.
                self.train()
            if self._spent():  # The final evaluation follows.
                break
            self._record_evaluation()
            evaluating = self.evaluator is not None and self.evaluator.busy
            if not evaluating and eval_due(counters.agent_steps) and self._trained():
                self.log_predictions()
                self.evaluate(config.eval_eps)
            elif counters.updates and not looked:  # A first look, so that the user need not wait for videos.
                self.log_predictions()
                self.evaluate(min(config.eval_eps, 1))
            looked = counters.updates > 0
            self.keep_records()

        self.train()
        self.log_predictions()
        self.reporter.scalars(self.archive.store, self.collector)
        if not self.stop():
            self._check_gradients(final=True)
            self.save()  # The evaluation may take long.
            self._wait_for_evaluation()
            self.evaluate(config.eval_eps)
            self._wait_for_evaluation()
        self.save()
        return None if self.stop() else self._spent()

    def train(self) -> None:
        """Make the updates that are due."""
        counters = self.counters
        if self._prefill_missing():
            return
        sampler, scheduled = self.batches.sampler, counters.updates_due()
        if scheduled > 0 or sampler.on_policy:
            self.archive.settle()
        for _ in range(sampler.due(scheduled)):
            if self.stop() or counters.out_of_time():
                return
            self.agent.set_step(counters.agent_steps)
            self.agent.set_progress(counters.progress())
            metrics, writes = self.agent.update(self.batches.next())
            self.reporter.update(metrics)
            self.batches.write_back(writes)
            counters.updates += 1
            self.keep_records()

    def evaluate(self, episodes: int) -> None:
        """Begin an evaluation. Unless it has a thread, it also ends here."""
        if self.evaluator and episodes and not self.stop():
            self.stop.unless_stuck(self.evaluator.start, episodes, self._meta())
            self._record_evaluation()

    def log_predictions(self) -> None:
        if self.counters.updates and self.archive.store.steps and not self.stop():
            self.reporter.predictions()

    def keep_records(self) -> None:
        """Log, save and show progress, each when it is due."""
        counters = self.counters
        seconds = counters.seconds
        if self._log_by_steps(counters.agent_steps) | self._log_by_time(seconds):
            self.reporter.scalars(self.archive.store, self.collector)
            self._check_gradients()  # Only here, because it waits for the device.
        self.disk.check()
        if seconds - self._saved_at >= self._save_every and (not self._saving or self._saving.done()):
            self._begin_saving()
            self.log_predictions()  # Evaluations can be days apart.
            self._saved_at = counters.seconds  # Counted from here, so that a slow disk leaves time to train.
        self.progress.show("training" if self._trained() else "prefill", counters.agent_steps, seconds)

    def save(self) -> None:
        """Return once everything is on the disk."""
        self._begin_saving()
        self.disk.join()
        self.disk.check()

    def _begin_saving(self) -> None:
        self.archive.flush()
        self._check_gradients()
        self._saving = self.disk.submit(self._write_checkpoint, snapshot(self.agent), self._meta())

    def _write_checkpoint(self, values: dict, meta: dict) -> None:
        self.callbacks.tell("on_checkpoint", checkpoints.save(self.folder, values, meta, self.config.keep_checkpoints))

    def _spent(self) -> str | None:
        return self.counters.spent_budget() or ("the end that a callback asked for" if self.callbacks.stopped else None)

    def _wait_for_evaluation(self) -> None:
        if self.evaluator and self.evaluator.busy:
            self.stop.unless_stuck(self.evaluator.wait)
            self._record_evaluation()

    def _record_evaluation(self) -> None:
        """Log an evaluation that has ended. If it is the best, keep the weights that played it."""
        if not self.evaluator or not (evaluation := self.evaluator.take()):
            return
        counters, mean = self.counters, evaluation.mean_return
        self.reporter.evaluation(evaluation)
        counters.evaluated_at = evaluation.meta["agent_steps"]
        is_full = len(evaluation.episodes) == self.config.eval_eps
        if is_full and (counters.best_return is None or mean > counters.best_return):
            counters.best_return = mean
            meta = {**evaluation.meta, "best_return": mean, "evaluated_at": counters.evaluated_at}
            path = self.folder / "checkpoints" / checkpoints.BEST
            self.disk.submit(checkpoints.write, path, snapshot(self.evaluator.agent), meta)
            self.disk.submit(self.callbacks.tell, "on_checkpoint", path)

    def _check_gradients(self, final: bool = False) -> None:
        try:
            self.agent.check_gradients(final)
        except UserError as error:
            raise DivergedError(*error.args) from None

    def _prefill_missing(self) -> int:
        """The steps that learning still waits for.

        After a crash the store can hold fewer steps than were taken, so its own count decides until it is full.
        """
        if self._missing:
            store = self.archive.store
            held = self.counters.agent_steps + self.imported if store.full else store.steps
            self._missing = max(0, max(self.config.prefill, 1) - held)
        return self._missing

    def _steps_wanted(self) -> int:
        """The agent steps until learning begins, the agent takes over from random actions, or the run ends."""
        left = self.counters.steps_left()
        return min(left, self._prefill_missing() or (left if self._trained() else 1))

    def _log_lost_steps(self) -> None:
        """Log how many steps a crash has left without their updates, so that reports can say so."""
        trained_until = max(self.counters.saved_steps, max(self.config.prefill, 1) - self.imported)
        lost = self.counters.agent_steps + self._prefill_missing() - trained_until
        if lost > 0:
            self.reporter.lost(lost)

    def _trained(self) -> bool:
        """Whether the agent acts. Until then actions are random."""
        schedule, counters = self._schedule, self.counters
        return counters.agent_steps + self.imported >= schedule.prefill and counters.updates >= schedule.pretrain

    def _meta(self) -> dict:
        return {**self.counters.to_json(), "spaces": self.agent.spaces.to_json()}
