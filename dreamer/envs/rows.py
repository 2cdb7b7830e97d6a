"""The row format. Row t holds an observation with the action and reward that led to it.

observation   o0    o1    o2    o0'
action        0     a1    a2    0
reward        0     r1    r2    0
is_first      yes   -     -     yes
is_last       -     -     yes   -       a terminal or a time limit
is_terminal   -     -     ?     -       no for a time limit
"""

import math
from typing import Any

import gymnasium
import numpy as np

from dreamer.envs.spaces import Row, Spaces
from dreamer.errors import UserError


class RowEnv:
    """Turns a Gymnasium env into rows. A row's `info` holds the env's scalars, for logging only."""

    def __init__(
        self, env: gymnasium.Env, seed: int, max_size: tuple[int, ...], repeat: int = 1, time_limit: int = 0
    ) -> None:
        self.spaces = Spaces(env.observation_space, env.action_space, max_size)
        self.env, self._repeat, self._time_limit = env, repeat, time_limit
        self._seed: int | None = seed
        self._steps = 0

    def reset(self) -> Row:
        observation, info = self.env.reset(seed=self._seed)
        self._seed, self._steps = None, 0
        return self._row(observation, np.zeros(self.spaces.action.size, np.float32), 0.0, False, False, info)

    def step(self, action: np.ndarray) -> Row:
        env_action, total = self.spaces.action.decode(action), 0.0
        for _ in range(self._repeat):
            observation, reward, terminated, truncated, info = self.env.step(env_action)
            total += np.asarray(reward, np.float64).item()
            if terminated or truncated:
                break
        self._steps += 1
        last = terminated or truncated or self._steps == self._time_limit
        return self._row(observation, action, total, bool(last), bool(terminated), info)

    def render(self) -> np.ndarray | None:
        """A picture [H, W, 3] for people to watch, if the env can draw one."""
        return np.array(self.env.render()) if self.env.render_mode == "rgb_array" else None

    def close(self) -> None:
        self.env.close()

    def _row(self, observation: Any, action: np.ndarray, reward: float, last: bool, terminal: bool, info: dict) -> Row:
        try:
            if not math.isfinite(reward):
                raise UserError(f"The reward is {reward}.")
            row: Row = self.spaces.observation.encode(observation)
        except UserError as error:
            raise UserError(f"{error} The environment returned it at step {self._steps} of an episode.") from None
        row.update(action=action, reward=reward, is_first=self._steps == 0, is_last=last, is_terminal=terminal)
        scalars = (int, float, np.number, np.bool_)
        row["info"] = {str(key): float(value) for key, value in info.items() if isinstance(value, scalars)}
        return row
