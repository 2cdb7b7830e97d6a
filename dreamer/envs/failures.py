"""Turning what goes wrong inside a user's environment into one message: its own error, the place and the remedy."""

import re
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from dreamer.common.errors import UserError
from dreamer.config.plugins import is_library_file

T = TypeVar("T")

REMEDY = "Fix the environment, then run the same command again."
OLD_RESET = "reset(self, *, seed=None, options=None) must return (observation, info)"
OLD_STEP = "step() must return (observation, reward, terminated, truncated, info)"


def half_ported(rule: str) -> UserError:
    return UserError(f"The environment is only half ported from gym to Gymnasium: {rule}.")


def guarded(doing: str, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> T:
    """Call a function of the environment. `doing` completes "The environment failed ..."."""
    try:
        return function(*arguments, **keywords)
    except UserError:
        raise
    except SystemExit as error:
        raise UserError(f"The environment called exit({error.code!r}) {doing}{_place(error)}. {REMEDY}") from error
    except Exception as error:
        text = str(error).split(" was raised from the environment creator")[0]
        if "reset" in doing and re.search(r"unexpected keyword argument '(seed|options)'", text):
            raise half_ported(OLD_RESET) from error
        if "unpack (expected 5, got 4)" in text and "gymnasium" in _frames(error)[-1].filename:  # In a wrapper.
            raise half_ported(OLD_STEP) from error
        cause = f"{type(error).__name__}: {text}".rstrip(".: ")
        raise UserError(f"The environment failed {doing}{_place(error)}: {cause}. {REMEDY}") from error


def _place(error: BaseException) -> str:
    """The innermost line of the user's own code that the error passed through, or else of any library."""
    frames = _frames(error)
    if isinstance(error, TypeError) and error.__cause__:  # gymnasium.make raises a constructor's TypeError anew.
        frames += _frames(error.__cause__)
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(Path(__file__).parents[1])]
    own = [frame for frame in outside if not is_library_file(frame.filename)] or outside
    return f", at {own[-1].filename}:{own[-1].lineno} in {own[-1].name}" if own else ""


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    return traceback.extract_tb(error.__traceback__)
