"""Environments that a task names: an id in Gymnasium's registry, a class, or a function."""

import dataclasses
import functools
import re
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from dreamer.common.errors import UserError, suggest
from dreamer.config.plugins import import_module, is_library_file, locate
from dreamer.envs.adapters import as_gymnasium, is_old_env
from dreamer.envs.extras import prepare_simulator, register_suite
from dreamer.envs.factories import makes_env
from dreamer.envs.rendering import prepare_rendering


def import_task(task: str) -> tuple[ModuleType | None, str]:
    """Import what registers or defines the task. Returns any module that it names, and the name to look up."""
    prepare_rendering()
    module_name, _, name = register_suite(task).rpartition(":")
    return import_module(module_name) if module_name else None, name


def lookup(task: str) -> EnvSpec | Callable[..., Any]:
    """The registry's entry for `Id` or `module:Id`, or else the class or function that `module:name` names."""
    module, name = import_task(task)
    if spec := _newest(name, gymnasium.registry):
        return spec
    if callable(found := getattr(module, name, None)):
        if not makes_env(found):
            raise UserError(
                f"{task} was not called, since it does not seem to make an environment. A class must subclass "
                "gymnasium.Env. If a function of yours does make one, annotate it with `-> gymnasium.Env`."
            )
        return found
    if "gym" in sys.modules and (old := _newest(name, _old_registry())):
        return EnvSpec(old.id, old.entry_point, max_episode_steps=old.max_episode_steps, kwargs=old.kwargs)
    raise UserError(f"Unknown Gymnasium environment {task}.{_hint(name)}")


def _hint(name: str) -> str:
    hint = suggest(name, gymnasium.registry) or " Use module:Id for your own, or --configs atari for a game."
    from dreamer.envs.atari import find_game  # Only now, since it adds ids to the registry.

    game = find_game(name)
    return f" For the Atari game, use --configs atari --task {game}." if game else hint


def _newest(name: str, registry: Mapping[str, Any]) -> Any:
    versions = [spec for spec in registry.values() if name in (spec.id, spec.id.rsplit("-v", 1)[0])]
    return max(versions, key=lambda spec: spec.version or 0, default=None)


def _old_registry() -> Mapping[str, Any]:
    registry = sys.modules["gym"].envs.registry
    return getattr(registry, "env_specs", registry)


def env_id(task: str) -> str:
    """The task with its version spelled out, so that a run keeps its environment when a newer one appears."""
    found = lookup(task)
    module_name, colon, name = register_suite(task).rpartition(":")
    return module_name + colon + (found.id if isinstance(found, EnvSpec) else name)


def comes_with_gymnasium(task: str) -> bool:
    spec = gymnasium.registry.get(task)
    return bool(spec and str(spec.entry_point).startswith("gymnasium.envs.") and not spec.additional_wrappers)


def check_entry_points(value: Any, key: str = "env_kwargs") -> None:
    """An env may import and call an argument of the form module:name, so it is checked like a task."""
    if isinstance(value, Mapping | list | tuple):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            check_entry_points(item, f"{key}.{name}")
    elif isinstance(value, str) and _names_foreign_code(value, key):
        try:
            lookup(value)
        except UserError as error:
            raise UserError(
                f"{key} names code that is no environment. {error} If it is plain text, write it without the colon."
            ) from None


def _names_foreign_code(text: str, key: str) -> bool:
    """Whether it names a library's code, or is an id that gymnasium.make would import a module for."""
    match = re.fullmatch(r"([A-Za-z_][\w.]*):([A-Za-z_][\w./-]*)", text)
    if not match or not (spec := locate(match[1])) or not spec.origin:
        return False
    if match[1] in sys.modules and not hasattr(sys.modules[match[1]], match[2].partition(".")[0]):
        return False  # Such as "time:noon". Nothing would be imported or called.
    is_id = re.search(r"[._](id|entry_point)$", key) or re.search(r"-v\d+$", text)
    return bool(is_id) or not spec.has_location or is_library_file(spec.origin)


def construct(found: EnvSpec | Callable[..., Any], /, **kwargs: Any) -> Any:
    """Make what `lookup` has found, able to draw itself if it offers that."""
    creator: Any = found.entry_point if isinstance(found, EnvSpec) else found
    if isinstance(found, EnvSpec) and isinstance(creator, str):
        prepare_simulator(found.id, creator)
        creator = load_env_creator(creator)

    def make(**kwargs: Any) -> Any:
        if not isinstance(found, EnvSpec):
            return found(**kwargs)
        spec = found
        if is_old_env(creator) or not isinstance(creator, type):  # gymnasium.make refuses an old env.
            spec = dataclasses.replace(found, entry_point=lambda **kwargs: as_gymnasium(creator(**kwargs)))
        return gymnasium.make(spec, **{"disable_env_checker": True, **kwargs})

    metadata = getattr(creator, "metadata", None)  # A wrapper class has a property here.
    if isinstance(metadata, Mapping) and "rgb_array" in metadata.get("render_modes", ()):
        try:
            return make(**{"render_mode": "rgb_array", **kwargs})
        except TypeError as error:
            if "render_mode" in kwargs or not re.search(r"argument 'render_mode'|takes no arguments", str(error)):
                raise
    return make(**kwargs)


def own_registrations(task: str) -> list[EnvSpec]:
    """The registry's entries that the main script may have made. A library registers its own when it is imported."""
    specs = []
    for spec in gymnasium.registry.values():
        entry: Any = spec.entry_point
        module = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", None) or ""
        if module == "__main__" and isinstance(entry, str):  # A worker has another main module.
            creator: Any = load_env_creator(entry)
            specs.append(dataclasses.replace(spec, entry_point=creator))
        elif spec.id == task or module == "__main__" or _may_be_own(module.partition(".")[0]):
            specs.append(spec)
    return specs


@functools.cache
def _may_be_own(package: str) -> bool:
    """Users also register Gymnasium's own classes, with other arguments."""
    found = locate(package)
    return package == "gymnasium" or bool(found and not is_library_file(found.origin or ""))
