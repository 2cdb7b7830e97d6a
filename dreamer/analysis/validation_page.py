"""The files of a validation's report: a page, its figures, and all scores as a table."""

import html
import math

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dreamer.analysis import page, plots, tables
from dreamer.analysis.validation import METHODS, Validation

MAX_SIGNALS = 24  # In figures. The tables have all.
COLORS = dict(zip(METHODS, (plots.COLORS[0], "#888888", plots.COLORS[1]), strict=True))


def validation_files(validation: Validation) -> dict[str, bytes]:
    with matplotlib.rc_context(plots.STYLE):  # type: ignore[arg-type]
        figures = {"errors": ("Error by horizon", _by_horizon(validation.signals, validation.rmse))}
        if validation.examples:
            figures["coverage"] = "Coverage of the 90% band", _by_horizon(validation.signals, validation.coverage, 0.9)
            figures["fans"] = "Forecasts of real episodes", _fans(validation)
        files = {f"{name}.png": plots.encode(figure, "png") for name, (_, figure) in figures.items()}
    cut = [f"The figures show the first {MAX_SIGNALS} signals."] * (len(validation.signals) > MAX_SIGNALS)
    parts = [
        page.flagged(validation.findings),
        *(f"<p>{html.escape(text)}</p>" for text in (validation.summary(), *validation.notes, *cut)),
        *(f"<h2>{title}</h2>{page.embedded(files[f'{name}.png'], title)}" for name, (title, _) in figures.items()),
        *(tables.to_html(table) for table in validation.tables() if table.rows),
    ]
    scores = {"rmse": validation.rmse, "crps": validation.crps, "coverage": validation.coverage}
    rows = (
        (name, method, validation.signals[signal], step + 1, float(value))
        for name, methods in scores.items()
        for method, values in methods.items()
        for (step, signal), value in np.ndenumerate(values)
    )
    texts = {
        "index.html": page.PAGE.format(title="Validation of the forecasts", body="\n".join(parts)),
        "scores.csv": tables.to_csv(["score", "method", "signal", "steps_ahead", "value"], rows),
    }
    return files | {name: text.encode(errors="replace") for name, text in texts.items()}


def _by_horizon(signals: list[str], scores: dict[str, np.ndarray], aim: float | None = None) -> Figure:
    """A plot for each signal that has scores. With an `aim`, they are shares."""
    shown = np.flatnonzero(~np.isnan(scores["model"]).all(0))[:MAX_SIGNALS]
    rows = math.ceil(len(shown) / (columns := 4 if len(shown) > 6 else 3))
    figure = Figure(figsize=(10, 2.2 * rows + 0.4), layout="constrained")
    for place, signal in enumerate(shown):
        axes = figure.add_subplot(rows, columns, place + 1, title=signals[signal], xlabel="Steps ahead")
        for method, values in scores.items():
            axes.plot(np.arange(len(values)) + 1, values[:, signal], ".-", ms=3, color=COLORS[method], label=method)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set_ylabel("" if place % columns else "Within the band" if aim else "RMSE / standard deviation")
        if aim:
            axes.axhline(aim, color="black", linewidth=0.7, linestyle=":")
            axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.set_ylim((min(0.6, axes.get_ylim()[0]), 1.01) if aim else (0, axes.get_ylim()[1]))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure


def _fans(validation: Validation) -> Figure:
    examples = list(validation.examples.items())[:MAX_SIGNALS]
    figure, color = Figure(figsize=(10, 1.7 * len(examples) + 0.7), layout="constrained"), COLORS["model"]
    grid = figure.subplots(len(examples), len(examples[0][1].truth), sharex=True, sharey="row", squeeze=False)
    for row, (name, (truth, quantiles, ridge)) in zip(grid, examples, strict=True):
        ahead = np.arange(ridge.shape[1]) + 1
        row[0].set_ylabel(name)
        for index, axes in enumerate(row):
            lowest, low, median, high, highest = quantiles[:, index]
            axes.fill_between(ahead, lowest, highest, color=color, alpha=0.18, linewidth=0, label="90% band")
            axes.fill_between(ahead, low, high, color=color, alpha=0.3, linewidth=0, label="50% band")
            axes.plot(ahead, median, color=color, label="model's median")
            axes.plot(ahead, ridge[index], color=COLORS["ridge"], linewidth=0.9, linestyle="--", label="ridge")
            steps = np.arange(len(ahead) - truth.shape[1], len(ahead)) + 1
            axes.plot(steps, truth[index], ".-", color="black", linewidth=0.8, ms=2.5, label="real")
            axes.axvline(0, color="#bbbbbb", linewidth=0.7)
    figure.supxlabel("Steps ahead", fontsize="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure
