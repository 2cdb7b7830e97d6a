"""Compare runs: dreamer-report RUNS... --out FOLDER. See docs/studies.md."""

import argparse
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from dreamer.common.errors import exit_status

WIDTHS = {"column": 3.25, "page": 6.75}  # In inches, as in a two-column paper.


def path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def frames(text: str) -> float:
    if not (number := math.inf if text == "end" else float(text)) > 0:
        raise ValueError(text)
    return number


def width(text: str) -> float:
    if not 2 <= (inches := WIDTHS.get(text) or float(text)) <= 20:
        raise argparse.ArgumentTypeError("it must be column, page, or from 2 to 20 inches")
    return inches


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="dreamer-report", description="Make curves, score tables and an HTML page.")
    parser.add_argument("runs", type=path, nargs="+", help="run folders, folders of them, or .json score files")
    parser.add_argument("--out", type=path, required=True, metavar="FOLDER")
    parser.add_argument("--metric", default="eval_return", help="a name in metrics.jsonl; default: eval_return")
    parser.add_argument("--at", type=frames, metavar="FRAMES", help="where to score, or `end` for each run's own")
    parser.add_argument("--window", type=frames, metavar="FRAMES", help="how far back to average; default: 5%% of --at")
    parser.add_argument(
        "--merge", action="extend", nargs="+", default=[], metavar="A=B", help="give A's runs the label B"
    )
    parser.add_argument("--baseline", metavar="LABEL", help="what the others are to improve on; default: the first")
    parser.add_argument(
        "--peers", type=path, metavar="FILE", help="a YAML file of other methods' scores, to compare with"
    )
    parser.add_argument(
        "--labels", action="extend", nargs="+", default=[], metavar="A[=NAME]", help="the labels' order and names"
    )
    parser.add_argument("--width", type=width, help="of figures for a paper: `column`, `page` or inches")
    return parser


def make_report(flags: argparse.Namespace) -> None:
    # These imports take a while, so they happen where Ctrl-C is handled.
    from dreamer.analysis import page, tables
    from dreamer.analysis.comparison import Comparison
    from dreamer.analysis.output import check_writable, write_report
    from dreamer.analysis.peers import read_peers
    from dreamer.analysis.reading import read_runs
    from dreamer.analysis.runs import merge, rename

    check_writable(flags.out)
    peers = read_peers(flags.peers) if flags.peers else None
    runs, left_out = read_runs(flags.runs, flags.metric)
    for pair in flags.merge:
        merge(runs, pair)
    names = rename(runs, flags.labels)
    baseline, order = names.get(flags.baseline or "baseline", flags.baseline), list(names.values())
    comparison = Comparison(runs, flags.metric, flags.at, flags.window, baseline, left_out, peers, order)
    try:
        write_report(flags.out, page.report_files(comparison, flags.width))
    finally:  # The scores are printed even if the disk is full.
        for flag in comparison.flags:
            print(f"Warning: {flag}", file=sys.stderr)
        print(*map(tables.to_text, tables.score_tables(comparison)), *comparison.notes, sep="\n")
    print(f"Open {flags.out / 'index.html'}")


def main(argv: Sequence[str] | None = None) -> int:
    flags = build_parser().parse_args(argv)
    return exit_status(lambda: make_report(flags))
