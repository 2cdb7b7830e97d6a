"""Finding users' own modules."""

import importlib
import os
import sys
from types import ModuleType

from dreamer.errors import UserError


def import_module(name: str) -> ModuleType:
    """Import a module that is installed or lies in the working directory."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        raise UserError(f"{name} is not a module's name. Write it as you would after `import`.")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(f"Cannot import {name}: {error}. Install it, or run from the folder that holds it.") from None
