"""What a report shows: curves, a score for each run, aggregates, and everything that makes them doubtful."""

import csv
import functools
import statistics as plain
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dreamer.analysis import statistics
from dreamer.analysis.runs import Run, differing, grouped
from dreamer.analysis.statistics import FEW_RESAMPLES, Estimate, Scores, bootstrap
from dreamer.errors import UserError, suggest

BINS, WINDOW_SHARE, MAX_LABELS = 25, 0.05, 100
AGGREGATES = {
    "IQM": statistics.iqm,
    "Median": statistics.median,
    "Mean": statistics.mean,
    "Optimality gap": statistics.optimality_gap,
}


class Curve(NamedTuple):
    frames: np.ndarray  # The end of each bin.
    runs: np.ndarray  # How many runs cover it.
    estimate: Estimate


class Scale(NamedTuple):
    """Scores by label, mapped so that they can be averaged over `tasks`."""

    name: str
    tasks: list[str]
    scores: dict[str, Scores]


class Comparison:
    """A run's score is its mean over the frames (at - window, at].

    Without `at`, each task is scored where its least advanced label stands. With infinity, each run is at its own end.
    """

    def __init__(
        self, runs: Sequence[Run], metric: str, at: float | None, window: float | None, baseline: str | None
    ) -> None:
        self.runs, self.metric, self.groups = runs, metric, grouped(runs)
        self.tasks, self.labels = sorted({run.task for run in runs}), sorted({run.label for run in runs})
        if len(self.labels) > MAX_LABELS:
            raise UserError(f"There are {len(self.labels):,} labels; the limit is {MAX_LABELS}. Name fewer runs.")
        if baseline and baseline not in self.labels:
            raise UserError(f"No run is labelled {baseline}.{suggest(baseline, self.labels)}")
        self.labels.sort(key=lambda label: label != (baseline or "baseline"))
        self.at = {task: at or self._common_reach(task) for task in self.tasks}
        self._window, self._unscored = window, list[Run]()
        self.scores = {key: found for key, group in self.groups.items() if len(found := self._scores(group))}
        self.curves = {key: _curve(group) for key, group in self.groups.items() if any(len(r.values) for r in group)}
        self.scales = list(self._scales())

    def window(self, task: str) -> str:
        if self.at[task] == np.inf:
            return f"each run's last {f'{self._window:,.0f} frames' if self._window else f'{WINDOW_SHARE:.0%}'}"
        return f"frames {self._start(self.at[task]):,.0f} to {self.at[task]:,.0f}"

    @functools.cached_property
    def task_means(self) -> dict[tuple[str, str], Estimate]:
        return {key: bootstrap(statistics.mean, [s], resamples=FEW_RESAMPLES) for key, s in self.scores.items()}

    @functools.cached_property
    def aggregates(self) -> dict[tuple[str, str], dict[str, Estimate]]:
        """By scale and label."""

        def together(scores: Scores) -> np.ndarray:
            return np.stack([function(scores) for function in AGGREGATES.values()], -1)

        return {
            (scale.name, label): dict(zip(AGGREGATES, map(Estimate, *bootstrap(together, scores)), strict=True))
            for scale in self.scales
            for label, scores in scale.scores.items()
        }

    @functools.cached_property
    def improvements(self) -> dict[str, Estimate]:
        """Each label against the first, on the tasks that both have."""
        found, first = {}, self.labels[0]
        for label in self.labels[1:]:
            if tasks := [task for task in self.tasks if {(task, label), (task, first)} <= self.scores.keys()]:
                samples = ([self.scores[task, side] for task in tasks] for side in (label, first))
                found[label] = bootstrap(statistics.probability_of_improvement, *samples, resamples=FEW_RESAMPLES)
        return found

    @functools.cached_property
    def flags(self) -> list[str]:
        """Each kind of doubt once, with the cases that raise it."""
        cases = defaultdict(list)
        for run in self._unscored:
            cases["Left out, with no value in the window"].append(_name(run))
        for run in self.runs:
            if run.damaged:
                cases["Skipped values that are damaged or not finite"].append(f"{_name(run)} ({run.damaged})")
            if run.lost_steps:
                lost = f"those of {run.lost_steps:,} agent steps or more"
                cases["Trained less, from updates lost in a crash"].append(f"{_name(run)} ({lost})")
        for task in self.tasks:
            for kind, case in self._doubts(task):
                cases[kind].append(case)
        if len(sources := {source for run in self.runs for source in run.sources}) > 1:
            for source in sorted(sources):
                labels = Counter(run.label for run in self.runs if source in run.sources)
                counts = ", ".join(f"{count} of {label}" for label, count in labels.items())
                cases["Made from different source code"].append(f"{source} ({counts})")
        return [
            f"{kind}: {'; '.join(found[:8])}{f'; and {len(found) - 8} more' * (len(found) > 8)}."
            for kind, found in cases.items()
        ]

    def _doubts(self, task: str) -> Iterator[tuple[str, str]]:
        runs = [run for label in self.labels for run in self.groups.get((task, label), ())]
        if len(budgets := {run.budget for run in runs}) > 1:
            yield "Unequal budgets", f"{task} ({min(budgets):,.0f} to {max(budgets):,.0f} frames)"
        elif (shortest := min(run.reach for run in runs)) < max(run.reach for run in runs):
            yield "Unequal progress, from runs that are live or ended early", f"{task} (from {shortest:,.0f} frames)"
        for label in self.labels:
            group, where = self.groups.get((task, label), []), f"{label} on {task}"
            if (task, label) not in self.scores:
                yield "No score, so this task is in no aggregate", where
                continue
            # A score file numbers its seeds in its own way.
            peers = [run for run in self.runs if run.label == label or (run.settings and group[0].settings)]
            if missing := {run.seed for run in peers} - {run.seed for run in group}:
                yield "Missing seeds", f"{where} ({', '.join(sorted(missing))})"
            if len({run.seed for run in group}) < len(group):
                yield "A seed occurs twice", where
            if len(self.scores[task, label]) == 1:
                yield "One run, so the interval says nothing", where
            if keys := differing(group):
                yield "Merged although settings differ", f"{where} ({', '.join(keys)})"

    def _common_reach(self, task: str) -> float:
        groups = [group for (name, _), group in self.groups.items() if name == task]
        reaches = [[run.reach for run in group if len(run.values)] for group in groups]
        return min((plain.median_high(each) for each in reaches if each), default=0)

    def _start(self, at: float) -> float:
        return max(0, at - (self._window or WINDOW_SHARE * at))

    def _scores(self, group: Sequence[Run]) -> np.ndarray:
        scores = []
        for run in group:
            at = run.frames.max(initial=0) if self.at[run.task] == np.inf else self.at[run.task]
            if (inside := (self._start(at) < run.frames) & (run.frames <= at)).any():
                scores.append(run.values[inside].mean())
            else:
                self._unscored.append(run)
        return np.array(scores)

    def _scales(self) -> Iterator[Scale]:
        common = [task for task in self.tasks if all((task, label) in self.scores for label in self.labels)]
        games = _atari_scores() if self.metric.endswith("_return") else {}

        def scale(name: str, ends: dict[str, tuple[float, float]], top: float = np.inf) -> Scale:
            def mapped(task: str, label: str) -> np.ndarray:
                return np.minimum(
                    (self.scores[task, label] - ends[task][0]) / (ends[task][1] - ends[task][0] or 1), top
                )

            return Scale(name, list(ends), {label: [mapped(task, label) for task in ends] for label in self.labels})

        atari = {task: games[name] for task in common if (name := task.replace("_", "")) in games}
        for name, top in (("gamer", np.inf), ("record", np.inf), ("record", 1)):
            if ends := {task: (row["random"], row[name]) for task, row in atari.items() if name in row}:
                yield scale(f"{'clipped ' * (top == 1)}{name}-normalised", ends, top)
        if len(atari) < len(common):
            seen = {task: np.concatenate([run.values for run in self.runs if run.task == task]) for task in common}
            yield scale("range-normalised", {task: (values.min(), values.max()) for task, values in seen.items()})


