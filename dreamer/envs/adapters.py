"""Environments that were written before Gymnasium."""

import inspect
from typing import Any

import gymnasium
import numpy as np

from dreamer.common.errors import UserError
from dreamer.envs.extras import require


def _descends_from(cls: type, module: str) -> bool:
    """Goes by name, since neither gym nor crafter need be installed."""
    return any((base.__module__, base.__name__) == (module, "Env") for base in cls.__mro__)


def is_old_env(cls: Any) -> bool:
    is_class = isinstance(cls, type) and not issubclass(cls, gymnasium.Env)
    return is_class and (_descends_from(cls, "gym.core") or _descends_from(cls, "crafter.env"))


def as_gymnasium(env: Any) -> gymnasium.Env:
    if isinstance(env, gymnasium.Env):
        return env
    if _descends_from(type(env), "crafter.env"):
        from dreamer.envs.crafter import Crafter

        return Crafter(env)
    if is_old_env(type(env)):
        return _through_shimmy(env)
    remedy = "Return one env, and set their number with --envs." if hasattr(env, "num_envs") else "Subclass it."
    raise UserError(f"The task must give a gymnasium.Env, but gave {type(env).__name__}. {remedy}")


def _through_shimmy(env: Any) -> gymnasium.Env:
    """Gym 0.26 has Gymnasium's signatures. Before it, reset() gave no info and step() gave four values."""
    require("shimmy", "old-gym", "An environment of the old gym package")
    import shimmy

    vars(np).update(bool8=np.bool_, float_=np.float64)  # Gym uses these names, which NumPy 2 has dropped.
    first = env.reset()  # A signature such as reset(self, **kwargs) fits both.
    has_info = isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict)
    if has_info and not (type(env.observation_space).__name__ == "Tuple" and first in env.observation_space):
        return shimmy.GymV26CompatibilityV0(env=env)
    parameters = inspect.signature(env.unwrapped.reset).parameters
    if not hasattr(env, "seed"):  # Shimmy calls it, and the base class of newer gyms has dropped it.
        env.seed = lambda seed: env.reset(seed=seed) if "seed" in parameters else None
    return shimmy.GymV21CompatibilityV0(env=env)
