"""Tables as text, CSV, Markdown, LaTeX and HTML. Users' names are escaped, so that none is read as markup."""

import csv
import html
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dreamer.analysis.comparison import AGGREGATES, Comparison, Point, Scale
from dreamer.analysis.peers import PeerScore
from dreamer.analysis.runs import differing
from dreamer.analysis.statistics import Estimate
from dreamer.config.yaml_files import to_yaml

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}
LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def shown(estimate: Estimate | Point) -> str:
    if isinstance(estimate, Point):
        return f"{'' if estimate.exact else '~'}{estimate.value:.3g}"
    value, low, high = map(_rounded, estimate)
    return f"{value} ({low} to {high})"


def _rounded(value: Any) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _marked(text: str, cut: int) -> str:
    return f"{text}, {cut:,} cut" if cut else text


def score_tables(comparison: Comparison) -> list[Table]:
    labels, means = comparison.labels, comparison.task_means

    def cell(task: str, label: str) -> str:
        if (task, label) not in means:
            return "none"
        return _marked(
            f"{shown(means[task, label])}, n={len(comparison.scores[task, label])}", comparison.cut(label, [task])
        )

    rows = [[task, comparison.window(task), *(cell(task, label) for label in labels)] for task in comparison.tasks]
    tables = [Table(f"Mean {comparison.metric} by task, with 95% intervals", ["Task", "Window", *labels], rows)]
    tables += [_aggregate_table(comparison, scale) for scale in comparison.scales]
    rows = [[label, shown(estimate)] for label, estimate in comparison.improvements.items()]
    tables.append(Table(f"Probability of improvement over {comparison.baseline}", ["Label", "Probability"], rows))
    return [table for table in tables + _time_tables(comparison) + _peer_tables(comparison) if table.rows]


def _aggregate_table(comparison: Comparison, scale: Scale) -> Table:
    rows = [
        [
            _marked(label, comparison.cut(label, scale.tasks)),
            *map(shown, comparison.aggregates[scale.name, label].values()),
        ]
        + [_compute(comparison, label, scale.tasks)] * bool(scale.peers)
        for label in comparison.labels
    ]
    for method in scale.peers:
        figures = map(shown, comparison.peer_aggregates[scale.name, method].values())
        rows.append([method.name, *figures, method.compute or "not known"])
    title = f"{scale.unit.capitalize()} scores over {len(scale.tasks)} task{'s' if len(scale.tasks) > 1 else ''}"
    header = ["Label", *AGGREGATES] + ["Compute per run"] * bool(scale.peers)
    return Table(f"{title}: {scale.task_set}" if scale.task_set else title, header, rows)


def _minutes(comparison: Comparison, label: str, tasks: Sequence[str]) -> str | None:
    found = (each.minutes for task in tasks for each in comparison.run_scores.get((task, label), ()))
    minutes = list(filter(math.isfinite, found))
    return f"{sum(minutes) / len(minutes):,.1f}" if minutes else None


def _compute(comparison: Comparison, label: str, tasks: Sequence[str]) -> str:
    minutes = _minutes(comparison, label, tasks)
    return f"{minutes} {comparison.time_unit.lower()}" if minutes else "not known"


def _time_tables(comparison: Comparison) -> list[Table]:
    rows = [
        [task, *(_minutes(comparison, x, [task]) or "none" for x in comparison.labels)] for task in comparison.tasks
    ]
    title = f"{comparison.time_unit} per run, up to its score"
    return [Table(title, ["Task", *comparison.labels], rows)] if comparison.clock else []


def _peer_tables(comparison: Comparison) -> list[Table]:
    labels, matched = comparison.labels, comparison.matched_peers
    methods = list(dict.fromkeys(method for _, method in matched))

    def ours(task: str, label: str) -> str:
        mean = comparison.task_means.get((task, label))
        return _marked(_rounded(mean.value), comparison.cut(label, [task])) if mean else ""

    def theirs(peer: PeerScore | None) -> str:
        return _rounded(peer.score) if peer else ""

    beside = [
        [task, *(ours(task, label) for label in labels), *(theirs(matched.get((task, method))) for method in methods)]
        for task in sorted({task for task, _ in matched})
    ]
    others = [
        [p.task, p.method.name, theirs(p), f"{p.frames:,.0f}", "" if p.minutes is None else f"{p.minutes:g}"]
        for p in sorted(comparison.peers, key=lambda peer: peer.task)
        if p.minutes is not None or p is not matched.get((p.task, p.method))
    ]
    chances = [[label, method.name, shown(x)] for (label, method), x in comparison.peer_improvements.items()]
    sources = [[method.name, method.source] for method in dict.fromkeys(peer.method for peer in comparison.peers)]
    return [
        Table("Beside the peers, at the same frames", ["Task", *labels, *(method.name for method in methods)], beside),
        Table("Probability of improvement over peers", ["Label", "Peer", "Probability"], chances),
        Table(
            "The peers' other scores, and their times", ["Task", "Method", "Score", "Frames", "Core-minutes"], others
        ),
        Table("The peers' sources", ["Method", "Source"], sources),
    ]


