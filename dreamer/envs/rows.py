"""The row format. Row t holds an observation with the action and reward that led to it.

observation   o0    o1    o2    o0'
action        0     a1    a2    0
reward        0     r1    r2    0
is_first      yes   -     -     yes
is_last       -     -     yes   -       the episode terminated or reached a time limit
is_terminal   -     -     maybe -       only if it terminated
"""

import contextlib
import functools
import math
import re
import sys
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK
from dreamer.envs.failures import OLD_RESET, OLD_STEP, guarded, half_ported
from dreamer.envs.generators import seed_attributes
from dreamer.envs.inspection import StillFrames, start_up_warnings, with_known_kinds
from dreamer.envs.outliers import Outliers
from dreamer.envs.reading import Reading
from dreamer.envs.rendering import picture
from dreamer.envs.spaces import FLAGS, GOES_ON, SKIPPED, Row, Spaces

MAX_INFO_DEPTH = 4  # Deeper dicts are not searched for numbers to log.

_open: "weakref.WeakValueDictionary[int, RowEnv]" = weakref.WeakValueDictionary()  # By the id of the innermost env.


class RowEnv:
    """Turns a Gymnasium env into checked rows. A row's `info` holds the env's scalars, for logging only.

    The env is reset here already, since only that shows whether its `info` has an action mask. The first `reset`
    returns that row. A key that no network reads is in the rows only if one of the patterns in `logged` matches it.
    An `offline` env only has to declare its spaces. With `lives`, `info["life_lost"]` is a terminal ending, after which
    `reset` goes on with the same game. The env is reset and stepped within the context `generators`.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        seed: int,
        max_size: tuple[int, ...],
        repeat: int = 1,
        time_limit: int = 0,
        reading: Reading | None = None,
        *,
        logged: Sequence[str] = (),
        squashed_rewards: bool = False,
        offline: bool = False,
        lives: bool = False,
        generators: contextlib.AbstractContextManager | None = None,
    ) -> None:
        if _open.setdefault(id(env.unwrapped), self) is not self:
            raise UserError(
                "The task gave the same environment object twice, so several streams would step it at once. "
                "Make a new one at each call, or if there can be only one, use --envs 1 --eval_eps 0."
            )
        self.env, self._repeat, self._time_limit, self._lives = env, repeat, time_limit, lives
        self._seed: int | None = seed
        self._steps, self._render_failed = 0, False
        self._generators = generators or contextlib.nullcontext()
        self._is_logged = functools.cache(lambda key: any(re.match(pattern, key) for pattern in logged))
        try:
            _check_spaces(env)
            guarded("to be seeded", seed_attributes, env, seed)
            observation: Any = None
            info: Mapping[str, Any] = {}
            with contextlib.suppress(UserError) if offline else contextlib.nullcontext():
                observation, info = self._reset()
            reading = with_known_kinds(reading or Reading(), env, observation)
            self.spaces = Spaces(env.observation_space, env.action_space, max_size, reading, info)
            codec = self.spaces.observation
            self._logged = list(filter(self._is_logged, codec.unread))
            numbers = [key for key, field in codec.all_fields.items() if not field.shape.cnn]
            self._logged_numbers = list(filter(self._is_logged, numbers))
            self._outliers, self._still = Outliers(self.spaces.shapes, squashed_rewards), StillFrames(self.spaces)
            self._watch_for_mask = reading.action_mask == "auto" and not self.spaces.masked and MASK not in info
            self._first = None if offline and observation is None else self._first_row(observation, info)
            self.spaces.warnings += start_up_warnings(env, self.spaces, self._first or {})
        except BaseException:
            self.close()
            raise

    @staticmethod
    def any_open() -> bool:
        """Whether this process has an environment that is not closed yet."""
        return bool(_open)

    def reset(self) -> Row:
        row, self._first = self._first or self._first_row(*self._reset()), None
        return row

    def step(self, action: np.ndarray) -> Row:
        """Repeating ends early if the episode ends or the action becomes illegal."""
        codec, mask = self.spaces.action, self.spaces.observation.mask
        env_action, total = codec.decode(action), 0.0
        if mask and not codec.is_legal(action, self._legal):
            raise UserError(
                f"The policy chose {env_action}, which {mask.source} forbids, so it was not sent. "
                f"A learner of your own must choose among the actions that {MASK} allows."
            )
        self._steps, self._first = self._steps + 1, None
        skipped = []
        for left in reversed(range(self._repeat)):
            with self._generators:
                result = guarded(f"in step {self._steps} of an episode", self.env.step, env_action)
            try:
                observation, reward, terminated, truncated, info = _checked_step(result)
                total += reward
                if terminated or truncated or not left:
                    break
                if mask and not codec.is_legal(action, mask.read(observation, info)):
                    break
                skipped.append(self._to_log(observation, info))
            except UserError as error:
                raise self._naming_the_step(error) from None
        if self._watch_for_mask and MASK in info:
            self._watch_for_mask = False
            warnings.warn(f"step() gives info[{MASK!r}], but it is not used until reset() gives it too.", stacklevel=2)
        last = terminated or truncated or self._steps == self._time_limit
        row = self._row(observation, action, total, last, terminated, info)
        if skipped:
            row[SKIPPED] = skipped
        if self._lives and info["life_lost"]:
            if not last:
                row[GOES_ON] = True
                self._first = row | {"action": np.zeros_like(action), "reward": 0.0, "is_first": True}
            row.update(is_last=True, is_terminal=True)
        return row

    def render(self) -> np.ndarray | None:
        """A uint8 picture [H, W, 3] for people to watch, if the env can draw one."""
        if self.env.render_mode != "rgb_array" or self._render_failed:
            return None
        try:
            return picture(self.env)
        except UserError:
            self._render_failed = True  # A second try at an OpenGL context can abort the process.
            raise

    def close(self) -> None:
        _open.pop(id(self.env.unwrapped), None)
        already_failing = sys.exception() is not None
        try:
            guarded("in close()", self.env.close)
        except UserError as error:
            if not already_failing:
                raise
            warnings.warn(str(error), stacklevel=2)  # The earlier error is the one to report.

    def _reset(self) -> tuple[Any, Any]:
        with self._generators:
            result = guarded("in reset()", self.env.reset, seed=self._seed)
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise half_ported(f"{OLD_RESET}, where info is a dict")
        self._seed, self._steps = None, 0
        return result[0], result[1]

    def _first_row(self, observation: Any, info: Mapping[str, Any]) -> Row:
        return self._row(observation, np.zeros(self.spaces.action.size, np.float32), 0.0, False, False, info)

    def _row(
        self, observation: Any, action: np.ndarray, reward: float, last: bool, terminal: bool, info: Mapping[str, Any]
    ) -> Row:
        try:
            self._outliers.check_reward(reward)
            row: Row = self.spaces.observation.encode(observation, info, last)
            row |= self.spaces.observation.encode_keys(observation, self._logged)
        except UserError as error:
            raise self._naming_the_step(error) from None
        self._outliers.check_observation(row)
        self._legal: Any = row.get(MASK)
        row.update(action=action, reward=reward, is_first=self._steps == 0, is_last=last, is_terminal=terminal)
        row["info"] = dict(_scalars(info))
        self._still.check(row)
        return row

    def _to_log(self, observation: Any, info: Mapping[str, Any]) -> dict[str, Any]:
        """As in a row, the row's own keys hide those of `info`."""
        hidden = ("action", "reward", *FLAGS)
        scalars = {key: value for key, value in _scalars(info) if self._is_logged(key) and key not in hidden}
        return scalars | self.spaces.observation.encode_keys(observation, self._logged_numbers)

    def _naming_the_step(self, error: UserError) -> UserError:
        return UserError(f"{error} The environment returned it at step {self._steps} of an episode.")


