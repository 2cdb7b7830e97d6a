"""Episodes as dicts of arrays, in the form that Minari has too.

observations   o0   o1   o2        T + 1 rows
actions        a0   a1             action t is taken on observation t
rewards        r0   r1             and earns reward t
"""

import contextlib
import warnings
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from dreamer.common.errors import UserError, suggest
from dreamer.data.source import MAX_CHOICES, Block, Source, Spool, float_type, observed_box, with_known_ahead
from dreamer.envs.fields import MAX_MAGNITUDE
from dreamer.envs.nesting import Path, joined, leaves
from dreamer.envs.reading import Reading
from dreamer.envs.spaces import Spaces

KEYS = ("observations", "actions", "rewards", "terminations", "truncations")
Arrays = dict[Path, np.ndarray]  # An episode's arrays, by paths that begin with one of `KEYS`.


class Episodes(Source):
    """`read` gives all episodes again each time that it is called. With `clip`, actions are clipped to their space."""

    def __init__(
        self,
        read: Callable[[], Iterable[Arrays]],
        observation_space: gym.Space | None,
        action_space: gym.Space | None,
        known_ahead: str | Sequence[str] = (),
        clip: bool = False,
    ) -> None:
        self._read, self._clip = read, clip
        seen, lengths = dict[Path, _Seen](), []
        for number, arrays in enumerate(read()):
            with _in_episode(number):
                _add(seen, arrays)
            lengths.append(len(arrays["rewards",]) + 1)
        if not lengths:
            raise UserError("There are no episodes in the data.")
        self.lengths = np.array(lengths)

        unbounded = isinstance(action_space, gym.Box) and not action_space.is_bounded()
        if inferred := action_space is None or unbounded:
            action_space = _inferred(seen, ("actions",), _action_space)
        if observation_space is None:
            observation_space = _inferred(seen, ("observations",), _observation_space)
        assert action_space is not None
        reading = Reading(bounds_inferred=inferred, rewarded=not np.isnan(seen["rewards",].low))
        spaces = Spaces(observation_space, action_space, (64, 64), reading)
        for name, space in (("observations", observation_space), ("actions", action_space)):
            if lacking := [path for path, _ in leaves(space) if (name, *path) not in seen]:
                raise UserError(f"The episodes lack {_name((name, *lacking[0]))}, which {space} declares.")
        gaps = [key for key, field in spaces.observation.fields.items() if seen["observations", *field.path].missing]
        spaces = spaces.with_reading(gaps=gaps + ["reward"] * seen["rewards",].missing)
        self.spaces = with_known_ahead(spaces, known_ahead)
        self._check_actions(seen)
        self.rows(next(self.blocks(self.spaces)), self.spaces)  # Arrays that do not fit their spaces are refused now.

    def blocks(self, spaces: Spaces) -> Iterator[Block]:
        for number, arrays in enumerate(self._read()):
            with _in_episode(number):
                actions = self._entries(lambda path: arrays[path])  # noqa: B023
            actions = np.clip(actions, *self.spaces.action.range) if self._clip else actions
            time, steps = np.arange(len(actions) + 1), len(actions)
            yield {path[1:]: value for path, value in arrays.items() if path[0] == "observations"} | {
                "action": np.concatenate([actions[:1], actions]),
                "reward": np.append(0, arrays["rewards",]),
                "is_first": time == 0,
                "is_last": time == steps,
                "is_terminal": np.append(False, arrays["terminations",]),
            }

    def _entries(self, value: Callable[[Path], np.ndarray]) -> np.ndarray:
        parts = [value(("actions", *path)) for path, _ in leaves(self.spaces.action_space)]
        return self.spaces.action.entries(np.concatenate([part.reshape(len(part), -1) for part in parts], 1), 1)

    def _check_actions(self, seen: Mapping[Path, "_Seen"]) -> None:
        codec = self.spaces.action
        extremes = self._entries(lambda path: np.stack([seen[path].low, seen[path].high]))
        if not codec.outside(extremes).any():
            return
        problem = f"The actions reach from {extremes[0]} to {extremes[1]}, which is outside {codec.space}."
        if not (self._clip and not codec.layout.choices):
            raise UserError(f"{problem} Clip them as the plant did, or give a wider action_space.")
        warnings.warn(f"{problem} They are clipped, as environments do.", stacklevel=4)


