"""The CPU time that a launch has cost, with its start-up and its workers on this machine."""

import contextlib
import contextvars
import os
import time
from collections.abc import Iterator

import psutil

POLL_SHARE = 0.002  # Listing the workers' processes is slow, so it gets only this share of the time.


class CpuClock:
    """Counts from now, or from the start of the process."""

    def __init__(self, whole_process: bool = False) -> None:
        self._before = 0.0 if whole_process else time.process_time() + _children_seconds()
        self._children = self._poll_at = 0.0

    def seconds(self) -> float:
        if (now := time.monotonic()) >= self._poll_at:
            self._children = max(self._children, _children_seconds())  # An orphan takes its time with it.
            self._poll_at = now + (time.monotonic() - now) / POLL_SHARE
        return time.process_time() + self._children - self._before


_running = contextvars.ContextVar[CpuClock | None]("clock", default=None)


@contextlib.contextmanager
def counting(whole_process: bool = False) -> Iterator[CpuClock]:
    """Start a clock, unless a caller has started one. So a launch's time begins at the outermost call."""
    token = _running.set(clock := _running.get() or CpuClock(whole_process))
    try:
        yield clock
    finally:
        _running.reset(token)


def _children_seconds() -> float:
    """A process that has ended is counted among its parent's times."""
    seconds = os.times().children_user + os.times().children_system
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            seconds += sum(child.cpu_times()[:4])  # User and system time, its own and its ended children's.
    return seconds
