"""Run a study: dreamer-ablate STUDY.yaml. See docs/studies.md."""

import argparse
import contextlib
import math
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dreamer import report, train
from dreamer.analysis.output import check_writable
from dreamer.analysis.peers import read_peers
from dreamer.backend.device import usable_cores
from dreamer.errors import Interrupted, UserError, exit_status
from dreamer.rollout.ray_cluster import connected
from dreamer.run.signals import StopRequest
from dreamer.study.checks import checked_configs, is_finished, with_stored_presets
from dreamer.study.plan import Study, read_study
from dreamer.study.pools import LocalPool, RayPool
from dreamer.study.runner import run_all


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


@contextlib.contextmanager
def hidden_gpus() -> Iterator[None]:
    """Checking a study starts TensorFlow in this process, which must not take the memory of a run's GPU."""
    before = os.environ.get("CUDA_VISIBLE_DEVICES")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    try:
        yield
    finally:
        del os.environ["CUDA_VISIBLE_DEVICES"]
        if before is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = before


def run_study(flags: argparse.Namespace, study: Study, out: Path) -> None:
    report_arguments = [str(out), "--out", str(out / "report"), *study.report_flags]
    report_flags = report.build_parser().parse_args(report_arguments)
    if report_flags.peers:
        read_peers(report_flags.peers)  # A mistake in that file should not wait for the end of the study.
    variables, jobs = dict(os.environ), with_stored_presets(study.jobs)
    with hidden_gpus():
        todo = [job for job, config in zip(jobs, checked_configs(jobs), strict=True) if not is_finished(job, config)]
    print(f"# {len(jobs):,} runs in {out}, of which {len(jobs) - len(todo):,} are finished.", flush=True)
    if flags.dry_run:
        for job in todo:
            print(shlex.join(["dreamer-train", *job.flags()]))
        return
    with contextlib.ExitStack() as stack:
        pool = build_pool(flags, len(todo), variables, stack)
        stop = stack.enter_context(StopRequest())
        failures = run_all(todo, pool, stop)
    if stop():
        raise Interrupted(stop.number, "The study is saved. Run the same command again to resume.")
    try:
        if flags.report:
            report.make_report(report_flags)
        elif not failures:
            print(f"Compare them: {shlex.join(['dreamer-report', *report_arguments])}")
    finally:  # Failed runs are named even if they have left nothing to report on.
        if failures:
            summary = f"{len(failures):,} of {len(jobs):,} runs failed. The same command tries them again."
            raise UserError("\n  ".join([summary, *failures]))


def build_pool(
    flags: argparse.Namespace, runs: int, variables: Mapping[str, str], stack: contextlib.ExitStack
) -> LocalPool | RayPool:
    if flags.ray is None:
        return LocalPool(flags.jobs, runs, variables)
    if not 0 <= flags.ray_gpus < math.inf:
        raise UserError("--ray_gpus must be 0 or more.")
    stack.enter_context(connected(flags.ray, max(usable_cores(), flags.ray_cpus)))
    return RayPool(flags.jobs, runs, flags.ray_cpus, flags.ray_gpus)


def main(argv: Sequence[str] | None = None) -> int:
    flags, status = parse(argv), 0

    def command() -> None:
        nonlocal status
        out = flags.out or Path("logdir", flags.study.stem)
        study = read_study(flags.study, out)
        if flags.count:
            print(len(study.jobs))
            return
        check_writable(out)
        if flags.index is None:
            run_study(flags, study, out)
        elif 0 <= flags.index < len(study.jobs):
            status = train.main(with_stored_presets(study.jobs)[flags.index].flags())
        else:
            raise UserError(f"--index must be between 0 and {len(study.jobs) - 1}.")

    return exit_status(command) or status
