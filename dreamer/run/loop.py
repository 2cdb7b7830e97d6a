"""The training loop, which is the same for every agent."""

import contextlib
import dataclasses
import math

from dreamer.agents.base import Agent
from dreamer.backend.device import explaining_device_errors
from dreamer.common.callbacks import Callbacks
from dreamer.common.errors import DivergedError, UserError
from dreamer.config import Config
from dreamer.replay.archive import Archive
from dreamer.rollout.collector import Collector
from dreamer.run.counters import Counters, Every, steps_per_round
from dreamer.run.evaluator import Evaluator
from dreamer.run.held_out import HeldOut
from dreamer.run.pipeline import Batches
from dreamer.run.progress import Progress
from dreamer.run.reporter import Reporter
from dreamer.run.saving import Saver
from dreamer.run.settings import ScheduleSettings
from dreamer.run.signals import StopRequest
from dreamer.storage.checkpoints import Score

LOG_SECONDS = 45  # Below a minute, so that a slow update does not delay a log beyond one.
VIDEO_SECONDS = 600  # Evaluations can be days apart.
FIRST_LOOK_SHARE = 0.1  # Of max_minutes.
HELD_OUT_SCORES = 20  # At least so many in a run, since the best checkpoint is chosen among them.
GRACE_SECONDS = 2.0  # By this much the final evaluation may pass max_minutes.