def as_peers(comparison: Comparison) -> str:
    """The score of each run as a peers file, so that others can compare with them without the runs."""
    methods = {}
    for label in comparison.labels:
        points = []
        for task in (task for task in comparison.tasks if (task, label) in comparison.scores):
            frames = min(
                comparison.at[task], *(min(x.run.reach, x.run.budget) for x in comparison.run_scores[task, label])
            )
            scores = tuple(float(f"{score:.6g}") for score in comparison.scores[task, label])
            points.append({"task": task, "frames": int(frames), "score": scores})
        source = _marked(f"The {comparison.metric} of each run", comparison.cut(label, comparison.tasks))
        if points:
            methods[label] = {
                "source": source,
                "compute": _compute(comparison, label, comparison.tasks),
                "scores": tuple(points),
            }
    return to_yaml(methods)


def settings_table(comparison: Comparison) -> Table:
    runs = {label: [run for run in comparison.runs if run.label == label] for label in comparison.labels}
    rows = [
        [key, *(" or ".join(sorted({r.shown(key) for r in each if r.settings})) for each in runs.values())]
        for key in differing(comparison.runs)
    ]
    return Table("Settings that differ", ["Setting", *runs], rows)


def csv_files(comparison: Comparison) -> dict[str, str]:
    interval = ["value", "low", "high"]
    scores = [
        [
            *key,
            comparison.window(key[0]),
            len(comparison.scores[key]),
            *map(float, estimate),
            comparison.cut(key[1], key[:1]),
        ]
        for key, estimate in comparison.task_means.items()
    ]
    aggregates = [
        [*key, name, *map(float, estimate)]
        for key, estimates in comparison.aggregates.items()
        for name, estimate in estimates.items()
    ]
    aggregates += [
        [scale, method.name, name, *((x.value, "", "") if isinstance(x, Point) else map(float, x))]
        for (scale, method), estimates in comparison.peer_aggregates.items()
        for name, x in estimates.items()
    ]
    versus = f"Probability of improvement over {comparison.baseline}"
    aggregates += [["", label, versus, *map(float, estimate)] for label, estimate in comparison.improvements.items()]
    curves = [
        [*key, *(x.item() for x in point)]
        for key, curve in comparison.curves.items()
        for point in zip(curve.frames, curve.runs, *curve.estimate, curve.minutes, strict=True)
    ]
    runs = [
        [*key, each.run.seed, *map(float, (each.score, each.frames, each.minutes)), each.run.place, each.cut]
        for key, found in comparison.run_scores.items()
        for each in found
    ]
    minutes = "core_minutes" if comparison.clock == "cpu_seconds" else "minutes"
    return {
        "scores.csv": to_csv(["task", "label", "window", "runs", *interval, "cut"], scores),
        "aggregates.csv": to_csv(["scale", "label", "statistic", *interval], aggregates),
        "curves.csv": to_csv(["task", "label", "frames", "runs", *interval, minutes], curves),
        "scores-by-run.csv": to_csv(["task", "label", "seed", "score", "frames", minutes, "path", "cut"], runs),
    }


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> object:
        if isinstance(value, str):  # An apostrophe keeps a spreadsheet from running a name as a formula.
            return re.sub(r"^(?=\s*[=+\-@])", "'", value)
        return "" if isinstance(value, float) and math.isnan(value) else value

    output = io.StringIO()
    csv.writer(output).writerows(map(cell, row) for row in (header, *rows))
    return output.getvalue()


def to_markdown(tables: Sequence[Table], flags: Sequence[str]) -> str:
    def text(cell: str) -> str:
        return html.escape(re.sub(r"([\\`*_\[\]|$~#])", r"\\\1", cell.replace("\n", " ")), quote=False)

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |\n"

    parts = [f"> {text(flag)}\n" for flag in flags]
    for title, header, rows in tables:
        body = "".join(line(map(text, row)) for row in rows)
        parts.append(f"## {text(title)}\n\n{line(map(text, header))}{line(['---'] * len(header))}{body}")
    return "\n".join(parts)


def to_latex(tables: Sequence[Table], flags: Sequence[str]) -> str:
    def text(cell: str) -> str:
        return cell.translate(str.maketrans(LATEX))

    def line(cells: Iterable[str]) -> str:
        return " & ".join(map(text, cells)) + r" \\"

    # A document that loads graphicx shrinks wide tables to its line.
    lines = [*(f"% {text(flag)}" for flag in flags), r"\providecommand{\resizebox}[3]{#3}"]
    for title, header, rows in tables:
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{text(title)}}}"]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\hline", line(header), r"\hline"]
        lines += [*map(line, rows), r"\hline", r"\end{tabular}}", r"\end{table}", ""]
    return "\n".join(lines)


def to_html(table: Table) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "\n".join([line("th", table.header), *(line("td", row) for row in table.rows)])
    return f'<h2>{html.escape(table.title)}</h2>\n<div class="scroll"><table>\n{body}\n</table></div>'


def to_text(table: Table) -> str:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([table.title, *lines, ""])