def _name(run: Run) -> str:
    return f"{run.label} on {run.task}, seed {run.seed}"


@functools.cache
def _atari_scores() -> dict[str, dict[str, float]]:
    """Random play, a professional gamer and the world record, as the DreamerV2 paper's authors list them."""
    with Path(__file__).with_name("atari_scores.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return {
        row.pop("game").replace("_", ""): {key: float(value) for key, value in row.items() if value} for row in rows
    }


def _curve(group: Sequence[Run]) -> Curve:
    """Each run is averaged in bins, and bridged over bins in which it logged nothing. Then come the runs' means."""
    runs = [run for run in group if len(run.values)]
    edges = np.linspace(0, max(run.frames.max() for run in runs), BINS + 1)[1:]
    table, logged = [], np.zeros(BINS, bool)
    for run in runs:
        bins = np.searchsorted(edges, run.frames)
        counts, totals = np.bincount(bins, minlength=BINS), np.bincount(bins, run.values, BINS)
        filled = counts > 0
        table.append(np.interp(edges, edges[filled], totals[filled] / counts[filled], left=np.nan, right=np.nan))
        logged |= filled
    columns = [column[np.isfinite(column)] for column in np.transpose(table)[logged]]
    estimates = [bootstrap(statistics.mean, [column], resamples=FEW_RESAMPLES) for column in columns]
    return Curve(edges[logged], np.array([len(column) for column in columns]), Estimate(*np.transpose(estimates)))