def _check_spaces(env: gymnasium.Env) -> None:
    for name in ("observation_space", "action_space"):
        space = guarded(f"to give its {name}", getattr, env, name, None)
        if type(space).__module__.startswith("gym."):
            raise half_ported(f"its {name} must come from gymnasium.spaces")
        if not isinstance(space, gymnasium.Space):
            raise UserError(f"The environment's {name} is {space!r:.80}. Set it to one of gymnasium.spaces.")


def _checked_step(result: Any) -> tuple[Any, float, bool, bool, Mapping[str, Any]]:
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        raise UserError(f"{OLD_STEP}, not {result!r:.80}.")
    if len(result) == 4:
        raise half_ported(f"{OLD_STEP}, not four values")
    observation, reward, terminated, truncated, info = result
    if not isinstance(info, Mapping):
        raise UserError(f"The info is {info!r:.80}. It must be a dict, which may be empty.")
    try:
        reward = np.asarray(reward, np.float64).item()
    except (TypeError, ValueError, OverflowError):
        raise UserError(f"The reward is {reward!r:.80}. It must be one number, so add up its parts.") from None
    try:
        return observation, reward, bool(terminated), bool(truncated), info
    except ValueError:
        raise UserError(f"terminated and truncated must each be one bool, not {result[2:4]!r:.80}.") from None


def _scalars(info: Mapping[str, Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, float]]:
    """The numbers in `info`. Those in inner dicts get keys such as inventory/wood."""
    for key, value in info.items():
        if hasattr(value, "item") and math.prod(getattr(value, "shape", (0,))) == 1:  # Any library's array.
            value = value.item()
        if isinstance(value, int | float):
            yield f"{prefix}{key}", float(value)
        elif isinstance(value, Mapping) and depth < MAX_INFO_DEPTH:
            yield from _scalars(value, f"{prefix}{key}/", depth + 1)
