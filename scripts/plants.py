"""The benchmarks' own environments. From the checkout, each is a task such as `scripts.plants:Battery`."""

import os
from typing import Any

import gymnasium as gym
import numpy as np


class Sides(gym.Env):
    """Ten times, name the side that a sensor shows. Chance earns 5, and the best is 10."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Discrete(2)
    origin = 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.turns = 0
        return self.read(), {}

    def read(self) -> np.ndarray:
        self.side = self.np_random.integers(2)
        return np.array([self.origin + (1.0 if self.side else -1.0)])

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.turns, crashed = self.turns + 1, bool(action == 2)
        reward = -1000.0 if crashed else float(action == self.side)
        return self.read(), reward, crashed, self.turns == 10, {}


class Northing(Sides):
    """The sensor gives a map coordinate, far from zero."""

    origin = 5e6


class Crash(Sides):
    """A third action ends the episode at a cost of 1,000."""

    action_space = gym.spaces.Discrete(3)


class Battery(gym.Env):
    """Ten days of a home battery, by the hour. It reads its charge, the price, the load and the time of day."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (5,))
    action_space = gym.spaces.Box(-2.5, 2.5, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.hours, self.charge, self.drift = 0, 0.0, np.zeros(2)
        return self.read(), {}

    def read(self) -> np.ndarray:
        night, peak, evening = np.exp(-(((self.hours % 24 - np.array([3, 19, 19])) / [2.5, 2, 2.5]) ** 2))
        self.price = (0.2 - 0.1 * night + 0.25 * peak) * np.exp(self.drift[0])
        self.load, angle = max(0, 1 + 1.5 * evening + self.drift[1]), self.hours % 24 * np.pi / 12
        return np.array([self.charge, self.price, self.load, np.sin(angle), np.cos(angle)], np.float32)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        power = np.clip(action[0], max(-2.5, -0.95 * self.charge), min(2.5, (10 - self.charge) / 0.95))
        bought = self.load + power
        cost = self.price * max(bought, 0.3 * bought) + 0.005 * abs(power)
        self.hours, self.charge = self.hours + 1, self.charge + min(0.95 * power, power / 0.95)
        self.drift = self.np_random.normal(self.drift * [0.8, 0.6], [0.12, 0.3])
        return self.read(), -float(cost), False, self.hours == 240, {}

    @staticmethod
    def rule(reading: np.ndarray) -> float:
        hour = round(np.arctan2(*reading[3:]) * 12 / np.pi) % 24
        return 2.5 if 1 <= hour <= 5 else -reading[2] * (17 <= hour <= 22)


class House(gym.Env):
    """A heated room, with noisy sensors for its air, the weather and the radiator. Its walls are not measured."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gym.spaces.Box(0, 5, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.hours, self.radiator = 0, 0.0
        self.air, self.walls, self.outside = self.np_random.normal([20, 18, 8], [1, 1, 3])
        return self.read(), {}

    def read(self) -> np.ndarray:
        return self.np_random.normal([self.air, self.outside, self.radiator], [0.3, 0.3, 0.2]).astype(np.float32)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.radiator += 0.4 * (action[0] - self.radiator)
        to_walls, draught = self.air - self.walls, 0.03 * (self.air - self.outside) * (1 + (self.air > 22))
        self.air += self.np_random.normal(0.3 * self.radiator - 0.15 * to_walls - draught, 0.1)
        self.walls += 0.05 * to_walls + 0.01 * (self.outside - self.walls)
        self.outside += self.np_random.normal(0.03 * (8 - self.outside), 0.6)
        self.hours += 1
        return self.read(), -float(abs(self.air - 21) + 0.2 * action[0]), False, self.hours == 240, {}


def swing_up(reading: np.ndarray) -> float:
    """Pump the pendulum's energy towards that of standing still at the top, and catch it there."""
    height, side, speed = reading
    if height > 0.85:
        return -10 * np.arctan2(side, height) - 2 * speed
    return -np.copysign(2, speed) * np.tanh(speed**2 / 2 + 15 * (height - 1))


class Walker(gym.Env):
    """dm-control's walker, with one vector of readings, and each action held for two steps."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (24,))
    action_space = gym.spaces.Box(-1, 1, (6,))

    def __init__(self, task: str = "walk") -> None:
        os.environ.setdefault("MUJOCO_GL", "off")
        from dm_control import suite

        self.env = suite.load("walker", task)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.env.task.random.seed(self.np_random.integers(2**32))
        return self.read(self.env.reset()), {}

    def read(self, step: Any) -> np.ndarray:
        return np.hstack(list(step.observation.values()), dtype=np.float32)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        first, second = self.env.step(action), self.env.step(action)
        return self.read(second), first.reward + second.reward, False, second.last(), {}
