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
        with _interruptible_imports():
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
def _interruptible_imports() -> Iterator[None]:
    """Ctrl-C inside an import exits at once. Native modules would swallow the exception, or crash on it."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        callers = [caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame)]
        if "<frozen importlib._bootstrap>" in callers:
            os._exit(128 + number)
        raise KeyboardInterrupt

    with contextlib.ExitStack() as stack:
        usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if usual and threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt))
        yield
