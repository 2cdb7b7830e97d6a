"""What a report shows: curves, a score for each run, aggregates, and everything that makes them doubtful."""

import csv
import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dreamer.analysis import statistics
from dreamer.analysis.curves import mean_curve
from dreamer.analysis.peers import Method, Peers, PeerScore
from dreamer.analysis.reading import CLOCKS
from dreamer.analysis.runs import Run, differing, grouped
from dreamer.analysis.statistics import FEW_RESAMPLES, Estimate, Scores, bootstrap
from dreamer.common.errors import UserError, suggest

GAMER = "gamer-normalised"
WINDOW_SHARE, MAX_LABELS, MAX_CASES = 0.05, 100, 8
NAMED_IN_FULL = ("Left out", "Skipped", "No score", "Episodes")  # Other kinds of doubt list only their first cases.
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
    cut: int  # How many of its episodes were cut before their end.


class Point(NamedTuple):
    """An aggregate of a peer's means."""

    value: float
    exact: bool  # Whether its single runs would give the same.


class Scale(NamedTuple):
    """Scores by label and by peer, normalised so that they can be averaged over `tasks`."""

    unit: str
    task_set: str  # Empty for all tasks.
    tasks: list[str]
    scores: dict[str, Scores]
    peers: dict[Method, Scores]

    @property
    def name(self) -> str:
        return f"{self.unit} {self.task_set}".strip()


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
        peers: Peers | None = None,
        order: Sequence[str] = (),
    ) -> None:
        self.runs, self.metric, self.groups = runs, metric, grouped(runs)
        self.tasks, self.labels = sorted({run.task for run in runs}), sorted({run.label for run in runs})
        if len(self.labels) > MAX_LABELS:
            raise UserError(f"There are {len(self.labels):,} labels; the limit is {MAX_LABELS}. Name fewer runs.")
        if baseline and baseline not in self.labels:
            raise UserError(f"No run is labelled {baseline}.{suggest(baseline, self.labels)}")
        self._all_peers, self._task_sets = peers or Peers()
        if self._all_peers and not metric.endswith("_return"):
            raise UserError(f"The peers' scores are returns, so they cannot be drawn beside {metric}.")
        self.baseline = baseline or next(x for x in ("baseline", *order, *self.labels) if x in self.labels)
        self.labels = list(dict.fromkeys([*order, self.baseline, *self.labels]))
        self.at = {task: at or self._common_reach(task) for task in self.tasks}
        self._window, self._left_out = window, left_out
        self.peers = [self._in_frames(peer) for peer in self._all_peers if peer.task in self.tasks]
        # Only a peer's score at the frame where the runs are scored can be compared with theirs.
        self.matched_peers = {(peer.task, peer.method): peer for peer in self.peers if self._at_same_frame(peer)}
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
        if any(_are_means(scores) for scale in self.scales for scores in scale.peers.values()):
            notes.append(
                "A peer without an interval is known by its mean on each task. Figures marked ~, and hollow dots, come "
                "from those means, so they can differ from the figures over its single runs."
            )
        return notes

    def cut(self, label: str, tasks: Sequence[str]) -> int:
        """How many of the episodes behind these scores were cut before their end."""
        return sum(each.cut for task in tasks for each in self.run_scores.get((task, label), ()))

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
        return {(scale.name, label): _aggregates(x) for scale in self.scales for label, x in scale.scores.items()}

    @functools.cached_property
    def peer_aggregates(self) -> dict[tuple[str, Method], dict[str, Estimate | Point]]:
        """The same for the peers. Where only the mean of each task is known, there is no interval."""
        found: dict[tuple[str, Method], dict[str, Estimate | Point]] = {}
        for scale in self.scales:
            for method, scores in scale.peers.items():
                if not _are_means(scores):
                    found[scale.name, method] = dict(_aggregates(scores))
                    continue
                points = {name: Point(float(f(scores)), name in ("Median", "Mean")) for name, f in AGGREGATES.items()}
                on_all_tasks = {peer.task for peer in self._all_peers if peer.method == method} == set(scale.tasks)
                if method.iqm is not None and on_all_tasks and scale.unit == GAMER:
                    points["IQM"] = Point(method.iqm, exact=True)
                found[scale.name, method] = dict(points)
        return found

    @functools.cached_property
    def peer_improvements(self) -> dict[tuple[str, Method], Estimate]:
        """The probability that each label improves on each peer whose single runs are known."""
        return {
            (label, method): bootstrap(statistics.probability_of_improvement, ours, theirs, resamples=FEW_RESAMPLES)
            for scale in self.scales[:1]
            for label, ours in scale.scores.items()
            for method, theirs in scale.peers.items()
            if not _are_means(theirs)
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
            if run.cut.any():
                cases["Episodes were cut before their end"].append(f"{run} ({run.cut.sum():.0f})")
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
        return RunScore(run, run.values[inside].mean(), run.frames[inside].max(), minutes, int(run.cut[inside].sum()))

    def _in_frames(self, peer: PeerScore) -> PeerScore:
        if peer.steps is None:
            return peer
        repeat = max(run.action_repeat for run in self.runs if run.task == peer.task)
        return peer._replace(frames=peer.steps * repeat)

    def _at_same_frame(self, peer: PeerScore) -> bool:
        ends = {min(run.reach, run.budget) for run in self.runs if run.task == peer.task}
        return {peer.frames} == (ends if self.at[peer.task] == np.inf else {self.at[peer.task]})

    def _scales(self) -> Iterator[Scale]:
        common = [task for task in self.tasks if all((task, label) in self.scores for label in self.labels)]
        games = _atari_scores() if self.metric.endswith("_return") else {}
        atari = {task: games[name] for task in common if (name := task.replace("_", "")) in games}
        if atari:
            yield from self._with_task_sets(GAMER, {task: (row["random"], row["gamer"]) for task, row in atari.items()})
        if records := {task: (row["random"], row["record"]) for task, row in atari.items() if "record" in row}:
            yield self._scale("record-normalised", records)._replace(peers={})
            yield self._scale("clipped record-normalised", records, top=1)._replace(peers={})
        if len(atari) < len(common):
            seen = {task: np.concatenate([run.values for run in self.runs if run.task == task]) for task in common}
            yield from self._with_task_sets("range-normalised", {task: (x.min(), x.max()) for task, x in seen.items()})

    def _with_task_sets(self, unit: str, ends: dict[str, tuple[float, float]]) -> Iterator[Scale]:
        yield self._scale(unit, ends)
        for name, tasks in self._task_sets.items():
            if 0 < len(chosen := {task: ends[task] for task in ends if task in tasks}) < len(ends):
                yield self._scale(unit, chosen)._replace(task_set=name)

    def _scale(self, unit: str, ends: dict[str, tuple[float, float]], top: float = np.inf) -> Scale:
        """`ends` has the scores of each task that become 0 and 1. A peer must have all of these tasks."""

        def mapped(scores: Iterable[ArrayLike]) -> Scores:
            pairs = zip(scores, ends.values(), strict=True)
            return [np.minimum(np.subtract(x, zero) / (one - zero or 1), top) for x, (zero, one) in pairs]

        scores = {label: mapped(self.scores[task, label] for task in ends) for label in self.labels}
        peers = {
            method: mapped(self.matched_peers[task, method].runs for task in ends)
            for method in dict.fromkeys(peer.method for peer in self.peers)
            if all((task, method) in self.matched_peers for task in ends)
        }
        return Scale(unit, "", list(ends), scores, peers)


def _aggregates(scores: Scores) -> dict[str, Estimate]:
    def together(scores: Scores) -> np.ndarray:
        return np.stack([function(scores) for function in AGGREGATES.values()], -1)

    return dict(zip(AGGREGATES, map(Estimate, *bootstrap(together, scores)), strict=True))


def _are_means(scores: Scores) -> bool:
    return all(len(task) == 1 for task in scores)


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
