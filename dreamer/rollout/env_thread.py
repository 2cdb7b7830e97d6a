"""A thread that holds environments. OpenGL and many simulators must be made, stepped and closed on the same one."""

import contextlib
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from dreamer.common.background import Background, Result
from dreamer.common.errors import UserError

POLL_SECONDS, CLOSE_SECONDS = 0.5, 5.0


class EnvThread(Background):
    """Its jobs call `should_end` before each step. After `timeout` seconds without that call, it counts as hung."""

    def __init__(self, timeout: float) -> None:
        super().__init__()
        self.stack = contextlib.ExitStack()  # Closed on the thread.
        self._timeout, self._closing, self._alive_at = timeout, False, time.monotonic()

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        self._alive_at = time.monotonic()
        return super().submit(function, *arguments)

    def should_end(self) -> bool:
        self._alive_at = time.monotonic()
        return self._closing

    def check(self) -> None:
        super().check()
        self._check_alive()

    def join(self) -> None:
        while not self.done_within(POLL_SECONDS):
            self._check_alive()

    def close(self) -> None:
        """An environment that hangs is left behind."""
        self._closing = True
        if not self.done_within(CLOSE_SECONDS):
            return
        closed = self.submit(self.stack.close)
        super().close()
        if sys.exception() is None:  # Otherwise the earlier error is the one to report.
            closed.result()

    def _check_alive(self) -> None:
        if time.monotonic() - self._alive_at > self._timeout and not self.done_within(0):
            raise UserError(
                f"An environment gave no answer for {self._timeout:g} s. If it is slow, raise worker_timeout."
            )