def checked(episodes: Iterable[Mapping[str, Any]], *spaces: gym.Space | None) -> Iterator[Arrays]:
    """Each episode's arrays, which then have the right numbers of rows.

    A tuple holds rows, unless the `spaces` of the observations and the actions say that it holds parts.
    """
    paths = [
        (key, *path) for key, space in zip(KEYS, spaces, strict=False) if space is not None for path, _ in leaves(space)
    ]
    tuples = {path[:at] for path in paths for at, name in enumerate(path) if isinstance(name, int)}
    if isinstance(episodes, Mapping | str) or not isinstance(episodes, Iterable):
        raise UserError("Give a list of episodes, each a dict of observations, actions and rewards.")
    for number, episode in enumerate(episodes):
        with _in_episode(number):
            yield _checked(episode, tuples)


def spooled(episodes: Iterable[Arrays]) -> Callable[[], Iterator[Arrays]]:
    """A copy on disk, so that a generator may give more than memory holds, or reuse its arrays."""
    spool = Spool()
    kept = [{path: spool.add(value) for path, value in arrays.items()} for arrays in episodes]
    return lambda: ({path: spool.read(place) for path, place in places.items()} for places in kept)


@contextlib.contextmanager
def _in_episode(number: int) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"Episode {number}: {error}") from None


def _name(path: Path) -> str:
    return f"{path[0]} {joined(path[1:])}".strip()


def _checked(episode: Any, tuples: Container[Path]) -> Arrays:
    if not isinstance(episode, Mapping):
        raise UserError(f"It is a {type(episode).__name__}, and not a dict of observations, actions and rewards.")
    absent = [key for key in KEYS if episode.get(key) is None]
    for key in episode.keys() - set(KEYS):
        if hint := suggest({"dones": "terminations", "done": "terminations"}.get(key, str(key)), absent):
            raise UserError(f"It has the key {key}, which is not read.{hint}")
    if lacking := [key for key in KEYS[:2] if key in absent]:
        raise UserError(f"It lacks {lacking[0]}.")
    arrays = dict(_flattened({key: episode[key] for key in KEYS if key not in absent}, (), tuples))
    steps = next((len(value) for path, value in arrays.items() if path[0] == "actions"), 0)
    if not steps:
        raise UserError("It has no actions.")
    for path, value in arrays.items():
        if len(value) != steps + (path[0] == "observations"):
            needed = "one more, since they begin before the first action" if path[0] == "observations" else "as many"
            raise UserError(f"It has {steps} actions and {len(value)} rows of {_name(path)}, which need {needed}.")
        _check_values(path, value)
    for key, default in (("rewards", np.nan), ("terminations", False), ("truncations", False)):
        value = np.full(steps, default) if key in absent else arrays.get((key,), np.zeros(0))
        if value.size != steps:
            raise UserError(f"Its {key} must be one number for each action.")
        arrays[key,] = value.reshape(steps).astype(type(default))
        if default is False and (early := np.flatnonzero(arrays[key,][:-1])).size:
            raise UserError(f"Its {key} are true in row {early[0]}, before its end. Split it into episodes there.")
    return arrays


