"""Noticing a reward or a sensor value that dwarfs everything before it, such as 1e9 for "nothing there"."""

import warnings
from collections.abc import Mapping

import numpy as np

from dreamer.common.errors import UserError
from dreamer.common.shapes import Shape
from dreamer.envs.fields import MAX_MAGNITUDE

RATIO = 1e6  # Earlier values count as at least 1, so that a sensor which has rested near 0 may start to move.


class Outliers:
    """Remembers the largest magnitude of the reward, and of each entry of each vector and map."""

    def __init__(self, shapes: Mapping[str, Shape], squashed_rewards: bool) -> None:
        real = [key for key, shape in shapes.items() if shape.kind in ("vector", "map")]
        self._keys = [key for key in real if not key.startswith("log_")]
        self._peaks: dict[str, np.ndarray] = {}
        self._reward_peak, self._squashed_rewards = 0.0, squashed_rewards

    def check_observation(self, row: Mapping[str, np.ndarray]) -> None:
        """Warns once for each key."""
        for key in tuple(self._keys):
            size = np.abs(row[key])
            peak = self._peaks[key] if key in self._peaks else np.maximum(size, 1)
            if (outliers := size > RATIO * peak).any():
                self._keys.remove(key)
                warnings.warn(
                    f"Observation {key} holds {row[key][outliers][0]:.3g}, over a million times its earlier values. "
                    "If that stands for a missing reading, clip it to the sensor's useful range.",
                    stacklevel=2,
                )
            self._peaks[key] = np.maximum(peak, size)

    def check_reward(self, reward: float) -> None:
        """Stops the run, since one such reward would outweigh all others in the losses and in their scaling."""
        if not abs(reward) <= MAX_MAGNITUDE:
            raise UserError(f"The reward is {reward:.3g}. It must be a finite number within ±{MAX_MAGNITUDE:g}.")
        if abs(reward) > RATIO * max(self._reward_peak, 1) and not self._squashed_rewards:
            remedy = "Scale it down in the environment, or squash all rewards with --clip_rewards tanh."
            if self._reward_peak:
                raise UserError(
                    f"The reward is {reward:.3g}, over a million times any before it, and would drown them. {remedy}"
                )
            warnings.warn(f"The first reward is {reward:.3g}, which would drown small ones. {remedy}", stacklevel=2)
        self._reward_peak = max(self._reward_peak, abs(reward))
