"""Filling the replay from a driver's environments."""

from dreamer.config import Config
from dreamer.replay.archive import Archive
from dreamer.rollout.driver import ActingPolicy, Driver, random_policy
from dreamer.rollout.episodes import EpisodeStats


class Collector:
    """Takes one agent step in every environment per `start` and `finish`."""

    def __init__(
        self, config: Config, driver: Driver, policy: ActingPolicy, archive: Archive, launch: int, seed: int
    ) -> None:
        self._driver, self._archive = driver, archive
        self._policy, self._random_policy = policy, random_policy(driver.spaces, seed)
        self._streams = [f"launch{launch:04d}_env{index:04d}" for index in range(len(driver.workers))]
        self._stats = [EpisodeStats(config, "train") for _ in driver.workers]

    def start(self, random: bool) -> None:
        self._driver.start(self._random_policy if random else self._policy)

    def finish(self) -> list[dict[str, float]]:
        """Store the new rows, and return the figures of the episodes that ended."""
        episodes = []
        for index, row in self._driver.finish():
            self._archive.add(self._streams[index], row)
            if figures := self._stats[index].add(row):
                episodes.append(figures)
        return episodes
