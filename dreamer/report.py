"""Compare runs: dreamer-report RUNS... --out FOLDER. See docs/studies.md."""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path

from dreamer.analysis import page, tables
from dreamer.analysis.comparison import Comparison
from dreamer.analysis.runs import merge, read_runs
from dreamer.errors import UserError, exit_status


def frames(text: str) -> float:
    if not (number := math.inf if text == "end" else float(text)) > 0:
        raise ValueError(text)
    return number


def write(folder: Path, files: dict[str, bytes]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for stale in {path for pattern in page.FILES for path in folder.glob(pattern)}:
            stale.unlink()
        for name, content in files.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None


def check_out(folder: Path) -> None:
    """An earlier report is replaced, and nothing else."""
    index = folder / "index.html"
    is_report = index.is_file() and b"<title>Report on " in index.read_bytes()[:500]
    if not is_report and any(path for pattern in page.FILES for path in folder.glob(pattern)):
        raise UserError(f"{folder} holds files that a report would overwrite. Choose another --out.")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="dreamer-report", description="Make curves, score tables and an HTML page.")
    parser.add_argument("runs", type=Path, nargs="+", help="run folders, folders of them, or .json score files")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--metric", default="eval_return", help="a name in metrics.jsonl; default: eval_return")
    parser.add_argument("--at", type=frames, metavar="FRAMES", help="where to score, or `end` for each run's own")
    parser.add_argument("--window", type=frames, metavar="FRAMES", help="how far back to average; default: 5%% of --at")
    parser.add_argument(
        "--merge", action="extend", nargs="+", default=[], metavar="A=B", help="give A's runs the label B"
    )
    parser.add_argument("--baseline", metavar="LABEL", help="what the others are to improve on; default: the first")
    flags = parser.parse_args(argv)

    def command() -> None:
        check_out(flags.out)
        runs = read_runs(flags.runs, flags.metric)
        for pair in flags.merge:
            merge(runs, pair)
        comparison = Comparison(runs, flags.metric, flags.at, flags.window, flags.baseline)
        write(flags.out, page.report_files(comparison))
        for table in tables.score_tables(comparison):
            print(tables.to_text(table))
        for flag in comparison.flags:
            print(f"Warning: {flag}", file=sys.stderr)
        print(f"Open {flags.out / 'index.html'}")

    return exit_status(command)
