"""Hashes of the code that a run executes: this package, and the user's own modules."""

import contextlib
import dis
import functools
import hashlib
import subprocess
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import gymnasium

from dreamer.config import Config
from dreamer.config.groups import BUILT_IN
from dreamer.config.plugins import imports_of, is_library_file, locate
from dreamer.config.ranges import PART
from dreamer.config.stacking import PACKAGE

CONSTANTS = (bool, int, float, complex, str, bytes, types.NoneType)


def describe_code(config: Config, factory: Callable | None = None) -> dict[str, Any]:
    """The `package` hash, one for each of the user's `modules`, a `source` hash over all of them, and the `commit`."""
    package = _hash(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))
    modules = dict(sorted(_own_modules(config, factory).items()))
    source = _hash(text.encode() for text in (package, *modules.values())) if modules else package
    return {"commit": _commit(), "source": source, "package": package, "modules": modules}


def _own_modules(config: Config, factory: Callable | None) -> dict[str, str]:
    """The hashes of the modules that the config names, those that make the environment, and what all of these import.

    An installed library only counts where the config names it, and its imports are not followed.
    """
    names = [config[key] for key, field in BUILT_IN.items() if field.allowed is PART] + [config.task]
    named = {name.partition(":")[0] for name in names if ":" in name}
    reader, found = _MemoryReader(), dict[str, str]()
    definitions = _hash(text.encode() for text in reader.read((*names, factory)))
    if reader.seen:
        found["__main__"] = definitions
    todo = [*named, *reader.modules]
    while todo:
        name = todo.pop()
        if name in found or (path := _source_file(name)) is None or path.is_relative_to(PACKAGE):
            continue
        if not (installed := is_library_file(str(path))) or name in named:
            found[name] = _hash([path.read_bytes()])
            with contextlib.suppress(SyntaxError):  # A module that is never imported may be broken.
                todo += [] if installed else imports_of(path, name)
    return found


class _MemoryReader:
    """A notebook's cells have no file, so their functions and classes are read from memory, with all that they use."""

    def __init__(self) -> None:
        self.modules: set[str] = set()  # All that were reached.
        self.seen: set[int] = set()  # The id of each definition that has no file.

    def read(self, value: Any) -> Iterator[str]:
        """Lists, dicts and the attributes of objects are left out, since a program changes them as it runs."""
        if isinstance(value, CONSTANTS):
            yield repr(value)
        texts = [text for part in self._parts(value) for text in self.read(part)]
        yield from sorted(texts) if isinstance(value, frozenset) else texts

    def _parts(self, value: Any) -> Iterable[Any]:
        match value:
            case str():
                return self._named_by(value)
            case tuple() | frozenset():
                return value
            case types.CodeType():
                return value.co_code, value.co_names, value.co_consts
            case functools.partial():
                return value.func, value.args, tuple(value.keywords.items())
            case staticmethod() | classmethod() | types.MethodType():
                return [value.__func__]
            case property():
                return [value.fget]
        module = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
        self.modules.add(str(module))
        if module != "__main__" or _source_file(module) or id(value) in self.seen:
            return ()
        self.seen.add(id(value))
        if isinstance(value, types.FunctionType):
            used = [value.__globals__.get(name) for name in _global_names(value.__code__)]
            for cell in value.__closure__ or ():
                with contextlib.suppress(ValueError):  # The variable has no value yet.
                    used.append(cell.cell_contents)
            return value.__code__, value.__defaults__, tuple((value.__kwdefaults__ or {}).items()), *used
        if isinstance(value, type):  # Python itself adds attributes such as __slotnames__ as the class is used.
            return *value.__bases__, *(pair for pair in vars(value).items() if callable(pair[1]) or pair[0][:2] != "__")
        return type(value), getattr(value, "__wrapped__", None)

    def _named_by(self, text: str) -> list[Any]:
        """What a registered id or a `__main__:name` stands for."""
        module, _, name = text.rpartition(":")
        if not (spec := gymnasium.registry.get(name)):
            return [getattr(sys.modules[module], name, None)] if module == "__main__" else []
        if isinstance(spec.entry_point, str):
            self.modules.add(spec.entry_point.partition(":")[0])
        return [spec.entry_point]


def _global_names(code: types.CodeType) -> Iterator[str]:
    """Those that the code reads, or any function inside it."""
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, types.CodeType):
            yield from _global_names(instruction.argval)
        elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval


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
