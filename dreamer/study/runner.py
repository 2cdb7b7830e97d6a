"""Keeping a pool busy with a study's runs, and saying how they are doing."""

import io
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from dreamer.study.plan import Job
from dreamer.study.pools import LocalPool, RayPool

POLL_SECONDS, PROGRESS_SECONDS = 0.2, 30


def log_of(job: Job) -> Path:
    return job.folder.with_name(f"{job.folder.name}.log")


def run_all(jobs: Sequence[Job], pool: LocalPool | RayPool, stop: Callable[[], bool]) -> list[Job]:
    """Returns the jobs that failed. On `stop`, those that are running save first."""
    waiting, running, failed, ended = list(reversed(jobs)), dict[int, Job](), list[Job](), 0
    shown, stopping = time.monotonic(), False
    while running or (waiting and not stop()):
        for slot in range(pool.size):
            if slot in running and (status := pool.status(slot)) is not None:
                job, ended = running.pop(slot), ended + 1
                failed += [job] if status and not stop() else []
                outcome = "Finished" if status == 0 else "Stopped" if stop() else "FAILED"
                print(f"[{ended}/{len(jobs)}] {outcome}: {job}", flush=True)
            if slot not in running and waiting and not stop():
                running[slot] = waiting.pop()
                pool.start(slot, running[slot].flags(), log_of(running[slot]))
        if stop() and not stopping:
            stopping = True
            for slot in running:
                pool.stop(slot)
        if time.monotonic() - shown > PROGRESS_SECONDS:
            shown = time.monotonic()
            for job in running.values():
                if line := last_words(job):
                    print(f"[{ended}/{len(jobs)}] {job}: {line}", flush=True)
        time.sleep(POLL_SECONDS)
    return failed


def last_words(job: Job) -> str:
    """The last line that the run has printed: its progress, or its error."""
    if not log_of(job).exists():
        return ""
    with log_of(job).open("rb") as log:
        log.seek(max(0, log.seek(0, io.SEEK_END) - 2000))
        return re.split(r"[\r\n]", log.read().decode(errors="replace").strip())[-1]
