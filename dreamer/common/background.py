"""Work that is done at once, or handed to a thread so that the learner need not wait for it."""

import contextlib
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any, TypeVar

MAX_WAITING = 1024  # Beyond this many jobs the caller waits, so that a slow disk cannot fill the memory.
SWITCH_SECONDS = 0.0002

Result = TypeVar("Result")


class Jobs:
    """Runs each job at once. Its error reaches the caller of `submit`."""

    def submit(self, function: Callable[..., Result], *arguments: Any) -> futures.Future[Result]:
        future = futures.Future[Result]()
        future.set_result(function(*arguments))
        return future

    def check(self) -> None:
        """Raise the oldest error that has not been raised yet."""

    def join(self) -> None:
        """Wait until all jobs are done."""


class Background(Jobs):
    """Runs jobs in order on one thread. Unlike a ThreadPoolExecutor's, a job that hangs cannot hold up the exit."""

    def __init__(self) -> None:
        self._waiting: queue.Queue[tuple | None] = queue.Queue(MAX_WAITING)
        self._unchecked: deque[futures.Future] = deque()
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, function: Callable[..., Result], *arguments: Any) -> futures.Future[Result]:
        future = futures.Future[Result]()
        self._waiting.put((future, function, arguments))
        self._unchecked.append(future)
        return future

    def check(self) -> None:
        while self._unchecked and self._unchecked[0].done():
            self._unchecked.popleft().result()

    def join(self) -> None:
        self.done_within(None)

    def done_within(self, seconds: float | None) -> bool:
        return not self._unchecked or not futures.wait([self._unchecked[-1]], seconds).not_done

    def close(self) -> None:
        self.join()
        self._waiting.put(None)

    def _serve(self) -> None:
        while job := self._waiting.get():
            _run(*job)
            del job  # Its arguments may be a copy of all weights.


@contextlib.contextmanager
def switching_promptly() -> Iterator[None]:
    """By default, a thread that runs Python may keep the learner waiting for 5 ms whenever that returns from a call."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _run(future: futures.Future, function: Callable, arguments: tuple) -> None:
    try:
        future.set_result(function(*arguments))
    except BaseException as error:
        future.set_exception(error)
