"""A run's evaluations. They have their own environments, so evaluating more or less often never changes learning."""

import itertools
import math
import time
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
from dreamer.storage.checkpoints import Score

MARGIN = 1.5  # The final evaluation gets this many times as long as the last one suggests.
# Without a GPU, MuJoCo takes a tenth of a second for a frame. A video gets this share of the time since the last one.
RENDER_SHARE, LEAST_RENDER_SECONDS = 0.05, 5.0


class Evaluation(NamedTuple):
    meta: Mapping[str, Any]  # The run's counters when it began.
    episodes: list[dict[str, float]]  # The figures of each.
    value_checks: list[Mapping[str, float]]
    videos: Mapping[str, list[np.ndarray]]
    step_seconds: float  # What one step of all environments took, or infinity if it ran out of time.

    @property
    def score(self) -> Score:
        returns, lengths, cuts = (
            [each[f"eval_{key}"] for each in self.episodes] for key in ("return", "length", "cut")
        )
        return Score(float(np.mean(returns)), int(max(lengths)), int(sum(cuts)))


class Evaluator:
    """Plays one evaluation at a time: within `start`, or beside the learner if the environments have a thread."""

    def __init__(self, config: Config, player: Player, envs: Driver, progress: Progress) -> None:
        self._config, self._player, self._envs, self._progress = config, player, envs, progress
        self.agent, self._jobs = player.agent, envs.thread or Jobs()
        self._started: Future[Evaluation | None] | None = None
        self._awaited = False  # Only an evaluation that holds up training is shown as progress.
        self._recorded = time.monotonic()

    @property
    def busy(self) -> bool:
        """Whether an evaluation has started whose result has not been taken."""
        return self._started is not None

    def start(self, episodes: int, meta: Mapping[str, Any], seconds: float, abandon: Callable[[], bool]) -> None:
        """After `seconds` it scores what it has played. Once `abandon` says so, it ends without a result."""
        self._player.refresh(meta["agent_steps"])
        self._awaited = not self._envs.thread
        self._started = self._jobs.submit(self._play, episodes, meta, seconds, abandon)

    def wait(self) -> None:
        self._awaited = True
        self._jobs.join()

    def take(self) -> Evaluation | None:
        """The evaluation that has just ended, if there is one and it was not abandoned."""
        self._jobs.check()
        if not (self._started and self._started.done()):
            return None
        ended, self._started = self._started, None
        return ended.result()

    def expected_seconds(self, last: Evaluation) -> float | None:
        """How long to allow for a full evaluation, if the `last` one shows that. Episodes grow as an agent learns."""
        rounds = math.ceil(self._config.eval_eps / len(self._envs.workers))
        seconds = MARGIN * rounds * max(last.score.length, last.meta["longest_episode"]) * last.step_seconds
        return seconds if seconds < math.inf else None

    def _play(
        self, episodes: int, meta: Mapping[str, Any], seconds: float, abandon: Callable[[], bool]
    ) -> Evaluation | None:
        recorder, steps, thread, began = self._recorder(), itertools.count(), self._envs.thread, time.monotonic()

        def policy(observation: Any, state: Any) -> Any:
            step = next(steps)
            if self._awaited:
                self._progress.evaluating(step)
            return self.agent.policy(observation, state, "eval")

        def should_end() -> bool:
            return (thread is not None and thread.should_end()) or abandon()

        def late() -> bool:
            return time.monotonic() - began >= seconds

        longest = meta["longest_episode"]
        played = play(self._envs, policy, self._config, episodes, recorder, should_end, late=late, longest=longest)
        if played is None:
            return None
        figures, checks = [episode.figures for episode in played], list(map(self._value_check, played))
        step_seconds = math.inf if late() else (time.monotonic() - began) / next(steps)
        return Evaluation(meta, figures, checks, recorder.videos if recorder else {}, step_seconds)

    def _recorder(self) -> Recorder | None:
        spaces, wanted = self.agent.spaces, self._config.log_keys_video
        images = [key for key, shape in spaces.shapes.items() if shape.kind == "pixels"]
        unread = [key for key, shape in spaces.observation.unread.items() if shape.kind == "pixels"]
        keys = [key for key in (*images, *unread) if key in wanted] or images[:1]
        since, self._recorded = self._recorded, time.monotonic()
        seconds = max(LEAST_RENDER_SECONDS, RENDER_SHARE * (self._recorded - since))
        return Recorder(keys, not keys, seconds) if wanted else None

    def _value_check(self, episode: Episode) -> Mapping[str, float]:
        if {self._config.imitation, self._config.intrinsic} != {"none"}:  # Its values predict another reward.
            return {}
        if self._config.agent == "dreamer" and self._config.offline and self._config.pessimism:  # So do these.
            return {}
        scaled = episode._replace(rewards=self.agent.scale_reward(episode.rewards))
        return value_check(scaled, self._config.discount, self.agent.counts_arrival_reward)
