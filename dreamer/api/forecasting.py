"""Forecasts in the user's own units."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from dreamer.common.errors import UserError, some, suggest
from dreamer.common.machine import memory_limit
from dreamer.envs.batches import decode_observations, encode_actions, encode_observations
from dreamer.envs.spaces import Spaces
from dreamer.forecast.futures import Futures
from dreamer.world_model.simulator import Outcome


def forecast(
    futures: Futures, observations: Any, actions: Any, samples: int, seed: int, known: Mapping[str, Any]
) -> Outcome:
    """The arguments are those of `TrainedAgent.forecast`."""
    spaces = futures.agent.spaces
    check_whole(samples=(samples, 1), seed=(seed, 0))
    context, actions = _context(spaces, observations), encode_actions(spaces, actions, 2)
    batch, seen = context.shape
    if len(actions) != batch or actions.shape[1] < seen:
        raise UserError(
            f"For observations [{batch}, {seen}, ...], actions must be [{batch}, {seen - 1} + H, ...]: those between "
            f"the observations, and then at least one to forecast. These are [{len(actions)}, {actions.shape[1]}, ...]."
        )
    context["action"][:, 1:], planned = actions[:, : seen - 1], actions[:, seen - 1 :]
    fields = [
        spaces.observation.fields[key].space for key in futures.agent.simulator.keys if key in spaces.observation.fields
    ]
    size = samples * batch * planned.shape[1] * (8 + sum(math.prod(x.shape or ()) * x.dtype.itemsize for x in fields))
    if size > memory_limit() / 2:
        raise UserError(f"This forecast would take {size / 1e9:,.1f} GB. Ask for fewer samples or sequences at a time.")
    if np.abs(actions).max() > 1.05:
        warnings.warn(f"The logs have no actions beyond {spaces.action.describe_range()}. It is a guess.", stacklevel=3)

    def in_units(outcome: Outcome) -> Outcome:
        return outcome._replace(observations=decode_observations(spaces, outcome.observations))

    outcome = futures.sample(context, planned, _ahead(spaces, known, planned.shape[:2]), samples, seed, in_units)
    return outcome if spaces.reading.rewarded else outcome._replace(reward=np.full_like(outcome.reward, np.nan))


def check_whole(**numbers: tuple[Any, int]) -> None:
    """Each is a value and the least that it may be."""
    for name, (value, least) in numbers.items():
        if not isinstance(value, int | np.integer) or value < least:
            raise UserError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def _context(spaces: Spaces, observations: Any) -> np.ndarray:
    """Records [B, C], still without their actions."""
    stored = encode_observations(spaces, observations, 2)
    sizes = {values.shape[:2] for values in stored.values()}
    if len(sizes) > 1 or 0 in min(sizes):
        raise UserError(f"All observations must be [B, C, ...] with one B and C above 0, not {sorted(sizes)}.")
    context = np.zeros(sizes.pop(), spaces.row_type())
    for key, values in stored.items():
        context[key] = values
    context["is_first"][:, 0] = True
    return context


def _ahead(spaces: Spaces, known: Mapping[str, Any], steps: tuple[int, ...]) -> dict[str, np.ndarray]:
    """[B, H, D] for each key that has signals which are known ahead, with NaN for all that is not given."""
    masks, names = spaces.known_ahead(), spaces.signal_names()
    places: dict[str, tuple[str, Any]] = {key: (key, slice(None)) for key, mask in masks.items() if mask.all()}
    places |= {names[key][entry]: (key, entry) for key, mask in masks.items() for entry in np.flatnonzero(mask)}
    ahead = {key: np.full((*steps, *spaces.shapes[key]), np.nan, spaces.row_type()[key].base) for key in masks}
    for name, values in known.items():
        if name not in places:
            others = suggest(str(name), places) or f" Those are: {some(list(places)) or 'none'}."
            raise UserError(f"{name} is not among the signals that the dataset declared as known_ahead.{others}")
        key, entries = places[name]
        target = ahead[key][..., entries]
        try:
            given = np.asarray(values, np.float64)
            target[:] = (
                given.reshape(target.shape) if given.shape[:2] == steps else np.broadcast_to(given, target.shape)
            )
        except (TypeError, ValueError):
            raise UserError(f"{name} must be numbers {list(target.shape)}, for each step that is forecast.") from None
        if np.isinf(target).any():
            raise UserError(f"{name} holds an infinite value. Use NaN for one that is not known.")
    return ahead if known else {}
