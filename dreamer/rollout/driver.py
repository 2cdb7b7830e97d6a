"""Stepping several environments behind one batched policy call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dreamer.common.errors import DivergedError
from dreamer.common.shapes import MASK
from dreamer.envs.rows import RowEnv
from dreamer.envs.spaces import Row, Spaces
from dreamer.rollout.env_thread import EnvThread
from dreamer.rollout.workers import Worker, ask, spaces_of, step_and_reset

Arrays = Mapping[str, np.ndarray]
# (observations [N, ...] with is_first, state or None) -> actions [N, A], next state, extras [N, ...]
ActingPolicy = Callable[[Arrays, Any], tuple[np.ndarray, Any, Arrays]]
UNSTORED = ("value", "state")  # The extras that never reach an episode file.


def check_finite(actions: np.ndarray, extras: Arrays) -> None:
    """Keep a diverged policy's numbers from the environment and the store."""
    for name, values in (("action", actions), *extras.items()):
        if name not in UNSTORED and not np.isfinite(values).all():
            raise DivergedError(
                f"The agent has diverged: its policy's {name} is NaN or infinite, and was not used. "
                "Try --precision float32, a lower learning rate or the robust preset."
            )


def random_policy(spaces: Spaces, seed: int) -> ActingPolicy:
    """Uniform over the legal actions."""
    random = np.random.default_rng(seed)

    def policy(observation: Arrays, state: Any) -> tuple[np.ndarray, Any, Arrays]:
        mask = observation[MASK] if spaces.masked else None
        return spaces.action.random(random, len(observation["is_first"]), mask), None, {}

    return policy


class Driver:
    """Between `start` and `finish`, environments in other processes step while the caller trains.

    If it has a `thread`, its environments were made there, and its methods must be called there too.
    """

    def __init__(self, workers: Sequence[Worker], thread: EnvThread | None = None) -> None:
        self.workers, self.thread = workers, thread
        self.spaces: Spaces = ask(workers, spaces_of)[0]
        self._keys = [*self.spaces.shapes, "is_first"]
        self._current: list[Row] = []

    def reset(self) -> None:
        """Begin new episodes in all environments."""
        self._current, self._state = ask(self.workers, RowEnv.reset), None
        self._unreported = list(enumerate(self._current))

    def start(self, policy: ActingPolicy) -> None:
        if not self._current:
            self.reset()
        observation = {key: np.array([row[key] for row in self._current]) for key in self._keys}
        actions, self._state, self._extras = policy(observation, self._state)
        check_finite(actions, self._extras)
        for worker, action in zip(self.workers, actions, strict=True):
            worker.send(step_and_reset, action)

    def finish(self) -> list[tuple[int, Row]]:
        """The new rows, each with its environment's index. A row's `extras/NAME` came with its action."""
        found, self._unreported = self._unreported, []
        for index, worker in enumerate(self.workers):
            rows = worker.receive()
            rows[0].update((f"extras/{key}", value[index]) for key, value in self._extras.items())
            found += [(index, row) for row in rows]
            self._current[index] = rows[-1]
        return found
