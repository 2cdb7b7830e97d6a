"""What a report shows: curves, a score for each run, aggregates, and everything that makes them doubtful."""

import csv
import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

import numpy as np

from dreamer.analysis import statistics
from dreamer.analysis.curves import mean_curve
from dreamer.analysis.peers import PeerScore
from dreamer.analysis.reading import CLOCKS
from dreamer.analysis.runs import Run, differing, grouped
from dreamer.analysis.statistics import FEW_RESAMPLES, Estimate, Scores, bootstrap
from dreamer.common.errors import UserError, suggest

WINDOW_SHARE, MAX_LABELS, MAX_CASES = 0.05, 100, 8
NAMED_IN_FULL = ("Left out", "Skipped", "No score")  # Other kinds of doubt list only their first cases.
AGGREGATES = {
    "IQM": statistics.iqm,
    "Median": statistics.median,
    "Mean": statistics.mean,
    "Optimality gap": statistics.optimality_gap,
}


class RunScore(NamedTuple):
    run: Run
    score: float
    frames: float  # Where the last value in the window was logged.
    minutes: float  # When it was logged; NaN if the run has no clock.


class Scale(NamedTuple):
    """Scores by label, normalised so that they can be averaged over `tasks`."""

    name: str
    tasks: list[str]
    scores: dict[str, Scores]


