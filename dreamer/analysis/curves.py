"""A learning curve: the mean over the runs of one label on one task."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dreamer.analysis import statistics
from dreamer.analysis.runs import Run

BINS, MAX_POINTS = 25, 1000


class Curve(NamedTuple):
    frames: np.ndarray  # [P]
    minutes: np.ndarray  # [P], the mean time at which the runs got there; NaN if they have no clock.
    runs: np.ndarray  # [P], how many runs cover each point.
    estimate: statistics.Estimate


def mean_curve(group: Sequence[Run], clock: str | None, evaluations: bool) -> Curve:
    """Points lie at the frames where values were logged. If those are many, each point averages a bin of frames.

    Evaluations at frames that the runs share are not binned. Between two of its own points, a run is interpolated.
    """
    runs = [run for run in group if len(run.values)]
    edges = np.unique(np.concatenate([run.frames for run in runs]))
    shared = len(edges) <= min(MAX_POINTS, 2 * max(len(np.unique(run.frames)) for run in runs))
    binned = len(edges) > BINS and not (evaluations and shared)
    if binned:
        edges = np.linspace(0, edges[-1], BINS + 1)[1:]

    def means(run: Run, quantity: np.ndarray) -> np.ndarray:
        """[len(edges)], with NaN where the run logged nothing."""
        bins = np.searchsorted(edges, run.frames)
        counts = np.bincount(bins, minlength=len(edges))
        return np.bincount(bins, quantity, len(edges)) / np.where(counts, counts, np.nan)

    places = np.array([means(run, run.frames) for run in runs])
    logged = np.isfinite(places).any(0)
    frames = np.nanmean(places[:, logged], 0) if binned else edges

    def at_points(run: Run, quantity: np.ndarray) -> np.ndarray:
        own = means(run, quantity)[logged]
        return np.interp(frames, frames[np.isfinite(own)], own[np.isfinite(own)], left=np.nan, right=np.nan)

    columns = [column[np.isfinite(column)] for column in np.transpose([at_points(run, run.values) for run in runs])]
    estimates = [statistics.bootstrap(statistics.mean, [c], resamples=statistics.FEW_RESAMPLES) for c in columns]
    minutes = np.full(len(frames), np.nan)
    if clock and all(clock in run.clocks for run in runs):
        minutes = np.nanmean([at_points(run, run.clocks[clock] / 60) for run in runs], 0)
    return Curve(frames, minutes, np.array(list(map(len, columns))), statistics.Estimate(*np.transpose(estimates)))
