"""A batch of environments, in this process or in one subprocess each."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

from dreamer.envs.rows import RowEnv
from dreamer.envs.spaces import Row, Spaces
from dreamer.errors import UserError

Call = Callable[..., Any]


def step_and_reset(env: RowEnv, action: np.ndarray) -> list[Row]:
    """An ending is followed at once by the next episode's first row, so every call is one agent step."""
    row = env.step(action)
    return [row, env.reset()] if row["is_last"] else [row]


def spaces_of(env: RowEnv) -> Spaces:
    return env.spaces


class InlineWorker:
    """`send` asks for `function(env, *arguments)`, and `receive` returns its result."""

    def __init__(self, make_env: Callable[[], RowEnv]) -> None:
        self._env = make_env()

    def send(self, function: Call, *arguments: Any) -> None:
        self._request = function, arguments

    def receive(self) -> Any:
        function, arguments = self._request
        return function(self._env, *arguments)

    def close(self) -> None:
        self._env.close()


class ProcessWorker:
    """The same in a fresh interpreter. Unlike multiprocessing's, it does not import the user's main script."""

    def __init__(self, make_env: Callable[[], RowEnv], timeout: float) -> None:
        self._timeout = timeout
        self._pipe, theirs = multiprocessing.Pipe()
        code = f"from {__name__} import serve; serve({theirs.fileno()}, {os.getpid()})"
        self._process = subprocess.Popen(
            [sys.executable, "-c", code],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C goes to the parent alone, which saves first.
        )
        theirs.close()
        self._pipe.send_bytes(cloudpickle.dumps(make_env))

    def send(self, function: Call, *arguments: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` reports why the worker is gone.
            self._pipe.send((function, arguments))

    def receive(self) -> Any:
        if not self._pipe.poll(self._timeout):
            raise UserError(
                f"An environment gave no answer for {self._timeout:g} s. If it is slow, raise worker_timeout."
            )
        try:
            result = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise UserError(f"An environment's process exited with status {self._process.wait()}.") from None
        if isinstance(result, UserError):
            raise result
        return result

    def close(self) -> None:
        self._pipe.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)  # A hung env, and whatever it started.
        self._process.wait()


Worker = InlineWorker | ProcessWorker


def ask(workers: Sequence[Worker], function: Call) -> list[Any]:
    for worker in workers:
        worker.send(function)
    return [worker.receive() for worker in workers]


def serve(descriptor: int, parent: int) -> None:
    """A subprocess's whole life."""
    for number in (signal.SIGTERM, signal.SIGUSR1):  # Schedulers signal every process; the parent ends this one.
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    pipe = Connection(descriptor)
    with contextlib.suppress(EOFError, ConnectionError):
        env = None
        make_env = pipe.recv_bytes()
        try:
            while True:
                function, arguments = pipe.recv()
                try:
                    env = env or cloudpickle.loads(make_env)()
                    result = function(env, *arguments)
                except UserError as error:
                    result = error
                except Exception:
                    result = UserError(f"An environment failed in its worker:\n{traceback.format_exc().rstrip()}")
                pipe.send(result)
        finally:
            if env:
                env.close()


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    time.sleep(2)  # An env that is not hung closes by itself.
    os.killpg(0, signal.SIGKILL)
