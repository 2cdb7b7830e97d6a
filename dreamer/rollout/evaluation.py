"""Playing whole episodes, to score and to record them."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dreamer.config import Config
from dreamer.envs.fields import resize
from dreamer.envs.rows import RowEnv
from dreamer.envs.spaces import Row
from dreamer.rollout.driver import ActingPolicy, Driver
from dreamer.rollout.episodes import EpisodeStats
from dreamer.rollout.workers import Worker, ask

MAX_FRAMES, MAX_SIDE = 1000, 240


class Episode(NamedTuple):
    figures: dict[str, float]
    rewards: np.ndarray  # [T], on arriving at rows 1 .. T.
    values: np.ndarray  # [T], predicted at rows 0 .. T-1.
    terminal: bool


class Recorder:
    """Keeps the start of one episode: the image `keys` of its rows, and with `render`, what the env draws."""

    def __init__(self, keys: Sequence[str], render: bool) -> None:
        self._keys, self._rendering, self._done = keys, render, False
        self.videos: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, row: Row, worker: Worker) -> None:
        if self._done:
            return
        for key in self._keys:
            self.videos[key].append(row[key])
        if self._rendering and not row["is_last"]:  # After the last row, the env already shows a new episode.
            self._render(worker)
        self._done |= row["is_last"] or any(len(frames) >= MAX_FRAMES for frames in self.videos.values())

    def _render(self, worker: Worker) -> None:
        try:
            if (frame := ask([worker], RowEnv.render)[0]) is not None:
                scale = min(1, MAX_SIDE / max(frame.shape[:2]))
                self.videos["render"].append(resize(frame, tuple(round(scale * side) for side in frame.shape[:2])))
        except Exception as error:  # A video that fails must not end the run.
            warnings.warn(f"There is no video, because render() failed: {error}", stacklevel=2)
            self._rendering = False


def play(
    driver: Driver,
    policy: ActingPolicy,
    config: Config,
    episodes: int,
    recorder: Recorder | None = None,
    stop: Callable[[], bool] = lambda: False,
    keep: Callable[[list[Row]], None] | None = None,
) -> list[Episode] | None:
    """Play `episodes` episodes, or return None if `stop` interrupts. `keep` is given the rows of each.

    Each environment plays a fixed share. Taking the first to finish would favour short episodes.
    """
    count = len(driver.workers)
    remaining = [len(range(index, episodes, count)) for index in range(count)]
    stats = [EpisodeStats(config, "eval") for _ in range(count)]
    steps: list[list[tuple[float, float]]] = [[] for _ in range(count)]
    kept: list[list[Row]] = [[] for _ in range(count)]
    played = []
    driver.reset()
    while any(remaining):
        if stop():
            return None
        driver.start(policy)
        for index, row in driver.finish():
            if not remaining[index]:
                continue
            if recorder and index == 0:
                recorder.add(row, driver.workers[0])
            if keep:
                kept[index].append(row)
            if not row["is_first"]:
                steps[index].append((row["reward"], row["extras/value"]))
            if figures := stats[index].add(row):
                if not config.time_limit and len(steps[index]) == config.eval_time_limit:
                    warnings.warn("An evaluation episode was cut at eval_time_limit.", stacklevel=2)
                rewards, values = np.array(steps[index]).T
                played.append(Episode(figures, rewards, values, row["is_terminal"]))
                if keep:
                    keep(kept[index])
                steps[index], kept[index], remaining[index] = [], [], remaining[index] - 1
    return played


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
