"""A report's figures. A label has the same colour in all of them."""

import functools
import io
import math
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from dreamer.analysis import statistics
from dreamer.analysis.comparison import AGGREGATES, Comparison, Point, Scale
from dreamer.analysis.peers import Method

STYLE = {
    "text.parse_math": False,  # A $ in a name is just a $.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "pdf.fonttype": 42,  # Conferences refuse the default, type 3.
}
PRINT = {"font.size": 7.5, "axes.titlesize": "medium", "axes.linewidth": 0.6, "lines.linewidth": 1.2}
PRINT |= {"lines.markersize": 4, "xtick.major.size": 2.5, "ytick.major.size": 2.5}
# Okabe and Ito's colours, which the colour-blind tell apart. Their yellow is too faint on white paper.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#000000")
DASHES = ("-", "--", "-.")  # Each goes through all colours. Dots are taken: they mean that runs are missing.
MIN_PANEL = 1.6  # The narrowest plot of one task in print, in inches.
MARKERS = "os^Dv*Px<>+1"
CUT = " (episodes cut)"


def curves(comparison: Comparison, tasks: Sequence[str], by_time: bool = False, width: float | None = None) -> Figure:
    """The mean over seeds with its 95% interval, and the peers' scores. A line is dotted where runs are missing."""
    columns = len(tasks) if len(tasks) <= 3 else math.ceil(math.sqrt(len(tasks)))
    if width:  # As few rows as fit, filled evenly.
        columns = math.ceil(len(tasks) / math.ceil(len(tasks) / int(width / MIN_PANEL)))
    rows = math.ceil(len(tasks) / columns)
    size = (width, min(0.7 * width / columns, 1.9) * rows + 0.2) if width else (4 * columns, 2.8 * rows)
    figure = Figure(figsize=size, layout="constrained")
    unit, x = (comparison.time_unit, attrgetter("minutes")) if by_time else ("Frames", attrgetter("frames"))
    drawn, marks = set(), {}
    for index, task in enumerate(tasks):
        axes = figure.add_subplot(rows, columns, index + 1)
        # The layout makes no room for a title that is wider than its plot, so such a title shrinks.
        cut = any(run.cut.any() for run in comparison.runs if run.task == task)
        axes.set_title(title := task + CUT * cut)
        axes.title.set_fontsize(min(axes.title.get_fontsize(), 120 * (size[0] / columns - 0.3) / max(len(title), 1)))
        axes.set_xlabel(unit if index + columns >= len(tasks) else "")
        axes.set_ylabel("" if index % columns else comparison.metric.replace("_", " ").capitalize())
        for label in comparison.labels:
            if (curve := comparison.curves.get((task, label))) and np.isfinite(x(curve)).any():
                color, (value, low, high) = _color(comparison, label), curve.estimate
                whole = np.where(curve.runs == len(comparison.groups[task, label]), value, np.nan)
                axes.fill_between(x(curve), low, high, color=color, alpha=0.15, linewidth=0)
                missing = np.convolve(np.isnan(whole), np.ones(3))[1:-1] > 0  # With the points next to them.
                marker = "." if len(value) < 12 else ""
                axes.plot(x(curve), np.where(missing, value, np.nan), ":", color=color, marker=marker)
                axes.plot(x(curve), whole, marker=marker, **_line(comparison, label))
                drawn.add(label)
        for peer in comparison.peers:
            if peer.task == task and x(peer) is not None:
                (marks[peer.method.name],) = axes.plot(x(peer), peer.score, **_marker(comparison, peer.method))
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(MaxNLocator("auto" if width else 5, steps=[1, 2, 2.5, 5, 10]))
        if not by_time:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _with_legend(figure, comparison, [label for label in comparison.labels if label in drawn], marks)