class Comparison:
    """A run's score is its mean over the frames (at - window, at].

    Without `at`, a task is scored at the last frame that every label has reached with at least half of its runs.
    With infinity, each run is scored at its own end. `left_out` names the inputs that could not be read.
    The labels in `order` come first, and then the baseline.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        metric: str,
        at: float | None = None,
        window: float | None = None,
        baseline: str | None = None,
        left_out: Sequence[str] = (),
        peers: Sequence[PeerScore] = (),
        order: Sequence[str] = (),
    ) -> None:
        self.runs, self.metric, self.groups = runs, metric, grouped(runs)
        self.tasks, self.labels = sorted({run.task for run in runs}), sorted({run.label for run in runs})
        if len(self.labels) > MAX_LABELS:
            raise UserError(f"There are {len(self.labels):,} labels; the limit is {MAX_LABELS}. Name fewer runs.")
        if baseline and baseline not in self.labels:
            raise UserError(f"No run is labelled {baseline}.{suggest(baseline, self.labels)}")
        if peers and not metric.endswith("_return"):
            raise UserError(f"The peers' scores are returns, so they cannot be drawn beside {metric}.")
        self.baseline = baseline or next(x for x in ("baseline", *order, *self.labels) if x in self.labels)
        self.labels = list(dict.fromkeys([*order, self.baseline, *self.labels]))
        self.at = {task: at or self._common_reach(task) for task in self.tasks}
        self._window, self._left_out, self._all_peers = window, left_out, peers
        self.peers = [self._in_frames(peer) for peer in peers if peer.task in self.tasks]
        timed = [run for run in runs if run.clocks and len(run.values)]
        self.clock = next((name for name in CLOCKS if timed and all(name in run.clocks for run in timed)), None)
        self.run_scores = {
            key: found for key, group in self.groups.items() if (found := list(filter(None, map(self._score, group))))
        }
        self.scores = {key: np.array([each.score for each in found]) for key, found in self.run_scores.items()}
        self.curves = {
            key: mean_curve(group, self.clock, evaluations=metric.startswith("eval_"))
            for key, group in self.groups.items()
            if any(len(run.values) for run in group)
        }
        self.scales = list(self._scales())

    @property
    def time_unit(self) -> str:
        return "Core-minutes" if self.clock == "cpu_seconds" else "Wall-clock minutes"

    @property
    def notes(self) -> list[str]:
        """What a reader should know, but that casts no doubt on the scores."""
        notes = (
            ["Times are wall-clock minutes, since not every run logs cpu_seconds."] if self.clock == "seconds" else []
        )
        if absent := sorted({peer.task for peer in self._all_peers} - set(self.tasks)):
            notes.append(f"The peers' scores on these tasks are not shown, since no run has them: {', '.join(absent)}.")
        return notes

    def window(self, task: str) -> str:
        if self.at[task] == np.inf:
            return f"each run's last {f'{self._window:,.0f} frames' if self._window else f'{WINDOW_SHARE:.0%}'}"
        return f"frames {self._start(self.at[task]):,.0f} to {self.at[task]:,.0f}"

    @functools.cached_property
    def task_means(self) -> dict[tuple[str, str], Estimate]:
        return {key: bootstrap(statistics.mean, [s], resamples=FEW_RESAMPLES) for key, s in self.scores.items()}

    @functools.cached_property
    def aggregates(self) -> dict[tuple[str, str], dict[str, Estimate]]:
        """Each aggregate with its interval, by scale and label."""

        def together(scores: Scores) -> np.ndarray:
            return np.stack([function(scores) for function in AGGREGATES.values()], -1)

        return {
            (scale.name, label): dict(zip(AGGREGATES, map(Estimate, *bootstrap(together, scores)), strict=True))
            for scale in self.scales
            for label, scores in scale.scores.items()
        }

    @functools.cached_property
    def improvements(self) -> dict[str, Estimate]:
        """The probability that each label improves on the baseline, over the tasks that both have."""
        found, first = {}, self.baseline
        for label in (label for label in self.labels if label != first):
            if tasks := [task for task in self.tasks if {(task, label), (task, first)} <= self.scores.keys()]:
                samples = ([self.scores[task, side] for task in tasks] for side in (label, first))
                found[label] = bootstrap(statistics.probability_of_improvement, *samples, resamples=FEW_RESAMPLES)
        return found

    @functools.cached_property
    def flags(self) -> list[str]:
        """One warning for each kind of doubt, which lists the runs or tasks that it concerns."""
        cases = defaultdict(list)
        cases["Left out"] = [problem.rstrip(".") for problem in self._left_out]
        for run in self.runs:
            if not self._score(run):
                cases["Left out, with no value in the window"].append(str(run))
            for kind, case in run.doubts:
                cases[kind].append(f"{run} ({case})")
        for task in self.tasks:
            for kind, case in self._doubts(task):
                cases[kind].append(case)
        sources = sorted({source for run in self.runs for source in run.sources})
        versions = Counter(module for module, _ in sources)
        for source in (source for source in sources if versions[source[0]] > 1):
            labels = Counter(run.label for run in self.runs if source in run.sources)
            counts = ", ".join(f"{count} of {label}" for label, count in labels.items())
            cases["Made from different source code"].append(f"{' '.join(source).strip()} ({counts})")
        return [f"{kind}: {_listed(found, kind.startswith(NAMED_IN_FULL))}." for kind, found in cases.items() if found]

    def _doubts(self, task: str) -> Iterator[tuple[str, str]]:
        runs = [run for label in self.labels for run in self.groups.get((task, label), ())]
        reaches = [min(run.reach, run.budget) for run in runs]
        if len(budgets := {run.budget for run in runs}) > 1:
            yield "Unequal budgets", f"{task} ({min(budgets):,.0f} to {max(budgets):,.0f} frames)"
        elif (shortest := min(reaches)) < max(reaches):
            yield "Unequal progress, from runs that are live or ended early", f"{task} (from {shortest:,.0f} frames)"
        for label in self.labels:
            group, where = self.groups.get((task, label), []), f"{label} on {task}"
            if (task, label) not in self.scores:
                yield "No score, so this task is in no aggregate", where
                continue
            # A score file numbers its seeds in its own way, so they are compared within their label only.
            comparable = [run for run in self.runs if run.label == label or (run.settings and group[0].settings)]
            if missing := {run.seed for run in comparable} - {run.seed for run in group}:
                yield "Missing seeds", f"{where} ({', '.join(sorted(missing))})"
            if len({run.seed for run in group}) < len(group):
                yield "A seed occurs twice", where
            if len(self.scores[task, label]) == 1:
                yield "One run, so the interval says nothing", where
            if keys := differing(group):
                yield "Merged although settings differ", f"{where} ({', '.join(keys)})"

    def _common_reach(self, task: str) -> float:
        groups = [group for (name, _), group in self.groups.items() if name == task]
        reaches = [[min(run.reach, run.budget) for run in group if len(run.values)] for group in groups]
        return min((median_high(each) for each in reaches if each), default=0)

    def _start(self, at: float) -> float:
        return max(0, at - (self._window or WINDOW_SHARE * at))

    def _score(self, run: Run) -> RunScore | None:
        at = run.frames.max(initial=0) if self.at[run.task] == np.inf else self.at[run.task]
        inside = (self._start(at) < run.frames) & (run.frames <= at + run.overshoot)
        if not inside.any():
            return None
        minutes = run.clocks[self.clock][inside].max() / 60 if self.clock in run.clocks else np.nan
        return RunScore(run, run.values[inside].mean(), run.frames[inside].max(), minutes)

    def _in_frames(self, peer: PeerScore) -> PeerScore:
        if peer.steps is None:
            return peer
        repeat = max(run.action_repeat for run in self.runs if run.task == peer.task)
        return peer._replace(frames=peer.steps * repeat)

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
                yield scale(f"{'clipped ' if top == 1 else ''}{name}-normalised", ends, top)
        if len(atari) < len(common):
            seen = {task: np.concatenate([run.values for run in self.runs if run.task == task]) for task in common}
            yield scale("range-normalised", {task: (values.min(), values.max()) for task, values in seen.items()})


def _listed(cases: Sequence[str], in_full: bool) -> str:
    if in_full or len(cases) <= MAX_CASES:
        return "; ".join(cases)
    return f"{'; '.join(cases[:MAX_CASES])}; and {len(cases) - MAX_CASES} more"


@functools.cache
def _atari_scores() -> dict[str, dict[str, float]]:
    """Random play, a professional gamer and the world record, as the DreamerV2 paper's authors list them."""
    with Path(__file__).with_name("atari_scores.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return {
        row.pop("game").replace("_", ""): {key: float(value) for key, value in row.items() if value} for row in rows
    }
