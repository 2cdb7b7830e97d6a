"""Keeping a pool busy with a study's runs, and saying how they are doing."""

import signal
import time
from collections.abc import Callable, Sequence

from dreamer.study.logs import last_words, log_of
from dreamer.study.plan import Job
from dreamer.study.pools import LocalPool, RayPool

POLL_SECONDS, PROGRESS_SECONDS = 0.2, 30


def run_all(jobs: Sequence[Job], pool: LocalPool | RayPool, stop: Callable[[], bool]) -> list[str]:
    """Returns a line about each job that failed. On `stop`, those that are running save first."""
    waiting, running, failures, ended = list(reversed(jobs)), dict[int, Job](), list[str](), 0
    shown, stopping = time.monotonic(), False
    while running or (waiting and not stop()):
        for slot in range(pool.size):
            if slot in running and (status := pool.status(slot)) is not None:
                job, ended = running.pop(slot), ended + 1
                if status and not stop():
                    failures.append(f"{job}: {cause_of(status, last_words(job.folder))} See {log_of(job.folder)}")
                outcome = "Finished" if status == 0 else "Stopped" if stop() else "FAILED"
                print(f"[{ended}/{len(jobs)}] {outcome}: {job}", flush=True)
            if slot not in running and waiting and not stop():
                job = waiting.pop()
                try:
                    pool.start(slot, job.flags(), log_of(job.folder))
                    running[slot] = job
                except OSError as error:
                    failures.append(f"{job}: Cannot start it in {job.folder.parent}: {error.strerror}.")
                    ended += 1
        if stop() and not stopping:
            stopping = True
            for slot in running:
                pool.stop(slot)
        if time.monotonic() - shown > PROGRESS_SECONDS:
            shown = time.monotonic()
            for job in running.values():
                if line := last_words(job.folder):
                    print(f"[{ended}/{len(jobs)}] {job}: {line}", flush=True)
        time.sleep(POLL_SECONDS)
    return failures


def cause_of(status: int, last_line: str) -> str:
    """A negative status is the signal that killed the run. A run that catches one exits with 128 plus its number."""
    names = {member.value: member.name for member in signal.Signals}
    if status < 0:
        hint = " The system sends that when memory runs out; try fewer --jobs." if status == -signal.SIGKILL else ""
        return f"Killed by {names.get(-status, f'signal {-status}')}.{hint}"
    if status - 128 in names:
        return f"Stopped by {names[status - 128]}."
    return last_line or f"It ended with status {status}."
