"""Workers, which each hold one environment, in this process or in a subprocess."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

from dreamer.common.errors import UserError
from dreamer.envs.rows import RowEnv
from dreamer.envs.spaces import Row, Spaces

Call = Callable[..., Any]
# The guard is a shell in the worker's process group. It reads from a pipe that closes when the parent dies, gives the
# environment 2 seconds to close, and kills the group. A thread could not do that while native code holds the GIL.
GUARD = "trap '' HUP TERM USR1; read _; sleep 2; kill -9 0"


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
        self._timeout, self._busy = timeout, False
        self._pipe, theirs = multiprocessing.Pipe()
        code = f"from {__name__} import serve; serve({theirs.fileno()})"
        self._process = subprocess.Popen(
            [sys.executable, "-c", code],
            stdin=subprocess.PIPE,  # Never written. The guard waits for it to close.
            pass_fds=[theirs.fileno()],
            env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C goes to the parent alone, which saves first.
        )
        theirs.close()
        self._pipe.send_bytes(cloudpickle.dumps(make_env))

    def send(self, function: Call, *arguments: Any) -> None:
        self._busy = True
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
        self._busy = False
        if isinstance(result, UserError):
            raise result
        return result

    def close(self) -> None:
        hung = self._busy and not self._pipe.poll(0.2)
        self._pipe.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if hung else 2)
        with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS raises the latter if all have ended.
            os.killpg(self._process.pid, signal.SIGKILL)  # A hung env, and whatever it started.
        self._process.communicate()


Worker = InlineWorker | ProcessWorker


def ask(workers: Sequence[Worker], function: Call) -> list[Any]:
    for worker in workers:
        worker.send(function)
    return [worker.receive() for worker in workers]


def serve(descriptor: int) -> None:
    """The main function of a `ProcessWorker`'s subprocess: answer requests until the parent closes the pipe."""
    # Schedulers signal every process of a job. The parent saves first, and then ends this one.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, lambda *_: None)
    subprocess.Popen(["/bin/sh", "-c", GUARD], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # That pipe is the guard's alone.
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
                # A space may hold a lambda, as MiniGrid's missions do.
                pipe.send_bytes((cloudpickle if isinstance(result, Spaces) else pickle).dumps(result))
        finally:
            if env:
                env.close()
