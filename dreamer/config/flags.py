"""The flags of the training command."""

from collections.abc import Mapping, Sequence
from typing import Any

from dreamer.common.errors import UserError
from dreamer.config.arguments import ARGUMENTS, as_typed
from dreamer.config.values import flatten
from dreamer.config.yaml_files import parse_value


def parse_flags(argv: Sequence[str]) -> tuple[list[str], str | None, dict[str, Any]]:
    """Split arguments into preset names, the config file and overrides, whose values are still text."""
    words: dict[str, list[str]] = {}
    key = None
    for argument in argv:
        if argument.startswith("--"):
            key, equals, value = argument[2:].partition("=")
            earlier = words.get(key, []) if key == "configs" else []
            words[key] = earlier + ([value] if equals else [])
        elif key is None:
            raise UserError(f"Expected a flag such as --configs or --task before {argument}.")
        else:
            words[key].append(argument)
    for key, values in words.items():
        if not values and key != "allow_changes":
            raise UserError(f"--{key} needs a value.")

    configs = " ".join(words.pop("configs", [])).replace(",", " ").split()
    config_file = words.pop("config_file", [])
    if len(config_file) > 1:
        raise UserError("--config_file takes one file.")
    overrides: dict[str, Any] = {}
    for key, values in words.items():
        if key.split(".")[0] == ARGUMENTS:
            overrides |= _arguments(key, " ".join(values))
        else:
            overrides[key] = values if len(values) > 1 else (values or ["True"])[0]
    return configs, next(iter(config_file), None), overrides


def _arguments(key: str, text: str) -> dict[str, Any]:
    try:
        value = as_typed(parse_value(text))
    except ValueError as problem:
        raise UserError(f"--{key}: {problem}.") from None
    if key == ARGUMENTS and isinstance(value, Mapping):  # As in a preset, a dot in an argument's name nests.
        return flatten({f"{key}.{name}": item for name, item in value.items()})
    return flatten({key: value})
