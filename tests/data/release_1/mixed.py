"""Observations and actions that later releases read in another way."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Mixed(gym.Env):
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (28, 28, 3), np.uint8),
        table=spaces.Box(0, 1, (10, 10), np.float32),
        grid=spaces.Box(0, 5, (5, 5), np.int64),
        place=spaces.Discrete(3),
        action_mask=spaces.MultiBinary(6),
    )
    action_space = spaces.MultiDiscrete([3, 2])

    def reset(self, *, seed=None, options=None):
        return self.show(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.show(), float(action[0]), False, False, {}

    def show(self):
        observation = self.observation_space.sample()
        observation["camera"][:] = observation["camera"][0, 0]
        return observation
