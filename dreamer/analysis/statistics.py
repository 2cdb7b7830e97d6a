"""Aggregates with stratified bootstrap intervals (Agarwal et al. 2021, arXiv 2108.13264).

`Scores` has one array per task, with the runs on its last axis. Tasks may have different numbers of runs, and
still each weighs the same.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

Scores = Sequence[np.ndarray]
RESAMPLES, FEW_RESAMPLES = 50_000, 2_000
VALUES_AT_ONCE = 2_000_000


class Estimate(NamedTuple):
    """A statistic of the data itself, and its 95% percentile interval."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def iqm(scores: Scores) -> np.ndarray:
    """The mean of all runs of all tasks, without the lowest and the highest quarter of their weight."""
    pooled, counts = np.concatenate(scores, -1), [task.shape[-1] for task in scores]
    order = np.argsort(pooled, -1)
    weights = np.repeat(1 / len(counts) / np.array(counts), counts)[order]
    # Where all runs weigh the same, only whole ones are left out, as in the authors' library.
    cut = sum(counts) // 4 / sum(counts) if len(set(counts)) == 1 else 0.25
    kept = np.diff(np.clip(np.cumsum(weights, -1), cut, 1 - cut), prepend=cut)
    return np.average(np.take_along_axis(pooled, order, -1), -1, kept)


def median(scores: Scores) -> np.ndarray:
    return np.median([task.mean(-1) for task in scores], 0)


def mean(scores: Scores) -> np.ndarray:
    return np.asarray(sum(task.mean(-1) for task in scores)) / len(scores)


def optimality_gap(scores: Scores) -> np.ndarray:
    """How far runs fall short of 1, on average. Lower is better."""
    return 1 - mean([np.minimum(task, 1) for task in scores])


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs [..., thresholds] that lie above each threshold."""
    return mean([task[..., None, :] > thresholds[:, None] for task in scores])


def probability_of_improvement(ours: Scores, theirs: Scores) -> np.ndarray:
    """The chance that one of our runs beats one of theirs on a task drawn at random. A tie counts half."""
    signs = (np.sign(x[..., :, None] - y[..., None, :]).mean((-2, -1)) for x, y in zip(ours, theirs, strict=True))
    return (np.mean(list(signs), 0) + 1) / 2


def bootstrap(statistic: Callable[..., np.ndarray], *samples: Scores, resamples: int = RESAMPLES) -> Estimate:
    """A stratified bootstrap: runs are resampled within each task of each sample, and the tasks stay fixed."""
    random, found = np.random.default_rng(0), []
    size = sum(np.prod([len(task) for task in tasks]) for tasks in zip(*samples, strict=True))
    at_once = max(1, VALUES_AT_ONCE // size)
    for done in range(0, resamples, at_once):
        count = min(at_once, resamples - done)
        found.append(statistic(*([random.choice(task, (count, len(task))) for task in tasks] for tasks in samples)))
    return Estimate(statistic(*samples), *np.percentile(np.concatenate(found), [2.5, 97.5], axis=0))
