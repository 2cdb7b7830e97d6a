"""Errors that a user can cause, and how the command line reports them."""

import difflib
import sys
import warnings
from collections.abc import Callable, Iterable


class UserError(Exception):
    """A mistake in settings, files or an environment. The message names the cause and the remedy."""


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


def exit_status(command: Callable[[], object]) -> int:
    """Run a command. A user's mistake gives a message and 2, a signal 128 plus its number."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        command()
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        return 130
    return 0
