"""Run a study: dreamer-ablate STUDY.yaml. See docs/studies.md."""

import argparse
import contextlib
import math
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from unittest import mock

from dreamer import train
from dreamer.backend.device import usable_cores
from dreamer.errors import Interrupted, UserError, exit_status
from dreamer.rollout.ray_cluster import connected
from dreamer.run.signals import StopRequest
from dreamer.study.checks import checked_configs, is_finished
from dreamer.study.plan import Job, read_study
from dreamer.study.pools import LocalPool, RayPool
from dreamer.study.runner import last_words, log_of, run_all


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
    only.add_argument("--dry_run", "--dry-run", action="store_true", help="check every run, and print its command")
    only.add_argument("--count", action="store_true", help="print the number of runs")
    only.add_argument("--index", type=int, help="do this run alone, counted from 0")
    return parser.parse_args(argv)


def run_study(flags: argparse.Namespace, jobs: Sequence[Job], out: Path) -> None:
    variables = dict(os.environ)
    with mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""):  # The checks must not take a run's GPU.
        todo = [job for job, config in zip(jobs, checked_configs(jobs), strict=True) if not is_finished(job, config)]
    print(f"# {len(jobs):,} runs in {out}, of which {len(jobs) - len(todo):,} are finished.", flush=True)
    if flags.dry_run:
        for job in todo:
            print(shlex.join(["dreamer-train", *job.flags()]))
        return
    with contextlib.ExitStack() as stack:
        pool = build_pool(flags, len(todo), variables, stack)
        stop = stack.enter_context(StopRequest())
        failed = run_all(todo, pool, stop)
    if stop():
        raise Interrupted(stop.number, "The study is saved. Run the same command again to resume.")
    if failed:
        causes = "".join(f"\n  {job}: {last_words(job)} See {log_of(job)}" for job in failed)
        raise UserError(f"{len(failed):,} of {len(jobs):,} runs failed. The same command tries them again.{causes}")
    print(f"Compare them: {shlex.join(['dreamer-report', str(out), '--out', str(out / 'report')])}")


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
        jobs = read_study(flags.study, out)
        if flags.count:
            print(len(jobs))
        elif flags.index is None:
            run_study(flags, jobs, out)
        elif 0 <= flags.index < len(jobs):
            status = train.main(jobs[flags.index].flags())
        else:
            raise UserError(f"--index must be between 0 and {len(jobs) - 1}.")

    return exit_status(command) or status
