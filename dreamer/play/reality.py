"""The real environment, which can be taken back to an earlier step."""

from collections.abc import Sequence

import numpy as np

from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK
from dreamer.config import Config
from dreamer.envs.rows import RowEnv
from dreamer.envs.spaces import Row, Spaces
from dreamer.envs.suites import make_env
from dreamer.play.errors import RefusedError


class Reality:
    """Few environments can be copied. So going back makes a new one from the same seed, and repeats the actions."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        self._config, self._spaces = config, spaces
        self.env: RowEnv | None = None
        self._seed = 0
        self._at: Row | None = None  # The row that the environment stands at, if that is known.
        self.repeats = True  # Whether repeating the actions has always led to the same observation.

    def start(self, seed: int) -> Row:
        self.close()
        self.env, self._seed = make_env(self._config, seed), seed
        if not self._spaces.matches(self.env.spaces):
            self.close()
            raise UserError("The environment's observations or actions are not those that the agent learned.")
        self._at = self.env.reset()
        return self._at

    def step(self, history: Sequence[Row], action: np.ndarray) -> Row:
        """The row that `action` leads to after the rows of `history`."""
        if self._at is not history[-1]:
            row = self.start(self._seed)
            for earlier in history[1:]:
                row = self._step(earlier["action"])
            self.repeats &= all(np.allclose(row[key], history[-1][key], atol=1e-5) for key in self._spaces.shapes)
        return self._step(action)

    def allows(self, row: Row, action: np.ndarray) -> bool:
        return not self._spaces.masked or self._spaces.action.is_legal(action, row[MASK])

    def close(self) -> None:
        env, self.env, self._at = self.env, None, None
        if env:
            env.close()

    def _step(self, action: np.ndarray) -> Row:
        assert self.env and self._at
        if self._at["is_last"] or not self.allows(self._at, action):
            self.repeats = False
            raise RefusedError("This environment does not repeat itself from its seed, so it cannot go back there.")
        self._at = None  # A step that fails may have moved the environment.
        self._at = self.env.step(action)
        return self._at