def aggregates(comparison: Comparison, scale: Scale, width: float | None = None) -> Figure:
    """Each label's interval as a bar. A peer without one is a dot, which is hollow if its place is not exact."""
    entries: list[tuple[str, Any, Mapping[str, statistics.Estimate | Point]]] = [
        (
            label + CUT * bool(comparison.cut(label, scale.tasks)),
            _color(comparison, label),
            comparison.aggregates[scale.name, label],
        )
        for label in comparison.labels
    ]
    entries += [(method.name, "gray", comparison.peer_aggregates[scale.name, method]) for method in scale.peers]
    count, rows = len(entries), 1 if width and width > 5 else 2
    size = (width, 0.3 + rows * (0.45 + 0.14 * count)) if width else (6, 1.6 + (0.36 if scale.peers else 0.5) * count)
    figure = Figure(figsize=size, layout="constrained")
    for axes, name in zip(figure.subplots(rows, 4 // rows, sharey=True).flat, AGGREGATES, strict=True):
        for row, (_, color, estimates) in enumerate(entries):
            if isinstance(estimate := estimates[name], Point):
                axes.plot(estimate.value, row, "ko", markersize=4, fillstyle="full" if estimate.exact else "none")
            else:
                axes.barh(row, estimate.high - estimate.low, 0.6, estimate.low, color=color, alpha=0.7)
                axes.vlines(estimate.value, row - 0.3, row + 0.3, "black")
        axes.set(title=name, ylim=(count - 0.5, -0.5))
        axes.set_yticks(range(count), [_shortened(entry[0], 6.5 * size[0] if width else 45) for entry in entries])
        if scale.peers:
            axes.grid(axis="y", color="0.92", zorder=0)
            axes.set_axisbelow(True)
        _leave_margins(axes, 3 if width else 4)
    figure.supxlabel(_axis_name(scale), fontsize="medium")
    return figure


def profiles(comparison: Comparison, scale: Scale, width: float | None = None) -> Figure:
    pooled = np.concatenate([task for scores in scale.scores.values() for task in scores])
    thresholds = np.linspace(min(0, pooled.min()), max(1, np.percentile(pooled, 90)), 100)
    share = functools.partial(statistics.profile, thresholds=thresholds)
    figure = Figure(figsize=(width, 2.1) if width else (4, 2.8), layout="constrained")
    axes = figure.add_subplot(xlabel=_axis_name(scale), ylabel="Share of runs above it")
    for label, scores in scale.scores.items():
        value, low, high = statistics.bootstrap(share, scores, resamples=statistics.FEW_RESAMPLES)
        axes.fill_between(thresholds, low, high, color=_color(comparison, label), alpha=0.15, linewidth=0)
        axes.plot(thresholds, value, **_line(comparison, label))
    return _with_legend(figure, comparison, comparison.labels)


def encode(figure: Figure, format_: str, for_print: bool = False) -> bytes:
    output = io.BytesIO()
    figure.savefig(output, format=format_, dpi=300 if for_print else 130 if figure.get_figwidth() < 15 else 70)
    return output.getvalue()


def _axis_name(scale: Scale) -> str:
    return f"{scale.unit.capitalize()} score{', ' if scale.task_set else ''}{scale.task_set}"


def _color(comparison: Comparison, label: str) -> Any:
    index, count = comparison.labels.index(label), len(comparison.labels)
    if count > len(COLORS) * len(DASHES):
        return matplotlib.colormaps["viridis"](index / count)
    return COLORS[index % len(COLORS)]


def _line(comparison: Comparison, label: str) -> dict[str, Any]:
    dashes = DASHES[comparison.labels.index(label) // len(COLORS) % len(DASHES)]
    return {"color": _color(comparison, label), "linestyle": dashes}


def _marker(comparison: Comparison, method: Method) -> dict[str, Any]:
    """Peers are hollow and black, so that they are not taken for runs, and differ in shape."""
    index = list(dict.fromkeys(peer.method for peer in comparison.peers)).index(method)
    shape = MARKERS[index % len(MARKERS)]
    return {"marker": shape, "linestyle": "", "color": "black", "markerfacecolor": "none", "clip_on": False}


def _shortened(label: str, longest: float = 45) -> str:
    half = int(longest) // 2
    return label if len(label) <= longest else f"{label[: half - 2]}…{label[-half - 2 :]}"


def _leave_margins(axes: Axes, ticks: int) -> None:
    axes.use_sticky_edges = False
    axes.margins(x=0.08)
    axes.xaxis.set_major_locator(MaxNLocator(ticks))


def _with_legend(
    figure: Figure, comparison: Comparison, labels: Sequence[str], marks: Mapping[str, Line2D] | None = None
) -> Figure:
    """`marks` has one of the drawn points of each peer."""
    marks = marks or {}
    names = [_shortened(name) for name in (*labels, *marks)]
    em = matplotlib.rcParams["font.size"] / 72  # In inches.
    entry = em * (5 + 0.56 * max(map(len, names), default=0))
    rows = math.ceil(len(names) / max(1, int(figure.get_figwidth() / entry))) or 1
    columns = math.ceil(len(names) / rows) or 1
    figure.set_figheight(figure.get_figheight() + 1.6 * em * rows)
    handles = [*(Line2D([], [], **_line(comparison, label)) for label in labels), *marks.values()]
    figure.legend(handles, names, loc="outside lower center", ncols=columns, frameon=False)
    return figure
