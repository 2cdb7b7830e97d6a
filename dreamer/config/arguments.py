"""`env_kwargs`: values of many types, which must reach the environment as they were given.

A config holds only what config.yaml can store without pickle: numbers, text, tuples and dicts. Any other value is
frozen into a tuple or a text with a tag, such as `!list` or `!float32`, and thawed just before it is used.
"""

import datetime
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dreamer.common.errors import UserError

ARGUMENTS = "env_kwargs"
WITHHELD = "withheld"  # The tag of an argument that a packed agent lacks. Its text is the argument's name.
MAX_DEPTH, MAX_ITEMS = 30, 100_000

_DTYPES = ["bool", "str", *(f"float{bits}" for bits in (16, 32, 64))]
_DTYPES += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_FROM_ITEMS: dict[str, Callable[[Any], Any]] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_FROM_TEXT: dict[str, Callable[[Any], Any]] = {
    "path": Path,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "dtype": np.dtype,
    "float": float,
}


class TaggedTuple(tuple):
    """It compares and prints as a tuple."""

    tag: str


class TaggedText(str):
    tag: str


class Literal(str):
    """A number or boolean in a YAML file, kept as it was written: `1.10` may turn out to be a label."""

    value: bool | int | float


def tagged(tag: str, content: tuple | str) -> TaggedTuple | TaggedText:
    value = TaggedTuple(content) if isinstance(content, tuple) else TaggedText(content)
    value.tag = tag
    return value


def evaluated(value: Any) -> Any:
    """`value` with each `Literal` replaced by its number or boolean."""
    if isinstance(value, dict):
        return {evaluated(key): evaluated(item) for key, item in value.items()}
    if isinstance(value, tuple):
        items = tuple(map(evaluated, value))
        return tagged(value.tag, items) if isinstance(value, TaggedTuple) else items
    return value.value if isinstance(value, Literal) else value


def as_typed(value: Any) -> Any:
    """An argument from YAML. Numbers in brackets are a shape or a place, and so a tuple. Anything else is a list."""
    if isinstance(value, dict):
        return {key: as_typed(item) for key, item in value.items()}
    if type(value) is not tuple or _all_numbers(value):
        return value
    return tagged("list", tuple(map(as_typed, value)))


def _all_numbers(value: Any) -> bool:
    return all(map(_all_numbers, value)) if isinstance(value, tuple) else isinstance(value, Literal | int | float)


def is_argument(key: str) -> bool:
    return bool(re.search(rf"(^|\.){ARGUMENTS}\.", key))


def is_section(key: str, value: Any) -> bool:
    """Whether to spread `value` over dotted keys. An argument stays whole if dotted keys cannot express it."""
    if not isinstance(value, Mapping):
        return False
    return not is_argument(key) or (bool(value) and all(map(is_plain_name, value)))


def is_plain_name(key: Any) -> bool:
    return type(key) is str and key != "" and "." not in key


def freeze(value: Any) -> Any:
    """The form of `value` that a config holds. A ValueError says what was expected."""
    left = MAX_ITEMS

    def frozen(value: Any, depth: int) -> Any:
        nonlocal left
        left -= 1
        if depth > MAX_DEPTH or left < (value.size if isinstance(value, np.ndarray) else 0):
            raise ValueError(f"at most {MAX_ITEMS:,} values, nested at most {MAX_DEPTH} deep")
        if isinstance(value, Mapping):
            return {frozen(key, depth + 1): frozen(item, depth + 1) for key, item in value.items()}
        tag, content = _split(value)
        if isinstance(content, tuple):
            content = tuple(frozen(item, depth + 1) for item in content)
        return tagged(tag, content) if tag else content

    result = frozen(value, 0)
    if _is_withheld(result):
        return result
    try:
        thaw(result)  # A tag that was typed by hand may not fit what follows it.
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ValueError("a value that fits a known tag, such as !list [1, 2] or !float32 [[1, 2], [3, 4]]") from None
    return result


def thaw(value: Any) -> Any:
    """A new copy of the value that was frozen."""
    if _is_withheld(value):
        raise UserError(
            f"{value} was withheld when this agent was packed, since it may be private. "
            f"Give it as --{value} VALUE, or to agent.evaluate among its env_kwargs."
        )
    if isinstance(value, dict):
        return {thaw(key): thaw(item) for key, item in value.items()}
    if isinstance(value, TaggedTuple):
        items = list(map(thaw, value))
        return np.array(items, value.tag) if value.tag in _DTYPES else _FROM_ITEMS[value.tag](items)
    if isinstance(value, TaggedText):
        return _FROM_TEXT[value.tag](str(value))
    return tuple(map(thaw, value)) if isinstance(value, tuple) else value


def _is_withheld(value: Any) -> bool:
    return isinstance(value, TaggedText) and value.tag == WITHHELD


def _split(value: Any) -> tuple[str | None, Any]:
    """The tag that `value` needs, if any, and its content as a tuple, a text or a number."""
    match value:
        case Literal():
            return _split(value.value)
        case TaggedTuple() | TaggedText():
            return value.tag, value
        case np.dtype() if value.name in _DTYPES:
            return "dtype", value.name
        case np.ndarray() | np.generic() if value.ndim == 0 and value.dtype.kind in "biufU":
            return _split(value.item())
        case np.ndarray() if type(value) is np.ndarray and 0 not in value.shape[:-1]:
            if (name := "str" if value.dtype.kind == "U" else value.dtype.name) in _DTYPES:
                return name, _rows(value.tolist())
        case list():
            return "list", tuple(value)
        case set() | frozenset():
            return "set" if isinstance(value, set) else "frozenset", tuple(sorted(value, key=repr))
        case Path():
            return "path", str(value)
        case datetime.datetime() if type(value) is datetime.datetime:
            return "datetime", str(value)
        case datetime.date() if type(value) is datetime.date:
            return "date", str(value)
        case float() if math.isnan(value):  # As a number it would differ from itself, and the run could not resume.
            return "float", "nan"
        case None | bool() | tuple():
            return None, value
        case int():
            return None, int(value)
        case float():
            return None, float(value)
        case str():
            return None, "".join(value)  # For a member of an enum, str() would give its name.
    raise ValueError(
        f"a number, text, path, date, numeric array, or a list, set or dict of those, not this {type(value).__name__}. "
        "To pass anything else, give train_agent a function that makes the environment with it"
    )


def _rows(items: Any) -> Any:
    return tuple(map(_rows, items)) if isinstance(items, list) else items
