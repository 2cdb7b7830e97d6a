"""Finding users' own modules.

Importing a module runs it, and its name may come from another person's config.yaml. So its source is read first.
"""

import ast
import functools
import importlib
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from dreamer.common.errors import UserError, suggest

FRAMEWORKS = {"gymnasium", "gym", "dreamer"}  # Every environment, behaviour and model builds on one of them.
MAX_SOURCES = 200  # Files that are read for one module.


def import_module(name: str) -> ModuleType:
    """Import a module that is installed or lies in the working directory, if it can hold a part of a run."""
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        raise UserError(f"{name} is not a module's name. Write it as you would after `import`.")
    if name in sys.modules:
        return sys.modules[name]
    if locate(name) is None:
        raise UserError(f"Cannot import {name}: no such module. Install it, or run from the folder that holds it.")
    if not can_hold_parts(name):
        raise UserError(
            f"{name} was not imported: it holds no environment, behaviour or model, since it is a program or "
            "uses neither gymnasium nor dreamer. If it does hold one, add `import gymnasium` to it."
        )
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(f"Cannot import {name}: {error}. Install it, or run from the folder that holds it.") from None
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        own = [frame for frame in frames if not is_library_file(frame.filename)]
        place = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
        raise UserError(f"Importing {name} failed{place}: {type(error).__name__}: {error}. Fix that module.") from error


def find_class(name: str) -> Any:
    """What `module:Class` names. It is not called."""
    module_name, _, class_name = name.partition(":")
    module = import_module(module_name)
    if not hasattr(module, class_name):
        raise UserError(f"{module_name} has no class {class_name}.{suggest(class_name, vars(module))}")
    return getattr(module, class_name)


def is_library_file(file: str) -> bool:
    """Whether the file is part of Python or was installed by pip."""
    path = Path(file)
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return installed or file.startswith("<frozen") or path.is_relative_to(sysconfig.get_path("stdlib"))


def locate(name: str) -> ModuleSpec | None:
    """Where a module is. Unlike importlib.util.find_spec, this does not import the packages above it."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    parent = name.rpartition(".")[0]
    folders = getattr(locate(parent), "submodule_search_locations", None) if parent else None
    if not name or (parent and not folders):
        return None
    for finder in sys.meta_path:
        if "distutils" in type(finder).__module__:  # Setuptools' hook imports what it is asked about.
            continue
        try:
            if spec := finder.find_spec(name, list(folders) if folders else None):
                return spec
        except KeyError:  # A folder without __init__.py looks for its parent among the imported modules.
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(Path(folder, name.rpartition(".")[2])) for folder in folders or ()]
            return spec
    return None


def can_hold_parts(name: str) -> bool:
    """Whether the module imports one of the FRAMEWORKS, directly or through other modules. Nothing is run."""
    if name.endswith(".__main__"):
        return False
    queue, sources = [name], 0
    for module in queue:
        package = module.partition(".")[0]
        if package in FRAMEWORKS:
            return True
        file = getattr(locate(module), "origin", None) or ""
        if not file.endswith(".py") or (package in sys.stdlib_module_names and is_library_file(file)):
            continue
        if is_library_file(file) and package != name.partition(".")[0]:
            if library_uses_frameworks(package):
                return True
        elif (sources := sources + 1) <= MAX_SOURCES:
            try:
                imported = imports_of(Path(file), module)
            except SyntaxError:  # Importing it runs nothing, and reports the mistake.
                return module == name
            if not FRAMEWORKS.isdisjoint(imported):
                return True
            queue += [other for other in imported if other not in queue]
    return False


@functools.cache
def library_uses_frameworks(package: str) -> bool:
    """Whether any file of an installed package imports one of the FRAMEWORKS. A text search is fast enough for that."""
    spec = locate(package)
    if spec is None or package in sys.stdlib_module_names:
        return False
    files = [file for folder in spec.submodule_search_locations or () for file in Path(folder).rglob("*.py")]
    statement = re.compile(rf"(import|from) ({'|'.join(FRAMEWORKS)})\b".encode())
    sources = (file.read_bytes() for file in files or [Path(spec.origin or "")] if file.is_file())
    return any(statement.search(text) for text in sources if b"gym" in text or b"dreamer" in text)


def imports_of(file: Path, module: str) -> list[str]:
    """The modules that a source file may import, with the packages above them and above itself."""
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    names = [name.split(".") for name in (module, *_imported_names(ast.parse(file.read_bytes()), package))]
    return list(dict.fromkeys(".".join(parts[: end + 1]) for parts in names for end in range(len(parts))))


def _imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".") if package else ()):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)
