"""Which words the page may show. An environment knows its arguments and the user's paths, and may quote them."""

import sys
from collections.abc import Iterable
from typing import Any

from dreamer.common.errors import UserError
from dreamer.config import Config
from dreamer.config.arguments import is_argument


class RefusedError(UserError):
    """A request cannot be met. The words are all ours."""


def for_page(error: UserError) -> str:
    """Any error but a refusal goes to the terminal alone."""
    if isinstance(error, RefusedError):
        return str(error)
    print(f"Error: {error}", file=sys.stderr, flush=True)
    return "The environment failed. The terminal of dreamer-play says why."


def quotes_arguments(words: Iterable[str], config: Config) -> bool:
    """Whether some words of the environment's hold a text from `env_kwargs`."""
    said = "\n".join(words).lower()

    def is_quoted(value: Any) -> bool:
        if isinstance(value, dict | tuple):
            return any(map(is_quoted, value.items() if isinstance(value, dict) else value))
        return isinstance(value, str) and len(value) > 2 and value.lower() in said

    return any(is_quoted(value) for key, value in config.items() if is_argument(key))
