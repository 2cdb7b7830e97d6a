"""What a run logs: episodes, training metrics, evaluations and videos."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import psutil
import tensorflow as tf

from dreamer.agents.base import Agent
from dreamer.common.background import Jobs
from dreamer.config import Config
from dreamer.forecast.expectation import Expectation
from dreamer.replay.sampler import Sampler
from dreamer.replay.store import Store
from dreamer.rollout.episodes import Achievements
from dreamer.run.counters import Counters
from dreamer.run.diagnosis import Diagnosis
from dreamer.run.evaluator import Evaluation
from dreamer.run.progress import Progress
from dreamer.storage import media
from dreamer.storage.checkpoints import Score
from dreamer.storage.logger import Logger

SUM_EVERY = 100  # Updates. After each operation, the learner has to win the interpreter back from other threads.


class Reporter:
    """Has its own sampler, so that drawing more or fewer videos never changes what is learned."""

    def __init__(
        self,
        config: Config,
        agent: Agent,
        counters: Counters,
        logger: Logger,
        progress: Progress,
        sampler: Sampler,
        jobs: Jobs,
    ) -> None:
        self._agent, self._counters, self._logger, self._progress = agent, counters, logger, progress
        self._config, self._sampler, self._jobs = config, sampler, jobs
        self._metrics: list[tf.Tensor] = []  # Those of the updates since the last log, or their sums, on the device.
        self._mark, self._diagnosis = counters.line(), Diagnosis(config)

    def episode(self, figures: dict[str, float]) -> None:
        self._counters.recent_returns.append(figures["train_return"])
        self._counters.longest_episode = max(self._counters.longest_episode, int(figures["train_length"]))
        self._progress.latest_return = figures["train_return"]
        self._counters.achievements.add(figures)
        self._logger.scalars(self._counters.line(), figures | self._counters.achievements.score())

    def resumed(self, redone: Mapping[str, float]) -> None:
        self._progress.say(f"Resuming at {self._counters}.")
        if redone:
            self._logger.forget_after(int(self._counters.line()["step"]))
            self._logger.scalars(self._counters.line(), redone)
            self._progress.say(f"The work of {redone['redone_steps']:,} agent steps was not saved, and is done again.")

    def update(self, metrics: tf.Tensor) -> None:
        self._metrics.append(metrics)
        if len(self._metrics) > SUM_EVERY:
            self._metrics = [tf.add_n(self._metrics)]

    def scalars(self, store: Store, others: Mapping[str, float]) -> None:
        """Log the mean of each metric since the last call."""
        before, now = self._mark, self._counters.line()
        if now["step"] == before["step"] and now["updates"] == before["updates"]:
            return
        values = {"replay_steps": store.steps, "replay_gb": store.bytes / 1e9, **others}
        values["memory_gb"] = psutil.Process().memory_info().rss / 1e9
        values["fps"] = (now["step"] - before["step"]) / max(now["seconds"] - before["seconds"], 0.01)
        if updates := now["updates"] - before["updates"]:
            values |= zip(self._agent.metric_names, (tf.add_n(self._metrics).numpy() / updates).tolist(), strict=True)
        self._logger.scalars(now, values)
        self._diagnosis.training(now | values, store.rewarded or not self._agent.spaces.reading.rewarded)
        self._metrics, self._mark = [], now

    def evaluation(self, evaluation: Evaluation) -> None:
        """One that ran beside the learner is logged where the run is now, so that no curve runs backwards."""
        counters, began, episodes = self._counters, evaluation.meta["agent_steps"], len(evaluation.episodes)
        achievements = Achievements("eval")
        for figures, check in zip(evaluation.episodes, evaluation.value_checks, strict=True):
            achievements.add(figures)
            self._logger.scalars(counters.line(), {**figures, **check})
        self._diagnosis.evaluation(evaluation.meta["updates"], evaluation.value_checks)
        for key, frames in evaluation.videos.items():
            self._image(f"eval_policy_{key}", media.encode_gif, frames)
        lag = {"eval_lag": counters.agent_steps - began} if self._config.workers == "thread" else {}
        score = evaluation.score
        totals = {"eval_mean_return": score.mean, "eval_episodes": episodes, "eval_cut": score.cut}
        self._logger.scalars(counters.line(), {**totals, **achievements.score(), **lag})
        self._progress.say(
            f"Evaluation at {began:,} agent steps: return {score.mean:.6g} "
            f"over {episodes} episode{'s' if episodes > 1 else ''}{f', {score.cut} cut short' if score.cut else ''}"
        )
        if counters.worst_return is None or score.mean < counters.worst_return:
            counters.worst_return = score.mean

    def held_out(self, errors: Mapping[str, float]) -> None:
        self._logger.scalars(self._counters.line(), errors)
        self._progress.say(
            f"Held-out error at {self._counters.agent_steps:,} agent steps: {errors['held_out_error']:.3f}"
        )

    def expectation(self, found: Expectation) -> None:
        values = {"expected_return": found.expected, "expected_return_std": found.uncertainty}
        self._logger.scalars(self._counters.line(), values | {"logged_return": found.logged})
        self._progress.say(str(found))

    def ending(self, final: Score, best: Score) -> None:
        self._diagnosis.ending(self._counters.agent_steps, final, best, self._counters.worst_return or 0.0)

    def predictions(self) -> None:
        """Log the open-loop errors and videos, and the return distribution of a learner that has one."""
        videos, quantiles, scalars = self._agent.report(self._sampler.decode(self._sampler.draw()))
        if scalars:
            self._logger.scalars(self._counters.line(), {name: float(value) for name, value in scalars.items()})
        for key, video in videos.items() if self._config.log_keys_video else ():
            self._image(f"train_openl_{key}", media.encode_gif, video.numpy())
        if quantiles is not None:
            self._image("return_distribution", media.plot_quantiles, quantiles.numpy())

    def _image(self, tag: str, encode: Callable[[Any], bytes], content: Any) -> None:
        def draw(step: int) -> None:
            try:
                encoded = encode(content)
            except Exception as error:  # A picture that fails must not end the run.
                warnings.warn(f"Could not draw {tag}: {error}", stacklevel=2)
            else:
                self._logger.image(step, tag, encoded)

        self._jobs.submit(draw, int(self._counters.line()["step"]))
