"""Playing whole episodes, to score and to record them."""

import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import gymnasium
import numpy as np

from dreamer.config import Config
from dreamer.envs.fields import resize
from dreamer.envs.rows import RowEnv
from dreamer.envs.spaces import Row
from dreamer.rollout.driver import ActingPolicy, Driver
from dreamer.rollout.episodes import EpisodeStats
from dreamer.rollout.workers import Worker, ask

MAX_FRAMES, MAX_SIDE = 1000, 240
ENDLESS_STEPS = 10_000  # No shorter episode is taken for one that never ends.

Keep = Callable[[list[Row]], None]


class Episode(NamedTuple):
    figures: dict[str, float]
    rewards: np.ndarray  # [T], on arriving at rows 1 .. T.
    values: np.ndarray  # [T], predicted at rows 0 .. T-1.
    terminal: bool


class Recorder:
    """Keeps the start of one episode: the image `keys` of its rows, and with `render`, what the env draws.

    The video ends early once drawing has taken `seconds`.
    """

    def __init__(self, keys: Sequence[str], render: bool, seconds: float = math.inf) -> None:
        self._keys, self._rendering, self._seconds, self._done = keys, render, seconds, False
        self.videos: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, row: Row, worker: Worker) -> None:
        if self._done:
            return
        for key in self._keys:
            self.videos[key].append(row[key])
        if self._rendering and not row["is_last"]:  # After the last row, the env already shows a new episode.
            began = time.monotonic()
            self._render(worker)
            self._seconds -= time.monotonic() - began
            self._rendering &= self._seconds > 0
        self._done |= row["is_last"] or any(len(frames) >= MAX_FRAMES for frames in self.videos.values())

    def _render(self, worker: Worker) -> None:
        try:
            if (frame := ask([worker], RowEnv.render)[0]) is not None:
                scale = min(1, MAX_SIDE / max(frame.shape[:2]))
                self.videos["render"].append(resize(frame, tuple(round(scale * side) for side in frame.shape[:2])))
        except Exception as error:  # A video that fails must not end the run.
            warnings.warn(f"There is no video, because render() failed: {error}", stacklevel=2)
            self._rendering = False


class Share:
    """The episodes that one environment plays. Taking the first to finish among all would favour short episodes.

    Each is added to `ended`, with the number of those that this environment has played before it.
    """

    def __init__(self, config: Config, wanted: int, ended: list[tuple[int, Episode]], keep: Keep | None) -> None:
        self.wanted, self._ended, self._keep, self._stats = wanted, ended, keep, EpisodeStats(config, "eval")
        self.played = 0
        self.playing = False  # After a cut, the environment's rows are ignored until it is reset.

    def add(self, row: Row, limit: float) -> bool:
        """Returns whether the row belongs to one of its episodes. An episode is cut once it has `limit` steps."""
        if row["is_first"]:
            self.playing = self.played < self.wanted
            self._steps: list[tuple[float, float]] = []
            self._rows: list[Row] = []
        if not self.playing:
            return False
        if not row["is_first"]:
            self._steps.append((row["reward"], row["extras/value"]))
        if cut := not row["is_last"] and len(self._steps) >= limit:
            row = row | {"is_last": True}
        if self._keep:
            self._rows.append(row)
        if figures := self._stats.add(row):
            rewards, values = np.array(self._steps).T
            episode = Episode(figures | {"eval_cut": int(cut)}, rewards, values, row["is_terminal"])
            self._ended.append((self.played, episode))
            self.played, self.playing = self.played + 1, False
            if self._keep:
                self._keep(self._rows)
        return True


def play(
    driver: Driver,
    policy: ActingPolicy,
    config: Config,
    episodes: int,
    recorder: Recorder | None = None,
    stop: Callable[[], bool] = lambda: False,
    keep: Keep | None = None,
    late: Callable[[], bool] = lambda: False,
    longest: int = 0,
) -> list[Episode] | None:
    """Play `episodes` episodes, or return None if `stop` interrupts. `keep` is given the rows of each.

    Once it is `late`, each environment gives as many as all have finished, or else its first, cut if need be.
    `longest` is the length of the longest episode that has ended in training.
    """
    count, limit = len(driver.workers), _step_limit(driver, config, longest)
    ended: list[tuple[int, Episode]] = []
    shares = [Share(config, len(range(index, episodes, count)), ended, keep) for index in range(count)]
    rounds, hurried = episodes, False
    while not hurried and (busy := [share for share in shares if share.played < share.wanted]):
        if stop():
            return None
        if not any(share.playing for share in busy):
            driver.reset()
        driver.start(policy)
        if hurried := late():
            rounds = max(1, min(share.played for share in busy))
        for index, row in driver.finish():
            if shares[index].add(row, 1 if hurried else limit) and recorder and index == 0:
                recorder.add(row, driver.workers[0])
    played = [episode for number, episode in ended if number < rounds]
    if any(episode.figures["eval_cut"] for episode in played):
        reason = "to fit into max_minutes" if hurried else f"after {limit:,} steps; --eval_time_limit sets that"
        warnings.warn(f"An evaluation episode was cut {reason}. Its score is marked with eval_cut.", stacklevel=2)
    return played


def _step_limit(driver: Driver, config: Config, longest: int) -> float:
    """An episode is cut only at the user's wish, or if nothing says that it will ever end."""
    if config.eval_time_limit and not config.time_limit:
        return config.eval_time_limit
    ends = config.time_limit or ask(driver.workers[:1], _has_time_limit)[0]
    return math.inf if ends else max(ENDLESS_STEPS, 2 * longest)


def _has_time_limit(rows: RowEnv) -> bool:
    env = rows.env
    while isinstance(env, gymnasium.Wrapper) and not isinstance(env, gymnasium.wrappers.TimeLimit):
        env = env.env
    return isinstance(env, gymnasium.wrappers.TimeLimit)


def value_check(episode: Episode, discount: float, counts_arrival_reward: bool) -> dict[str, float]:
    """The predicted value beside the discounted return that followed, both averaged over the episode.

    Rewards beyond a time limit cannot be earned, so the value at the limit is discounted and taken off the prediction.
    """
    rewards, values = episode.rewards, episode.values
    if counts_arrival_reward:
        rewards = np.concatenate([[0.0], rewards])
    rows = len(values) if episode.terminal else len(values) - 1
    if rows == 0:
        return {}
    earned = np.array(rewards if episode.terminal else rewards[:rows], np.float64)
    for t in range(len(earned) - 2, -1, -1):
        earned[t] += discount * earned[t + 1]
    beyond = 0.0 if episode.terminal else values[-1] * discount ** np.arange(rows, 0, -1)
    return {"value_predicted": float(np.mean(values[:rows] - beyond)), "value_earned": float(np.mean(earned[:rows]))}