@dataclasses.dataclass
class Loop:
    config: Config
    agent: Agent
    collector: Collector
    archive: Archive
    batches: Batches
    counters: Counters
    reporter: Reporter
    evaluator: Evaluator | None
    progress: Progress
    saver: Saver
    stop: StopRequest
    callbacks: Callbacks
    imported: int  # Steps from `episodes_from` or data. They count towards the prefill, and towards nothing else.
    held_out: HeldOut | None = None  # A run on data scores its model on these, in the place of evaluations.

    def __post_init__(self) -> None:
        # These are read on every step, and a typed group answers several times as fast as the config.
        self._schedule = ScheduleSettings.of(self.config)
        self._missing = 1  # Of the prefill. Once it is 0, it stays so.
        self._log_by_steps = Every(self.config.log_every, self.counters.agent_steps)
        self._log_by_time = Every(LOG_SECONDS, self.counters.seconds)
        self._video_due = Every(VIDEO_SECONDS, self.counters.seconds)

    def run(self) -> str | None:
        """Train until a budget is spent, and return which. A stop request returns None."""
        try:
            with explaining_device_errors():
                self.agent.set_step(self.counters.agent_steps)
                self._make_up_updates()
                self._collect_and_train()
                self._finish()
                return None if self.stop() else self._spent()
        except DivergedError:  # The episodes are sound, but the weights must not replace a checkpoint's.
            self.archive.flush()
            raise
        except (Exception, SystemExit):  # An environment's failure leaves the agent sound.
            with contextlib.suppress(UserError, OSError):
                if self.has_begun():
                    self.saver.save()
            raise

    def has_begun(self) -> bool:
        """Whether the run has any work that could be lost."""
        return bool(self.archive.total or self.counters.updates)

    def _make_up_updates(self) -> None:
        """Where the stored rows reach further than the weights, make their updates, each at the rates that it had."""
        counters = self.counters
        if self.batches.sampler.on_policy or self._prefill_missing():
            return
        start = counters.planned[0] if counters.planned else max(0, max(self.config.prefill, 1) - self.imported)
        for steps in range(start, counters.agent_steps, steps_per_round(self.config)):
            if self.stop() or counters.out_of_time():
                return
            self._train(steps)

    def _collect_and_train(self) -> None:
        config, counters = self.config, self.counters
        eval_due, looked = Every(config.eval_every, counters.agent_steps), counters.evaluated_at > 0
        score_due = Every(1 / HELD_OUT_SCORES, float(self.agent.progress))
        while not self.stop() and not self._spent():
            self.stop.unless_stuck(self.collector.start, not self._trained(), self._steps_wanted())
            self._train()  # Environments on a thread or in other processes step meanwhile.
            if not self.stop.stuck:
                self.stop.unless_stuck(self.collector.wait)
            if self.stop.stuck:
                return
            episodes = self.collector.finish()
            counters.agent_steps = self.archive.total
            for figures in episodes:
                self.reporter.episode(figures)
            if self.batches.sampler.on_policy:  # The next step must come from the new weights.
                self._train()
            if self._spent():  # The final evaluation follows.
                return
            self._record_evaluation()
            evaluating = self.evaluator is not None and self.evaluator.busy
            if self.held_out:
                if eval_due(counters.agent_steps) | score_due(counters.progress()):
                    self._score_held_out()
            elif not evaluating and eval_due(counters.agent_steps) and self._trained():
                self._log_predictions()
                self._evaluate(config.eval_eps)
            elif counters.updates and not looked:  # A first look, so that the user need not wait for videos.
                self._log_predictions()
                self._evaluate(min(config.eval_eps, 1), FIRST_LOOK_SHARE * 60 * config.max_minutes or math.inf)
            looked = counters.updates > 0
            self._keep_records()

    def _finish(self) -> None:
        self._train()
        self._log_predictions()
        self._log_scalars()
        if not self.stop():
            self.saver.check_gradients(final=True)
            self._score_held_out()
            self.saver.save()  # The evaluation may take long.
            self._wait_for_evaluation()
            self._evaluate(self.config.eval_eps, max(0, self.counters.seconds_left()) + GRACE_SECONDS, final=True)
            self._wait_for_evaluation()
        self.saver.save()
        if self.held_out and not self.stop() and (expectation := self.held_out.expectation()):
            self.reporter.expectation(expectation)

    def _train(self, until: int | None = None) -> None:
        """Make the updates that are due, now or `until` an earlier step."""
        counters = self.counters
        if self._prefill_missing():
            return
        sampler, scheduled = self.batches.sampler, counters.updates_due(until)
        if scheduled > 0 or sampler.on_policy:
            self.archive.settle()
        for _ in range(sampler.due(scheduled)):
            if self.stop() or counters.out_of_time():
                return
            self.agent.set_step(counters.agent_steps)
            self.agent.set_progress(counters.progress(until))
            metrics, writes = self.agent.update(self.batches.next())
            self.reporter.update(metrics)
            self.batches.write_back(writes)
            counters.updates += 1
            if self.held_out:
                self.held_out.calibrate(counters.updates)
            self._keep_records()

    def _keep_records(self) -> None:
        """Log, save and show progress, each when it is due."""
        counters, seconds = self.counters, self.counters.seconds
        if self._log_by_steps(counters.agent_steps) | self._log_by_time(seconds):
            self._log_scalars()
            self.saver.check_gradients()  # Only here, because it waits for the device.
        self.saver.save_if_due()
        if self._video_due(seconds):
            self._log_predictions()
        phase = "training" if self._trained() or self.config.offline else "prefill"
        self.progress.show(phase, counters.agent_steps, counters.seconds_left())

    def _log_scalars(self) -> None:
        others = {**self.collector.metrics(), "save_seconds": round(self.saver.seconds, 3)}
        self.reporter.scalars(self.archive.store, others)

    def _log_predictions(self) -> None:
        if self.counters.updates and self.archive.store.steps and not self.stop():
            self.reporter.predictions()

    def _evaluate(self, episodes: int, seconds: float = math.inf, final: bool = False) -> None:
        """Begin an evaluation of at most `seconds`. Unless it has a thread, it also ends here."""

        def abandon() -> bool:
            return self.stop() or (not final and self.counters.out_of_time())

        if self.evaluator and episodes and not abandon():
            self.stop.unless_stuck(self.evaluator.start, episodes, self.saver.meta(), seconds, abandon)
            self._record_evaluation()

    def _score_held_out(self) -> None:
        if self.held_out and not self.stop() and (errors := self.held_out.errors()):
            self.saver.check_gradients()
            self.reporter.held_out(errors)
            error, rewarded = errors["held_out_error"], self.agent.spaces.reading.rewarded
            self.counters.held_out_error = error if rewarded and math.isfinite(error) else None
            if math.isfinite(error):
                self.saver.keep_if_best(self.agent, Score(-error), {**self.saver.meta(), **errors})

    def _wait_for_evaluation(self) -> None:
        if self.evaluator and self.evaluator.busy:
            self.stop.unless_stuck(self.evaluator.wait)
            self._record_evaluation()

    def _record_evaluation(self) -> None:
        """Log an evaluation that has ended. If it is the best, keep the weights that played it."""
        if not self.evaluator or not (evaluation := self.evaluator.take()):
            return
        counters, began = self.counters, evaluation.meta["agent_steps"]
        self.reporter.evaluation(evaluation)
        counters.evaluated_at = began
        if not counters.out_of_time():  # Once training has ended, a lower estimate must not let it begin again.
            counters.eval_seconds = self.evaluator.expected_seconds(evaluation)
        if len(evaluation.episodes) == self.config.eval_eps:
            self.saver.keep_if_best(self.evaluator.agent, evaluation.score, {**evaluation.meta, "evaluated_at": began})
        if self._spent() and began == counters.agent_steps and self.saver.best:
            self.reporter.ending(evaluation.score, self.saver.best)

    def _spent(self) -> str | None:
        return self.counters.spent_budget() or ("the end that a callback asked for" if self.callbacks.stopped else None)

    def _prefill_missing(self) -> int:
        """The steps that learning still waits for.

        If files are gone, the store holds fewer steps than were taken. So its own count decides until it is full.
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

    def _trained(self) -> bool:
        """Whether the agent acts. Until then actions are random."""
        schedule, counters = self._schedule, self.counters
        return counters.agent_steps + self.imported >= schedule.prefill and counters.updates >= schedule.pretrain
