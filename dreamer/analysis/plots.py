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
from dreamer.analysis.comparison import AGGREGATES, Comparison, Scale

STYLE = {
    "text.parse_math": False,  # A $ in a name is just a $.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "pdf.fonttype": 42,  # Conferences refuse the default, type 3.
}
MARKERS = "os^Dv*Ph<>Xp"


def curves(comparison: Comparison, tasks: Sequence[str], by_time: bool = False) -> Figure:
    """The mean over seeds with its 95% interval, and the peers' scores. A line is dotted where runs are missing."""
    columns = len(tasks) if len(tasks) <= 3 else math.ceil(math.sqrt(len(tasks)))
    rows = math.ceil(len(tasks) / columns)
    figure = Figure(figsize=(4 * columns, 2.8 * rows), layout="constrained")
    unit, x = (comparison.time_unit, attrgetter("minutes")) if by_time else ("Frames", attrgetter("frames"))
    drawn, marks = set(), {}
    for index, task in enumerate(tasks):
        axes = figure.add_subplot(rows, columns, index + 1, title=task, xlabel=unit, ylabel=comparison.metric)
        for label in comparison.labels:
            if (curve := comparison.curves.get((task, label))) and np.isfinite(x(curve)).any():
                color, (value, low, high) = _color(comparison, label), curve.estimate
                whole = np.where(curve.runs == len(comparison.groups[task, label]), value, np.nan)
                axes.fill_between(x(curve), low, high, color=color, alpha=0.15, linewidth=0)
                axes.plot(x(curve), value, ".:" if len(value) < 12 else ":", color=color)
                axes.plot(x(curve), whole, "-", color=color)
                drawn.add(label)
        for peer in comparison.peers:
            if peer.task == task and x(peer) is not None:
                (marks[peer.method],) = axes.plot(x(peer), peer.score, **_marker(comparison, peer.method))
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        if not by_time:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _with_legend(figure, comparison, [label for label in comparison.labels if label in drawn], marks)


def aggregates(comparison: Comparison, scale: Scale) -> Figure:
    labels = comparison.labels
    figure = Figure(figsize=(6, 1.6 + 0.5 * len(labels)), layout="constrained")
    for axes, name in zip(figure.subplots(2, 2, sharey=True).flat, AGGREGATES, strict=True):
        for row, label in enumerate(labels):
            value, low, high = comparison.aggregates[scale.name, label][name]
            axes.barh(row, high - low, 0.6, low, color=_color(comparison, label), alpha=0.7)
            axes.vlines(value, row - 0.3, row + 0.3, "black")
        axes.set(title=name, ylim=(len(labels) - 0.5, -0.5))
        axes.set_yticks(range(len(labels)), map(_shortened, labels))
        _leave_margins(axes)
    figure.supxlabel(f"{scale.name.capitalize()} score", fontsize="medium")
    return figure


def profiles(comparison: Comparison, scale: Scale) -> Figure:
    pooled = np.concatenate([task for scores in scale.scores.values() for task in scores])
    thresholds = np.linspace(min(0, pooled.min()), max(1, np.percentile(pooled, 90)), 100)
    share = functools.partial(statistics.profile, thresholds=thresholds)
    figure = Figure(figsize=(4, 2.8), layout="constrained")
    axes = figure.add_subplot(xlabel=f"{scale.name.capitalize()} score", ylabel="Share of runs above it")
    for label, scores in scale.scores.items():
        value, low, high = statistics.bootstrap(share, scores, resamples=statistics.FEW_RESAMPLES)
        axes.fill_between(thresholds, low, high, color=_color(comparison, label), alpha=0.15, linewidth=0)
        axes.plot(thresholds, value, color=_color(comparison, label))
    return _with_legend(figure, comparison, comparison.labels)


def encode(figure: Figure, format_: str) -> bytes:
    output = io.BytesIO()
    figure.savefig(output, format=format_, dpi=130 if figure.get_figwidth() < 15 else 70)
    return output.getvalue()


def _color(comparison: Comparison, label: str) -> tuple:
    index, count = comparison.labels.index(label), len(comparison.labels)
    return matplotlib.colormaps["tab10"](index) if count <= 10 else matplotlib.colormaps["turbo"](index / (count - 1))


def _marker(comparison: Comparison, method: str) -> dict[str, Any]:
    """Peers are hollow and black, so that they are not taken for runs, and differ in shape."""
    index = list(dict.fromkeys(peer.method for peer in comparison.peers)).index(method)
    shape = MARKERS[index % len(MARKERS)]
    return {"marker": shape, "linestyle": "", "color": "black", "markerfacecolor": "none", "clip_on": False}


def _shortened(label: str) -> str:
    return label if len(label) <= 45 else f"{label[:20]}…{label[-24:]}"


def _leave_margins(axes: Axes) -> None:
    axes.use_sticky_edges = False
    axes.margins(x=0.08)
    axes.xaxis.set_major_locator(MaxNLocator(4))


def _with_legend(
    figure: Figure, comparison: Comparison, labels: Sequence[str], marks: Mapping[str, Line2D] | None = None
) -> Figure:
    """`marks` has one of the drawn points of each peer."""
    marks = marks or {}
    names = [_shortened(name) for name in (*labels, *marks)]
    columns = max(1, min(len(names), int(figure.get_figwidth() / (0.7 + 0.07 * max(map(len, names), default=0)))))
    figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(names) / columns))
    handles = [*(Line2D([], [], color=_color(comparison, label)) for label in labels), *marks.values()]
    figure.legend(handles, names, loc="outside lower center", ncols=columns, frameon=False)
    return figure
