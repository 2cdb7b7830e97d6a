"""The values that a setting may hold."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple


class Range(NamedTuple):
    text: str  # It completes "The setting must be ...".
    holds: Callable[[Any], bool]
    spell: Callable[[Any], Any] = lambda value: value  # Gives the standard spelling of what a user typed.


def between(low: float, high: float) -> Range:
    """Both ends are allowed."""
    return Range(f"between {low:,} and {high:,}", lambda x: low <= x <= high)


def at_least(low: float) -> Range:
    return Range(f"{low:,} or more", lambda x: low <= x < math.inf)


def one_of(*names: str, **spellings: str) -> Range:
    """`spellings` maps other ways to write a name to that name."""

    def spell(value: Any) -> str:
        text = str(value).strip().lower()
        return spellings.get(text, text)

    return Range(f"one of {', '.join(names)}", lambda name: name in names, spell)


def _is_pattern(text: str) -> bool:
    try:
        re.compile(text)
    except re.error:
        return False
    return True


ANY = Range("any value", lambda _: True)
POSITIVE = Range("above 0", lambda x: 0 < x < math.inf)
NON_NEGATIVE = at_least(0)
SHARE = between(0, 1)
WIDTH = between(1, 65_536)
DEPTH = between(0, 100)
AUTO_FLAG = one_of(
    "auto", "true", "false", yes="true", on="true", no="false", off="false", **{"1": "true", "0": "false"}
)
PATTERN = Range("a regular expression", _is_pattern)
# A built-in name, or module:Class. The class may declare settings of its own.
PART = Range("a name or module:Class", lambda _: True, lambda name: name if ":" in str(name) else str(name).lower())
