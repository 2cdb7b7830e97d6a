"""What a run logs: episodes, training metrics, evaluations and videos."""

import itertools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import psutil

from dreamer.agents.base import Agent
from dreamer.config import Config
from dreamer.replay.sampler import Sampler
from dreamer.replay.store import Store
from dreamer.rollout.collector import Collector
from dreamer.rollout.driver import Driver
from dreamer.rollout.episodes import Achievements
from dreamer.rollout.evaluation import Episode, Recorder, play, value_check
from dreamer.run.counters import Counters
from dreamer.run.diagnosis import Diagnosis
from dreamer.run.progress import Progress
from dreamer.run.signals import StopRequest
from dreamer.storage import media
from dreamer.storage.logger import Logger


class Reporter:
    """Has its own environments and sampler, so that evaluating more or less often never changes what is learned."""

    def __init__(
        self,
        config: Config,
        agent: Agent,
        counters: Counters,
        logger: Logger,
        progress: Progress,
        sampler: Sampler,
        eval_envs: Driver | None,
        stop: StopRequest,
    ) -> None:
        self._agent, self._counters, self._logger, self._progress = agent, counters, logger, progress
        self._config, self._sampler, self._eval_envs, self._stop = config, sampler, eval_envs, stop
        self._total: Any = 0  # The sum of update metrics, on the device.
        self._mark, self._diagnosis = counters.line(), Diagnosis(config)

    def episode(self, figures: dict[str, float]) -> None:
        self._counters.recent_returns.append(figures["train_return"])
        self._progress.latest_return = figures["train_return"]
        self._counters.achievements.add(figures)
        self._logger.scalars(self._counters.line(), figures | self._counters.achievements.score())

    def lost(self, steps: int) -> None:
        self._logger.scalars(self._counters.line(), {"lost_steps": steps})
        self._progress.say(f"The crash has cost the updates of {steps:,} agent steps. They are not made up.")

    def update(self, metrics: Any) -> None:
        self._total += metrics

    def scalars(self, store: Store, collector: Collector) -> None:
        """Log the mean of each metric since the last call."""
        before, now = self._mark, self._counters.line()
        if now["step"] == before["step"] and now["updates"] == before["updates"]:
            return
        values = {"replay_steps": store.steps, "replay_gb": store.bytes / 1e9, **collector.metrics()}
        values["memory_gb"] = psutil.Process().memory_info().rss / 1e9
        values["fps"] = (now["step"] - before["step"]) / max(now["seconds"] - before["seconds"], 0.01)
        if updates := now["updates"] - before["updates"]:
            values |= zip(self._agent.metric_names, (self._total.numpy() / updates).tolist(), strict=True)
        self._logger.scalars(now, values)
        self._diagnosis.training(now | values, store.rewarded)
        self._total, self._mark = 0, now

    def evaluate(self, episodes: int) -> float | None:
        """Play and log `episodes` episodes. Returns their mean return, or None if a signal has come."""
        agent, config, counters = self._agent, self._config, self._counters
        images = [key for key, shape in agent.spaces.shapes.items() if shape.kind == "pixels"]
        unread = [key for key, shape in agent.spaces.observation.unread.items() if shape.kind == "pixels"]
        keys = [key for key in (*images, *unread) if key in config.log_keys_video] or images[:1]
        recorder = Recorder(keys, render=not keys) if config.log_keys_video else None
        steps = itertools.count()

        def policy(observation: Any, state: Any) -> Any:
            self._progress.evaluating(next(steps))
            return agent.policy(observation, state, "eval")

        played = self._stop.unless_stuck(play, self._eval_envs, policy, config, episodes, recorder, self._stop)
        if played is None:
            return None
        achievements, checks = Achievements("eval"), [self._value_check(episode) for episode in played]
        for episode, check in zip(played, checks, strict=True):
            achievements.add(episode.figures)
            self._logger.scalars(counters.line(), {**episode.figures, **check})
        self._diagnosis.evaluation(counters.updates, checks)
        for key, frames in recorder.videos.items() if recorder else ():
            self._image(f"eval_policy_{key}", media.encode_gif, frames)
        mean = float(np.mean([episode.figures["eval_return"] for episode in played]))
        self._logger.scalars(counters.line(), {"eval_mean_return": mean, **achievements.score()})
        self._progress.say(
            f"Evaluation at {counters.agent_steps:,} agent steps: return {mean:.6g} "
            f"over {episodes} episode{'s' if episodes > 1 else ''}"
        )
        return mean

    def predictions(self) -> None:
        """Log the open-loop errors and videos, and the return distribution of a learner that has one."""
        videos, quantiles, scalars = self._agent.report(self._sampler.decode(self._sampler.draw()))
        if scalars:
            self._logger.scalars(self._counters.line(), {name: float(value) for name, value in scalars.items()})
        for key, video in videos.items() if self._config.log_keys_video else ():
            self._image(f"train_openl_{key}", media.encode_gif, video.numpy())
        if quantiles is not None:
            self._image("return_distribution", media.plot_quantiles, quantiles.numpy())

    def _value_check(self, episode: Episode) -> Mapping[str, float]:
        if self._config.imitation != "none":  # Its values predict the discriminator's reward, not the task's.
            return {}
        scaled = episode._replace(rewards=self._agent.scale_reward(episode.rewards))
        return value_check(scaled, self._config.discount, self._agent.counts_arrival_reward)

    def _image(self, tag: str, encode: Callable[[Any], bytes], content: Any) -> None:
        try:
            encoded = encode(content)
        except Exception as error:  # A picture that fails must not end the run.
            warnings.warn(f"Could not draw {tag}: {error}", stacklevel=2)
        else:
            self._logger.image(int(self._counters.line()["step"]), tag, encoded)
