"""Atari by the protocol of Machado et al. (2018), as DreamerV2 uses it."""

import re
import warnings
from typing import Any

import ale_py
import gymnasium
import numpy as np
from ale_py import roms

from dreamer.common.errors import UserError, suggest
from dreamer.envs.fields import resize

SUFFIX = r"(noframeskip|deterministic)?(-v\d+)?$"


def _bare(task: str) -> str:
    return re.sub(r"[^a-z0-9]", "", re.sub(rf"^(ale/|atari_)|{SUFFIX}", "", task.lower()))


def find_game(task: str) -> str | None:
    """The ROM's id for any usual spelling: Breakout, atari_breakout, ALE/Breakout-v5, MsPacman."""
    return {game.replace("_", ""): game for game in roms.get_all_rom_ids()}.get(_bare(task))


def game_id(task: str) -> str:
    """The same, for a game that can be played."""
    if not (game := find_game(task)):
        hint = suggest(_bare(task), [name.title().replace("_", "") for name in roms.get_all_rom_ids()])
        raise UserError(f"Unknown Atari game {task}.{hint or ' Try a name such as Breakout or MsPacman.'}")
    if (rom := roms.get_rom_path(game)) and not ale_py.ALEInterface.isSupportedROM(rom):  # It would end the process.
        raise UserError(f"{task} is a game for two players, which the emulator cannot run. Choose another.")
    if re.search(r"(noframeskip|deterministic|-v[0-4]$)", task.lower()):
        warnings.warn(
            f"{task} only picks the game. atari_sticky and action_repeat set the protocol, not the suffix.",
            stacklevel=2,
        )
    return game


class Atari(gymnasium.Env):
    """Drives the emulator directly, because Gymnasium's wrappers lose an episode's final frame."""

    def __init__(
        self,
        game: str,
        seed: int,
        size: tuple[int, ...],
        repeat: int,
        sticky: float,
        noops: int,
        grayscale: bool,
        all_actions: bool = False,
    ) -> None:
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self.ale = ale_py.ALEInterface()
        # The emulator reads these when it loads the ROM, and ignores later changes.
        self.ale.setInt("random_seed", seed)
        self.ale.setFloat("repeat_action_probability", sticky)
        self.ale.loadROM(str(roms.get_rom_path(game)))
        self._actions = self.ale.getLegalActionSet() if all_actions else self.ale.getMinimalActionSet()
        self._screen = self.ale.getScreenGrayscale if grayscale else self.ale.getScreenRGB
        self._size, self._repeat, self._noops = size, repeat, noops
        self.observation_space = gymnasium.spaces.Box(0, 255, (*size, 1 if grayscale else 3), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(self._actions))
        self.render_mode = "rgb_array"

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.ale.reset_game()
        for _ in range(self.np_random.integers(1, self._noops + 1) if self._noops else 0):
            self.ale.act(ale_py.Action.NOOP)
            if self.ale.game_over():
                self.ale.reset_game()
        return resize(self._screen(), self._size), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward, before, lives = 0, None, self.ale.lives()
        for frame in range(self._repeat):
            if 0 < frame == self._repeat - 1:
                before = self._screen()
            reward += self.ale.act(self._actions[action])
            if self.ale.game_over():
                break
        # Sprites flicker, so each pixel is the maximum over the last two frames.
        screen = self._screen() if before is None else np.maximum(before, self._screen())
        # Some games show no lives for a few frames before they are over, which is one ending and not two.
        info = {"life_lost": 0 < self.ale.lives() < lives}
        return resize(screen, self._size), reward, self.ale.game_over(), False, info

    def render(self) -> Any:
        return self.ale.getScreenRGB()

    def close(self) -> None:
        """A traceback may keep this object alive until Python exits, and ALE's bindings would then report a leak."""
        self.ale = self._screen = None  # type: ignore[assignment]