def _flattened(value: Any, path: Path, tuples: Container[Path]) -> Iterator[tuple[Path, np.ndarray]]:
    if (
        isinstance(value, list | tuple)
        and path not in tuples
        and value
        and all(isinstance(row, Mapping) for row in value)
    ):  # As `env.step` gives it.
        value = {name: [row.get(name) for row in value] for name in value[0]}
    if isinstance(value, Mapping) or (isinstance(value, tuple) and path in tuples):
        for name, child in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flattened(child, (*path, name), tuples)
        return
    try:
        array = np.asarray(value)
        array = array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise UserError(f"Its {_name(path)} are not an array of numbers: {error}.") from None
    if not array.ndim or array.dtype.kind not in ("biufU" if path[0] == "observations" else "biuf"):
        raise UserError(f"Its {_name(path)} must be an array of numbers, or a dict of arrays, with time first.")
    yield path, array


def _check_values(path: Path, value: np.ndarray) -> None:
    """A missing reading or reward is NaN. A missing action leaves a step without meaning."""
    if value.dtype.kind == "f":
        wrong = (np.abs(value, dtype=np.float64) > MAX_MAGNITUDE) | (
            np.isnan(value) & (path[0] not in (KEYS[0], KEYS[2]))
        )
        if wrong.any():
            row = np.argwhere(wrong)[0][0]
            raise UserError(f"Its {_name(path)} hold {value[wrong][0]:.3g} in row {row}, which cannot be learned from.")


class _Seen:
    """The type of one array, and the extremes of each entry over all episodes so far."""

    def __init__(self, value: np.ndarray) -> None:
        self.dtype, self.missing = value.dtype, False
        self.low = self.high = np.full(value.shape[1:], np.nan)

    def add(self, value: np.ndarray) -> None:
        if value.dtype.kind != "U":
            self.dtype, self.missing = np.result_type(self.dtype, value), self.missing or bool(np.isnan(value).any())
            self.low, self.high = np.fmin(self.low, np.fmin.reduce(value)), np.fmax(self.high, np.fmax.reduce(value))


def _add(seen: dict[Path, _Seen], arrays: Arrays) -> None:
    if seen and (odd := seen.keys() ^ arrays.keys()):
        raise UserError(f"Either it or the first episode lacks {_name(odd.pop())}.")
    for path, value in arrays.items():
        if path not in seen:
            seen[path] = _Seen(value)
        if value.shape[1:] != (first := seen[path].low.shape):
            raise UserError(
                f"A row of its {_name(path)} has shape {value.shape[1:]}, and in the first episode {first}."
            )
        seen[path].add(value)


def _inferred(seen: Mapping[Path, _Seen], path: Path, leaf_space: Callable[[_Seen], gym.Space]) -> gym.Space:
    if path in seen:
        if seen[path].dtype.kind == "U":
            raise UserError(f"The {_name(path)} are text. Give their observation_space, or use Dataset.from_frame.")
        return leaf_space(seen[path])
    names = dict.fromkeys(other[len(path)] for other in seen if other[: len(path)] == path)
    return gym.Dict({name: _inferred(seen, (*path, name), leaf_space) for name in names})


def _choices(seen: _Seen) -> gym.Space | None:
    """Whole numbers in a small range, as Gymnasium's discrete spaces give them."""
    if seen.dtype.kind == "f" or seen.low.ndim > 1 or np.max(seen.high - seen.low) >= MAX_CHOICES:
        return None
    start, counts = seen.low.astype(int), (seen.high - seen.low + 1).astype(int)
    return gym.MultiDiscrete(counts, start=start) if seen.low.ndim else gym.Discrete(int(counts), start=int(start))


def _action_space(seen: _Seen) -> gym.Space:
    return _choices(seen) or observed_box(seen.low, seen.high)


def _observation_space(seen: _Seen) -> gym.Space:
    shape = seen.low.shape
    if not shape and (choices := _choices(seen)):
        return choices
    if seen.dtype == bool:
        return gym.MultiBinary(shape)
    if seen.dtype == np.uint8 and len(shape) > 1:
        return gym.Box(0, 255, shape, np.uint8)
    return gym.Box(-np.inf, np.inf, shape, float_type(seen.low, seen.high))
