"""Errors that a user can cause, and how the command line reports them."""

import contextlib
import difflib
import io
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FrameType


class UserError(Exception):
    """A mistake in settings, files or an environment. The message names the cause and the remedy."""


class DivergedError(UserError):
    """The agent's numbers are no longer finite, so its weights must not replace those of a checkpoint."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after its work was saved."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def suggest(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean X?" for the nearest known word, or nothing if none is near."""
    by_lower = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[near[0]]}?" if near else ""


def some(items: Sequence[str]) -> str:
    """The first three items, and how many more there are."""
    return "; ".join(items[:3]) + (f", and {len(items) - 3} more" if len(items) > 3 else "")


def exit_status(command: Callable[[], object]) -> int:
    """Run a command. A user's mistake gives a message and 2, a signal 128 plus its number."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label may hold characters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    status, message = 0, ""
    try:
        with contextlib.ExitStack() as stack:
            _replace_handler(stack, signal.SIGINT, (signal.default_int_handler,), _interrupt)
            command()
        sys.stdout.flush()
    except UserError as error:
        status, message = 2, f"Error: {error}"
    except Interrupted as stop:
        status, message = 128 + stop.signal_number, str(stop)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BrokenPipeError:  # The reader has left, as `head` does.
        status = 128 + signal.SIGPIPE
    except OSError as error:
        status, message = 2, f"Error: {error}"
    except MemoryError as error:
        status, message = 2, f"Error: Out of memory. {error}"
    for stream, text in ((sys.stdout, ""), (sys.stderr, f"{message}\n" if message else "")):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:  # Python would try to flush this stream again at its exit, and print a traceback.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


@contextlib.contextmanager
def before_fatal_signals(clean_up: Callable[[], None]) -> Iterator[None]:
    """Call `clean_up` first if a signal is about to end the process. A program's own handlers stay as they are."""

    def end(number: int, _: object) -> None:
        clean_up()
        stack.close()
        signal.raise_signal(number)

    with contextlib.ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
            _replace_handler(stack, number, (signal.SIG_DFL, _interrupt), end)
        yield


def _replace_handler(stack: contextlib.ExitStack, number: int, usual: tuple, handler: Callable) -> None:
    """Until `stack` closes, and only if the signal has one of the `usual` handlers."""
    if signal.getsignal(number) in usual and threading.current_thread() is threading.main_thread():
        stack.callback(signal.signal, number, signal.signal(number, handler))


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Ctrl-C inside an import exits at once. Native modules would swallow the exception, or crash on it."""
    if "<frozen importlib._bootstrap>" in (caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame)):
        os._exit(128 + number)
    raise KeyboardInterrupt
