"""The config object, and the conversion of what users type into a setting's type."""

import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from dreamer.common.errors import UserError
from dreamer.config.arguments import ARGUMENTS, MAX_DEPTH, Literal, is_plain_name, is_section, thaw

TRUE, FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


class Config(Mapping[str, Any]):
    """Immutable settings. `config.rssm.deter` and `config["rssm.deter"]` are the same value."""

    _flat: dict[str, Any]

    def __init__(self, flat: Mapping[str, Any]) -> None:
        object.__setattr__(self, "_flat", dict(flat))

    def __getitem__(self, key: str) -> Any:
        return self._flat[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._flat)

    def __len__(self) -> int:
        return len(self._flat)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            if name in self._flat:
                return self._flat[name]
            if section := self.section(name):
                return section
        raise AttributeError(f"There is no setting {name}.")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A config is immutable; use replace().")

    def __repr__(self) -> str:
        return f"Config({self._flat})"

    def section(self, name: str) -> "Config":
        """The settings below `name`, which may be none."""
        prefix = f"{name}."
        return Config({key.removeprefix(prefix): value for key, value in self.items() if key.startswith(prefix)})

    def replace(self, changes: Mapping[str, Any]) -> "Config":
        return Config({**self._flat, **changes})

    def nested(self) -> dict[str, Any]:
        tree: dict[str, Any] = {}
        for key, value in self.items():
            *parents, leaf = key.split(".")
            node = tree
            for parent in parents:
                node = node.setdefault(parent, {})
            node[leaf] = deepcopy(value)
        return tree

    def arguments(self, name: str) -> dict[str, Any]:
        """The settings below `name` as keyword arguments, each in the type that it was given."""
        return thaw(self.section(name).nested())


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested keys into dotted ones."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        if prefix == f"{ARGUMENTS}." and not is_plain_name(name):
            raise UserError(f"{ARGUMENTS} has the key {name!r}, which is no argument's name. To nest, use a dict.")
        if key.count(".") > MAX_DEPTH:
            raise UserError(f"{key} nests deeper than the limit of {MAX_DEPTH}.")
        flat |= flatten(value, f"{key}.") if is_section(key, value) else {key: value}
    return flat


def convert(value: Any, default: Any) -> Any:
    """Give `value` the type of `default`. A ValueError says what was expected."""
    if hasattr(value, "tolist"):  # One of numpy's arrays or numbers.
        value = value.tolist()
    if isinstance(default, list | tuple):
        if isinstance(value, str) and not isinstance(value, Literal):
            value = value.strip("[] ").replace(",", " ").split()
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return tuple(convert(item, default[0] if default else "") for item in items)
    if isinstance(value, list | tuple | Mapping):
        raise ValueError("a single value")
    if isinstance(value, Literal) and not isinstance(default, str):
        value = value.value
    text = "" if value is None else str(value).strip()
    if isinstance(default, bool):
        if text.lower() not in TRUE + FALSE:
            raise ValueError("True or False")
        return text.lower() in TRUE
    if isinstance(default, int | float):
        return _number(text, whole=isinstance(default, int))
    return text


def _number(text: str, whole: bool) -> int | float:
    expected = "a whole number" if whole else "a number"
    if whole and text.isdecimal() and len(text) < 300:
        return int(text)
    try:
        # A study passes numbers on as its file spells them, and YAML also has .inf and 0x10.
        number = float(int(text, 0) if text.startswith(("0x", "0o", "0b")) else text.lower().replace(".inf", "inf"))
    except (ValueError, OverflowError):
        raise ValueError(expected) from None
    if math.isnan(number) or (whole and not number.is_integer()):
        raise ValueError(expected)
    return int(number) if whole else number
