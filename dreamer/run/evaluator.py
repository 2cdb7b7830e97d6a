"""A run's evaluations. They have their own environments, so evaluating more or less often never changes learning."""

import itertools
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from dreamer.common.background import Jobs
from dreamer.config import Config
from dreamer.rollout.driver import Driver
from dreamer.rollout.evaluation import Episode, Recorder, play, value_check
from dreamer.run.copies import Player
from dreamer.run.progress import Progress


class Evaluation(NamedTuple):
    meta: Mapping[str, Any]  # The run's counters when it began.
    episodes: list[dict[str, float]]  # The figures of each.
    value_checks: list[Mapping[str, float]]
    videos: Mapping[str, list[np.ndarray]]

    @property
    def mean_return(self) -> float:
        return float(np.mean([figures["eval_return"] for figures in self.episodes]))


class Evaluator:
    """Plays one evaluation at a time: within `start`, or beside the learner if the environments have a thread."""

    def __init__(
        self, config: Config, player: Player, envs: Driver, progress: Progress, stop: Callable[[], bool]
    ) -> None:
        self._config, self._player, self._envs, self._progress, self._stop = config, player, envs, progress, stop
        self.agent, self._jobs = player.agent, envs.thread or Jobs()
        self._started: Future[Evaluation | None] | None = None
        self._awaited = False  # Only an evaluation that holds up training is shown as progress.

    @property
    def busy(self) -> bool:
        """Whether an evaluation has started whose result has not been taken."""
        return self._started is not None

    def start(self, episodes: int, meta: Mapping[str, Any]) -> None:
        self._player.refresh(meta["agent_steps"])
        self._awaited = not self._envs.thread
        self._started = self._jobs.submit(self._play, episodes, meta)

    def wait(self) -> None:
        self._awaited = True
        self._jobs.join()

    def take(self) -> Evaluation | None:
        """The evaluation that has just ended, if there is one and no signal has cut it short."""
        self._jobs.check()
        if not (self._started and self._started.done()):
            return None
        ended, self._started = self._started, None
        return ended.result()

    def _play(self, episodes: int, meta: Mapping[str, Any]) -> Evaluation | None:
        recorder, steps, thread = self._recorder(), itertools.count(), self._envs.thread

        def policy(observation: Any, state: Any) -> Any:
            step = next(steps)
            if self._awaited:
                self._progress.evaluating(step)
            return self.agent.policy(observation, state, "eval")

        def should_end() -> bool:
            return (thread is not None and thread.should_end()) or self._stop()

        played = play(self._envs, policy, self._config, episodes, recorder, should_end)
        if played is None:
            return None
        figures, checks = [episode.figures for episode in played], list(map(self._value_check, played))
        return Evaluation(meta, figures, checks, recorder.videos if recorder else {})

    def _recorder(self) -> Recorder | None:
        spaces, wanted = self.agent.spaces, self._config.log_keys_video
        images = [key for key, shape in spaces.shapes.items() if shape.kind == "pixels"]
        unread = [key for key, shape in spaces.observation.unread.items() if shape.kind == "pixels"]
        keys = [key for key in (*images, *unread) if key in wanted] or images[:1]
        return Recorder(keys, render=not keys) if wanted else None

    def _value_check(self, episode: Episode) -> Mapping[str, float]:
        if self._config.imitation != "none":  # Its values predict the discriminator's reward, not the task's.
            return {}
        scaled = episode._replace(rewards=self.agent.scale_reward(episode.rewards))
        return value_check(scaled, self._config.discount, self.agent.counts_arrival_reward)
