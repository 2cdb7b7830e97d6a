"""Which messages the page may show.

Any other error may quote an environment, which knows its arguments and the user's paths. It goes to the terminal alone.
"""

import sys

from dreamer.common.errors import UserError


class RefusedError(UserError):
    """A request cannot be met. The words are all ours."""


def for_page(error: UserError) -> str:
    if isinstance(error, RefusedError):
        return str(error)
    print(f"Error: {error}", file=sys.stderr, flush=True)
    return "The environment failed. The terminal of dreamer-play says why."
