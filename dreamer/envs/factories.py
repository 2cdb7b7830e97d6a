"""Deciding, without calling it, whether what a task names makes an environment.

A task and its env_kwargs may come from another person's config.yaml, so `os:mkdir` must not be called.
"""

import dis
import functools
import inspect
import itertools
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium

from dreamer.config.plugins import FRAMEWORKS, can_hold_parts, is_library_file, library_uses_frameworks
from dreamer.envs.adapters import is_old_env

MAX_OBJECTS = 10_000  # That are looked at for one function.
DYNAMIC_LOOKUPS = {"getattr", "globals", "import_module", "pickle", "cloudpickle"}


def makes_env(found: Any) -> bool:
    """True for an Env class, gymnasium.make, and a function that is annotated to return an Env or that uses one."""
    if isinstance(found, type):
        return _is_env_class(found)
    if isinstance(found, functools.partial):
        return makes_env(found.func) or (_is_own(found.func) and _uses_env(found))
    if _is_make(found):
        return True
    function = inspect.unwrap(found)
    if _package(function) in FRAMEWORKS or not (_is_own(function) or _in_env_library(function)):
        return False
    returned = getattr(function, "__annotations__", {}).get("return", "")
    if returned in (None, "None") or (isinstance(function, FunctionType) and _returns_only_constants(function)):
        return False
    return _is_env_class(returned) or bool(re.search(r"\bEnv\b", str(returned))) or _uses_env(function)


def _returns_only_constants(function: FunctionType) -> bool:
    """Such as a script's main(), which may well use an env, and returns None."""
    pairs = itertools.pairwise(dis.get_instructions(function))
    returns = [(before, last) for before, last in pairs if last.opname in ("RETURN_VALUE", "RETURN_CONST")]
    computed = (
        last.opname == "RETURN_VALUE" and (before.opname != "LOAD_CONST" or last.is_jump_target)
        for before, last in returns
    )
    return bool(returns) and not any(computed)


def _is_env_class(value: Any) -> bool:
    return (isinstance(value, type) and issubclass(value, gymnasium.Env)) or is_old_env(value)


def _is_make(value: Any) -> bool:
    return isinstance(value, FunctionType) and value.__name__ == "make" and _package(value) in ("gymnasium", "gym")


def _package(value: Any) -> str:
    owner = value if isinstance(value, FunctionType | MethodType | type) else type(value)
    return str(owner.__module__).partition(".")[0]


def _is_own(value: Any) -> bool:
    """Whether it is defined in a script, a notebook or a module that pip did not install."""
    if isinstance(value, FunctionType | MethodType):
        return not is_library_file(value.__code__.co_filename)
    file = getattr(sys.modules.get(_package(value)), "__file__", None)
    return _package(value) == "__main__" or bool(file and not is_library_file(file))


def _in_env_library(value: Any) -> bool:
    return _package(value) not in FRAMEWORKS and library_uses_frameworks(_package(value))


def _uses_env(function: Any) -> bool:
    """Search what the function refers to, through the user's own code and libraries that use Gymnasium."""
    queue, seen = [function], {id(function)}
    for value in queue:
        if _is_make(value) or _is_env_class(type(value)):
            return True
        if _is_env_class(value) and value.__module__ not in ("gymnasium.core", "gym.core"):
            return True
        if isinstance(value, FunctionType) and (value is function or _is_own(value)) and _finds_env_late(value):
            return True
        # The user's function calls on a library of environments, which may find their classes in any way.
        if callable(value) and _is_own(function) and not _is_own(value) and _in_env_library(value):
            return True
        for child in _referents(value):
            if id(child) not in seen and len(queue) < MAX_OBJECTS:
                seen.add(id(child))
                queue.append(child)
    return False


def _finds_env_late(function: FunctionType) -> bool:
    """Whether it imports a module with environments in its body, or is the user's and looks classes up by name."""
    if _package(function) in FRAMEWORKS:
        return False
    if _is_own(function) and DYNAMIC_LOOKUPS & _names(function.__code__):
        return True
    return any(map(can_hold_parts, _inner_imports(function)))


def _inner_imports(function: FunctionType) -> Iterator[str]:
    """The modules that its body may import. The name in `from package import name` may be a module too."""
    module, package = "", function.__globals__.get("__package__")
    for instruction in dis.get_instructions(function):
        if instruction.opname == "IMPORT_NAME":
            name = module = instruction.argval
        elif instruction.opname == "IMPORT_FROM":
            name = f"{module}.{instruction.argval}".lstrip(".")
        else:
            continue
        yield from (name, f"{package}.{name}") if package else (name,)  # The import may be relative.


def _referents(value: Any) -> list[Any]:
    if isinstance(value, dict | list | tuple):
        return list(value.values() if isinstance(value, dict) else value)
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType | classmethod | staticmethod):
        return [value.__func__]
    wrapped = [vars(value)["__wrapped__"]] if "__wrapped__" in getattr(value, "__dict__", {}) else []
    if _package(value) in FRAMEWORKS or not (_is_own(value) or _in_env_library(value)):
        return wrapped
    if not isinstance(value, FunctionType):  # A class has methods, and an object has attributes and a class.
        return [
            *getattr(value, "__dict__", {}).values(),
            *(value.__bases__ if isinstance(value, type) else [type(value)]),
        ]
    names, variables = _names(value.__code__), inspect.getclosurevars(value).nonlocals
    found = [*wrapped, *variables.values(), *(value.__globals__[name] for name in names & value.__globals__.keys())]
    for module in found:  # `gym.wrappers.TimeLimit` is three names, so attributes of modules are followed too.
        if isinstance(module, ModuleType):
            inner = (vars(module)[name] for name in names & vars(module).keys())
            found += [each for each in inner if not any(each is other for other in found)]
    return [*found, value.__defaults__, value.__kwdefaults__]


def _names(code: CodeType) -> set[str]:
    """The global names and attributes that the code and its inner functions use."""
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
