"""Run a study: dreamer-ablate STUDY.yaml. See docs/studies.md."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from dreamer.cli import report, train
from dreamer.common.errors import UserError, exit_status


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="dreamer-ablate", description="Run a study. The same command again resumes.")
    parser.add_argument("study", type=Path, help="a YAML file")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="default: logdir/ and the file's name")
    parser.add_argument("--jobs", type=positive, help="runs at a time; default: one per GPU, or else per core")
    parser.add_argument("--ray", nargs="?", const="", metavar="ADDRESS", help="run on this cluster, or a local Ray")
    parser.add_argument("--ray_cpus", type=positive, default=1, help="reserved for each run; default: 1")
    parser.add_argument("--ray_gpus", type=float, default=0, help="reserved for each run; default: 0")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--report", action="store_true", help="after the runs, compare them in OUT/report")
    only.add_argument("--dry_run", "--dry-run", action="store_true", help="check every run, and print its command")
    only.add_argument("--count", action="store_true", help="print the number of runs")
    only.add_argument("--index", type=int, help="do this run alone, counted from 0")
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    flags = parse(argv)
    return exit_status(lambda: ablate(flags))


def ablate(flags: argparse.Namespace) -> None:
    # These imports take a while, so they happen where Ctrl-C is handled.
    from dreamer.analysis.output import check_writable
    from dreamer.analysis.peers import read_peers
    from dreamer.study.checks import with_stored_settings
    from dreamer.study.execution import Resources, run_study
    from dreamer.study.plan import read_study

    out = flags.out or Path("logdir", flags.study.stem)
    jobs, report_options = read_study(flags.study, out)
    if flags.count:
        print(len(jobs))
        return
    check_writable(out)
    if flags.index is not None:
        if not 0 <= flags.index < len(jobs):
            raise UserError(f"--index must be between 0 and {len(jobs) - 1}.")
        train.train(with_stored_settings(jobs)[flags.index].flags())
        return

    report_arguments = [str(out), "--out", str(out / "report"), *report_options]
    report_flags = report.build_parser().parse_args(report_arguments)
    if report_flags.peers:
        read_peers(report_flags.peers)  # A mistake in that file should not wait for the end of the study.
    failures = run_study(jobs, out, Resources(flags.jobs, flags.ray, flags.ray_cpus, flags.ray_gpus), flags.dry_run)
    try:
        if flags.report:
            report.make_report(report_flags)
        elif not (failures or flags.dry_run):
            print(f"Compare them: {shlex.join(['dreamer-report', *report_arguments])}")
    finally:  # Failed runs are named even if they have left nothing to report on.
        if failures:
            summary = f"{len(failures):,} of {len(jobs):,} runs failed. The same command tries them again."
            raise UserError("\n  ".join([summary, *failures]))
