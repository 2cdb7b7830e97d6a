"""The real environment, which can be taken back to an earlier step."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK
from dreamer.config import Config
from dreamer.envs.rows import RowEnv
from dreamer.envs.spaces import Row, Spaces
from dreamer.envs.suites import make_env
from dreamer.play.pictures import class_names, rendering
from dreamer.play.privacy import RefusedError, for_page, quotes_arguments


class Scene(NamedTuple):
    """What a person is shown of the environment, beyond its observation."""

    rendering: str | None  # Its own picture.
    heading: int  # Where the agent looks, in MiniGrid.
    mission: str | None  # What it is asked to do there.


class Reality:
    """Few environments can be copied. So going back makes a new one from the same seed, and repeats the actions."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        self._config, self._spaces = config.replace({"atari_lives": False}), spaces  # The page plays whole games.
        self.env: RowEnv
        self._open = contextlib.ExitStack()
        self._at: Row | None = None  # The row that the environment stands at, if that is known.
        self.repeats = True  # Whether repeating the actions has always led to the same observation.
        self.rendering_failure: str | None = None
        # Atari's frames are shrunk beyond recognition. Other cameras show what a rendering would.
        self._renders = config.suite == "atari" or all(shape.kind != "pixels" for shape in spaces.shapes.values())

    @property
    def game(self) -> gymnasium.Env:
        return self.env.env

    def start(self, seed: int) -> Row:
        self.close()
        self.env = self._open.enter_context(contextlib.closing(make_env(self._config, seed)))
        if not self._spaces.matches(self.env.spaces):
            self.close()
            raise UserError("The environment's observations or actions are not those that the agent learned.")
        self._at = self.env.reset()
        return self._at

    def step(self, seed: int, history: Sequence[Row], action: np.ndarray) -> Row:
        """The row that `action` leads to after the rows of `history`."""
        if self._at is not history[-1]:
            row = self.start(seed)
            for earlier in history[1:]:
                row = self._step(earlier["action"])
            self.repeats &= all(np.allclose(row[key], history[-1][key], atol=1e-5) for key in self._spaces.shapes)
        return self._step(action)

    def scene(self) -> Scene:
        frame = None
        if self._renders and not self.rendering_failure:
            try:
                frame = self.env.render()
            except UserError as error:
                self.rendering_failure = for_page(error)
        picture = None if frame is None else rendering(frame)
        game: Any = self.game.unwrapped
        if "MiniGridEnv" not in class_names(game):
            return Scene(picture, 0, None)
        return Scene(picture, game.agent_dir, None if quotes_arguments([game.mission], self._config) else game.mission)

    def allows(self, row: Row, action: np.ndarray) -> bool:
        return not self._spaces.masked or self._spaces.action.is_legal(action, row[MASK])

    def close(self) -> None:
        self._at = None
        self._open.close()

    def _step(self, action: np.ndarray) -> Row:
        assert self._at
        if self._at["is_last"] or not self.allows(self._at, action):
            self.repeats = False
            raise RefusedError("This environment does not repeat itself from its seed, so it cannot go back there.")
        self._at = None  # A step that fails may have moved the environment.
        self._at = self.env.step(action)
        return self._at
