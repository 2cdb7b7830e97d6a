"""The training loop, which is the same for every agent."""

import contextlib
import dataclasses
from pathlib import Path

import tensorflow as tf

from dreamer.agents.base import Agent
from dreamer.config import Config
from dreamer.errors import DivergedError, UserError
from dreamer.replay.archive import Archive
from dreamer.rollout.collector import Collector
from dreamer.run.counters import Counters, Every
from dreamer.run.pipeline import Batches
from dreamer.run.progress import Progress
from dreamer.run.reporter import Reporter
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
    progress: Progress
    stop: StopRequest
    imported: int  # Steps from `episodes_from`. They count towards the prefill, and towards nothing else.

    def run(self) -> str | None:
        """Train until a budget is spent, and return which. A stop request returns None."""
        try:
            return self._run()
        except DivergedError:  # The episodes are sound, but the weights must not replace a checkpoint's.
            self.archive.flush()
            raise
        except (Exception, SystemExit) as error:  # An environment's failure leaves the agent sound.
            with contextlib.suppress(UserError, OSError):
                if self.has_begun():
                    self.save()
            if isinstance(error, tf.errors.ResourceExhaustedError):
                raise UserError("Out of memory. Lower dataset.batch, dataset.length or the networks' sizes.") from error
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

        while not self.stop() and not counters.spent_budget():
            self.stop.unless_stuck(self.collector.start, not self._trained())
            self.train()  # Environments in other processes step meanwhile.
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
            if counters.spent_budget():  # The final evaluation follows.
                break
            if eval_due(counters.agent_steps) and self._trained():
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
            self.evaluate(config.eval_eps)
        self.save()
        return None if self.stop() else counters.spent_budget()

    def train(self) -> None:
        """Make the updates that are due."""
        counters = self.counters
        if self._prefill_missing():
            return
        for _ in range(self.batches.sampler.due(counters.updates_due())):
            if self.stop() or counters.out_of_time():
                return
            self.agent.set_step(counters.agent_steps)
            metrics, writes = self.agent.update(self.batches.next())
            self.reporter.update(metrics)
            self.batches.write_back(writes)
            counters.updates += 1
            self.keep_records()

    def evaluate(self, episodes: int) -> None:
        counters = self.counters
        mean = self.reporter.evaluate(episodes) if episodes and not self.stop() else None
        if mean is None:
            return
        counters.evaluated_at = counters.agent_steps
        if episodes == self.config.eval_eps and (counters.best_return is None or mean > counters.best_return):
            counters.best_return = mean
            checkpoints.write(self.folder / "checkpoints" / checkpoints.BEST, self.agent.variables(), self._meta())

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
        if seconds - self._saved_at >= self.config.save_every:
            self.save()
            self.log_predictions()  # Evaluations can be days apart.
            self._saved_at = counters.seconds  # Counted from here, so that a slow disk leaves time to train.
        self.progress.show("training" if self._trained() else "prefill", counters.agent_steps, seconds)

    def save(self) -> None:
        self.archive.flush()
        self._check_gradients()
        checkpoints.save(self.folder, self.agent.variables(), self._meta(), self.config.keep_checkpoints)

    def _check_gradients(self, final: bool = False) -> None:
        try:
            self.agent.check_gradients(final)
        except UserError as error:
            raise DivergedError(*error.args) from None

    def _prefill_missing(self) -> int:
        """The steps that learning still waits for.

        After a crash the store can hold fewer steps than were taken, so its own count decides until it is full.
        """
        store = self.archive.store
        held = self.counters.agent_steps + self.imported if store.full else store.steps
        return max(0, max(self.config.prefill, 1) - held)

    def _log_lost_steps(self) -> None:
        """Log how many steps a crash has left without their updates, so that reports can say so."""
        trained_until = max(self.counters.saved_steps, max(self.config.prefill, 1) - self.imported)
        lost = self.counters.agent_steps + self._prefill_missing() - trained_until
        if lost > 0:
            self.reporter.lost(lost)

    def _trained(self) -> bool:
        """Whether the agent acts. Until then actions are random."""
        config, counters = self.config, self.counters
        return counters.agent_steps + self.imported >= config.prefill and counters.updates >= config.pretrain

    def _meta(self) -> dict:
        return {**self.counters.to_json(), "spaces": self.agent.spaces.to_json()}
