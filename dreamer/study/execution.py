"""A whole study: check every run, skip those that are finished, and do the others."""

import contextlib
import math
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dreamer.common.errors import Interrupted, UserError
from dreamer.common.machine import usable_cores
from dreamer.rollout.ray_cluster import connected, environment
from dreamer.run.signals import StopRequest
from dreamer.study.checks import checked_configs, is_finished, with_stored_settings
from dreamer.study.plan import Job
from dreamer.study.pools import LocalPool, RayPool
from dreamer.study.runner import run_all


class Resources(NamedTuple):
    jobs: int | None  # Runs at a time.
    ray: str | None  # A cluster's address, "" for a local Ray, or None for no Ray.
    ray_cpus: int
    ray_gpus: float


def run_study(jobs: Sequence[Job], out: Path, resources: Resources, dry_run: bool) -> list[str]:
    """Returns a line about each run that failed."""
    variables, jobs = dict(os.environ), with_stored_settings(jobs)
    with environment({"CUDA_VISIBLE_DEVICES": ""}):  # The checks start TensorFlow, which must not take a run's GPU.
        todo = [job for job, config in zip(jobs, checked_configs(jobs), strict=True) if not is_finished(job, config)]
    print(f"# {len(jobs):,} runs in {out}, of which {len(jobs) - len(todo):,} are finished.", flush=True)
    if dry_run:
        for job in todo:
            print(shlex.join(["dreamer-train", *job.flags()]))
        return []
    with contextlib.ExitStack() as stack:
        pool = _build_pool(resources, len(todo), variables, stack)
        stop = stack.enter_context(StopRequest())
        failures = run_all(todo, pool, stop)
    if stop():
        raise Interrupted(stop.number, "The study is saved. Run the same command again to resume.")
    return failures


def _build_pool(
    resources: Resources, runs: int, variables: Mapping[str, str], stack: contextlib.ExitStack
) -> LocalPool | RayPool:
    if resources.ray is None:
        return LocalPool(resources.jobs, runs, variables)
    if not 0 <= resources.ray_gpus < math.inf:
        raise UserError("--ray_gpus must be 0 or more.")
    stack.enter_context(connected(resources.ray, max(usable_cores(), resources.ray_cpus)))
    return RayPool(resources.jobs, runs, resources.ray_cpus, resources.ray_gpus)
