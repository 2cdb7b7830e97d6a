"""Finding users' own modules."""

import importlib
import os
import sys
from types import ModuleType
from typing import Any

from dreamer.errors import UserError, suggest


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


def find_class(name: str) -> Any:
    """What `module:Class` names. It is not called."""
    module_name, _, class_name = name.partition(":")
    module = import_module(module_name)
    if not hasattr(module, class_name):
        raise UserError(f"{module_name} has no class {class_name}.{suggest(class_name, vars(module))}")
    return getattr(module, class_name)
