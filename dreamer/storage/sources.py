"""Hashes of the code that a run executes: this package, and the user's own modules."""

import contextlib
import functools
import hashlib
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import gymnasium

from dreamer.config import Config
from dreamer.config.groups import BUILT_IN
from dreamer.config.loading import PACKAGE
from dreamer.config.plugins import imports_of, is_library_file, locate
from dreamer.config.ranges import PART


def describe_code(config: Config, factory: Callable | None = None) -> dict[str, Any]:
    """The `package` hash, one for each of the user's `modules`, a `source` hash over all of them, and the `commit`."""
    package = _hash(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))
    modules = {name: _hash([path.read_bytes()]) for name, path in sorted(own_modules(config, factory).items())}
    source = _hash(text.encode() for text in (package, *modules.values())) if modules else package
    return {"commit": _commit(), "source": source, "package": package, "modules": modules}


def own_modules(config: Config, factory: Callable | None) -> dict[str, Path]:
    """The modules that the config names, those that make the environment, and what all of these import.

    An installed library only counts where the config names it, and its imports are not followed.
    """
    parts = [config[key] for key, field in BUILT_IN.items() if field.allowed is PART]
    named = {name.partition(":")[0] for name in (*parts, config.task) if ":" in name}
    todo, found = [*named, *_env_modules(config, factory)], dict[str, Path]()
    while todo:
        name = todo.pop()
        if name in found or (path := _source_file(name)) is None or path.is_relative_to(PACKAGE):
            continue
        if not is_library_file(str(path)):
            found[name] = path
            with contextlib.suppress(SyntaxError):  # A module that is never imported may be broken.
                todo += imports_of(path, name)
        elif name in named:
            found[name] = path
    return found


def _env_modules(config: Config, factory: Any) -> list[str]:
    maker = factory or getattr(gymnasium.registry.get(config.task.rpartition(":")[2]), "entry_point", None)
    while isinstance(maker, functools.partial):
        maker = maker.func
    module = maker.partition(":")[0] if isinstance(maker, str) else getattr(maker, "__module__", None)
    return [module] if module else []


def _source_file(name: str) -> Path | None:
    """Where a module's Python source lies. Nothing is imported to find it."""
    file = getattr(sys.modules.get(name), "__file__", None) or getattr(locate(name), "origin", None)
    return Path(file).resolve() if file and file.endswith(".py") and Path(file).is_file() else None


def _hash(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def _commit() -> str | None:
    if (PACKAGE.parent / ".git").exists():
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", str(PACKAGE), "describe", "--always", "--dirty", "--abbrev=12"]
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return None
