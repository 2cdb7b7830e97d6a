"""Turning signals into a request that the loop answers at a safe moment, even if an environment hangs."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)
PATIENCE = 5.0  # Seconds that an environment may still take once a stop has been requested.

Result = TypeVar("Result")


class _Stuck(KeyboardInterrupt):
    """Breaks out of a call that hangs. An environment's `except Exception` does not catch it."""


class StopRequest:
    """While entered, `number` is the signal that has arrived. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.number = 0
        self.stuck = False  # Whether a call has been abandoned.
        self.last_resort: Callable[[], None] | None = None  # See `unless_stuck`.
        self._waiting_since: float | None = None
        self._requested_at, self._interrupted = 0.0, False
        self._lock, self._stack = threading.Lock(), contextlib.ExitStack()

    def __call__(self) -> bool:
        return bool(self.number)

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
            numbers = [number for number in SIGNALS if not (under_nohup and number == signal.SIGHUP)]
            for number in numbers:
                self._stack.callback(signal.signal, number, signal.signal(number, self._receive))
            self._start_watchdog()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def unless_stuck(self, function: Callable[..., Result], *arguments: Any) -> Result | None:
        """Call a function that waits for environments. `PATIENCE` seconds after a signal, give up and return None.

        Python cannot break out of native code that ignores signals. Then another thread calls `last_resort`, and
        the process exits.
        """
        try:
            try:
                self._waiting_since = time.monotonic()
                return function(*arguments)
            finally:
                with self._lock:  # Held by the other thread while it saves.
                    self._waiting_since = None
        except _Stuck:
            self._waiting_since, self.stuck = None, True
            return None

    def _receive(self, number: int, _: object) -> None:
        again = self._interrupted and number == signal.SIGINT
        self._interrupted |= number == signal.SIGINT
        if not self.number:
            self.number, self._requested_at = number, time.monotonic()
            self._stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, self._check_patience))
            self._stack.callback(signal.setitimer, signal.ITIMER_REAL, 0)
            signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
        elif number == signal.SIGINT and self._waiting_since is not None:
            raise _Stuck
        elif again:
            raise KeyboardInterrupt

    def _check_patience(self, *_: object) -> None:
        if self._waited(self._requested_at) > PATIENCE:
            raise _Stuck

    def _waited(self, requested_at: float) -> float:
        since = self._waiting_since
        return 0.0 if since is None else time.monotonic() - max(since, requested_at)

    def _start_watchdog(self) -> None:
        """Python runs handlers in the main thread alone, but writes each signal's number to this pipe at once."""
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        closed = threading.Event()
        self._stack.callback(os.close, writing)
        self._stack.callback(closed.set)
        self._stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writing, warn_on_full_buffer=False))
        threading.Thread(target=self._watch, args=(reading, closed), daemon=True).start()

    def _watch(self, reading: int, closed: threading.Event) -> None:
        with open(reading, "rb", buffering=0) as pipe:
            numbers = (byte[0] for byte in iter(lambda: pipe.read(1), b""))
            number, requested_at = next((number for number in numbers if number in SIGNALS), 0), time.monotonic()
            while number and not closed.wait(0.5):
                with self._lock:
                    if self.last_resort and self._waited(requested_at) > 2 * PATIENCE:
                        try:
                            self.last_resort()
                        finally:
                            os._exit(128 + number)
            closed.wait()  # The pipe must stay open for as long as signals are written to it.
