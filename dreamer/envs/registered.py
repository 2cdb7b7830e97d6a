"""Environments from Gymnasium's registry."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from dreamer.errors import UserError, suggest
from dreamer.plugins import import_module

# Or pygame complains about a machine without sound or screen.
if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")


def _lookup(task: str) -> Any:
    """The registry's entry for `Id` or `module:Id`, or else the class that `module:Name` names."""
    module_name, _, name = task.rpartition(":")
    module = import_module(module_name) if module_name else None
    versions = [spec for spec in gymnasium.registry.values() if name in (spec.id, spec.id.rsplit("-v", 1)[0])]
    if versions:
        return max(versions, key=lambda spec: spec.version or 0)
    if callable(getattr(module, name, None)):
        return getattr(module, name)
    hint = suggest(name, gymnasium.registry) or " Use module:Id for your own, or --configs atari for a game."
    raise UserError(f"Unknown Gymnasium environment {task}.{hint}")


def env_id(task: str) -> str:
    """The task with its version spelled out, so that a run keeps its environment when a newer one appears."""
    module_name, colon, name = task.rpartition(":")
    return module_name + colon + getattr(_lookup(task), "id", name)


def make_registered(task: str, kwargs: Mapping[str, Any]) -> gymnasium.Env:
    found = _lookup(task)
    entry = getattr(found, "entry_point", found)
    if isinstance(entry, str) and "mujoco" in entry:
        from dreamer.envs.dmc import choose_gl

        choose_gl()
    try:
        creator = load_env_creator(entry) if isinstance(entry, str) else entry
        if "rgb_array" in getattr(creator, "metadata", {}).get("render_modes", ()):
            kwargs = {"render_mode": "rgb_array", **kwargs}
        return found(**kwargs) if callable(found) else gymnasium.make(found, disable_env_checker=True, **kwargs)
    except (TypeError, ImportError, gymnasium.error.Error) as error:
        raise UserError(f"Cannot construct {task}: {str(error).split(' was raised from')[0]}") from error


def observe_frames(env: gymnasium.Env) -> gymnasium.Env:
    """Replace the observation by what render() draws."""
    if env.render_mode != "rgb_array":
        raise UserError("gym_pixels needs an env whose render_mode is 'rgb_array', listed in metadata['render_modes'].")
    return gymnasium.wrappers.AddRenderObservation(env, render_only=True)
