"""Crafter, which has its own version of gym's old interface, as a Gymnasium environment."""

from typing import Any

import crafter
import gymnasium
import numpy as np


class Crafter(gymnasium.Env):
    """Wraps `game`, or makes one from the `options` of crafter.Env. A `seed` among them fixes the worlds."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, game: Any = None, render_mode: str = "rgb_array", **options: Any) -> None:
        self._game, self._own_seed = game or crafter.Env(**options), "seed" in options
        # Crafter keeps creatures in sets, whose order goes by their addresses, and picks one of them by its index.
        balance = self._game._balance_chunk
        self._game._balance_chunk = lambda chunk, objects: balance(chunk, sorted(objects, key=lambda o: tuple(o.pos)))
        width, height, channels = self._game.observation_space.shape
        self.observation_space = gymnasium.spaces.Box(0, 255, (height, width, channels), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(self._game.action_space.n)
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        if seed is not None and not self._own_seed:
            self._game._seed = seed  # Crafter has no other way to seed a game that exists.
        return self._game.reset(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        image, reward, done, info = self._game.step(action)
        died = info["discount"] == 0
        return image, reward, died, bool(done) and not died, info

    def render(self) -> Any:
        """At night a picture takes its noise from the world's generator, and watching must not change the game."""
        random = self._game._world.random
        state = random.get_state()
        frame = self._game.render((256, 256))
        random.set_state(state)
        return frame
