"""Achievements in an environment's `info`, and Crafter's score (Hafner, 2022)."""

import math
import statistics
from collections.abc import Collection, Iterable, Mapping

PREFIX = "achievements/"


def unlocked(info: Mapping[str, float]) -> dict[str, float]:
    """1 for each achievement that an episode reached and 0 for the others, from the `info` of its last row."""
    return {key.removeprefix(PREFIX): float(count > 0) for key, count in info.items() if key.startswith(PREFIX)}


def is_crafter(names: Collection[str]) -> bool:
    """Whether these are the names of Crafter's 22 achievements."""
    return len(names) == 22 and "collect_diamond" in names


def crafter_score(rates: Iterable[float]) -> float:
    """The geometric mean of the success rates, in percent. Each rate is the share of episodes that reached it."""
    return math.expm1(statistics.fmean(math.log1p(100 * rate) for rate in rates))
