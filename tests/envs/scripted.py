"""An environment that returns what a test tells it to."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from dreamer import load_config
from dreamer.envs.suites import make_env


class Scripted(gym.Env):
    """`reset` shows `first` with `info`, and `step` returns each of `results` in turn. It keeps its actions."""

    def __init__(self, observation_space=None, action_space=None, first=None, info=None, results=()):
        self.observation_space = Box(-np.inf, np.inf, (1,)) if observation_space is None else observation_space
        self.action_space = Discrete(2) if action_space is None else action_space
        self.first, self.info, self.results, self.actions = first, info or {}, iter(results), []

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(0)
        return self.observation_space.sample() if self.first is None else self.first, self.info

    def step(self, action):
        self.actions.append(action)
        result = next(self.results)
        if isinstance(result, BaseException):
            raise result
        return result


def result(observation=(0.0,), reward=0.0, terminated=False, info=()):
    return observation, reward, terminated, False, info if info is None else dict(info)


def opened(env, presets="gym", **overrides):
    """The env as a run with these settings would read it."""
    return make_env(load_config(presets.split(), {"task": "test", **overrides}), 0, lambda: env)


def random_step(env, row, rng):
    mask = row["action_mask"][None] if env.spaces.masked else None
    return env.step(env.spaces.action.random(rng, 1, mask)[0])
