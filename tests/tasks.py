"""Tiny tasks with known answers. Train on one with --configs gym --task tests.tasks:Memory"""

import os
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counting(gym.Env):
    """Counts its steps. Subclasses give `observe` and `react`."""

    length = 10

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.begin()
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.time += 1
        reward, terminated = self.react(action)
        return self.observe(), reward, terminated, self.time == self.length, {}

    def begin(self):
        pass


class Memory(Counting):
    """Only the first frame shows which side pays, four steps later. Without memory the mean return is 0."""

    observation_space = spaces.Box(0, 255, (16, 16, 1), np.uint8)
    action_space = spaces.Discrete(2)
    length = 4

    def begin(self):
        self.side = self.np_random.integers(2)

    def observe(self):
        image = np.zeros((16, 16, 1), np.uint8)
        image[12:, 3 * self.time : 3 * self.time + 3] = 255
        if self.time == 0:
            image[:8, 8 * self.side : 8 * self.side + 8] = 255
        return image

    def react(self, action):
        done = self.time == self.length
        return (1.0 if action == self.side else -1.0) * done, done


class Cue(Counting):
    """Only the first observation shows which action pays 1, `delay` steps later. Without memory the return is 0.5."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, delay=10):
        self.length = delay + 1

    def begin(self):
        self.side = self.np_random.integers(2)

    def observe(self):
        return np.array([(2 * self.side - 1) * (self.time == 0), self.time == self.length - 1], np.float32)

    def react(self, action):
        done = self.time == self.length
        return float(done and action == self.side), done


class Trap(Counting):
    """Action 1 pays 1 and ends the episode. Patience pays 0.5 a step and, taking that 1 last, 5.5 in all."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def observe(self):
        return np.array([self.time / self.length], np.float32)

    def react(self, action):
        return (1.0 if action else 0.5), bool(action) or self.time == self.length


class Cliff(Counting):
    """Name the side of a far coordinate for 1. The third action costs 1,000 and ends the episode. Guessing gets 5."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Discrete(3)

    def observe(self):
        self.side = self.np_random.integers(2)
        return np.array([1e8 + self.side])

    def react(self, action):
        return (-1000.0, True) if action == 2 else (float(action == self.side), False)


class Lopsided(Counting):
    """Match a shown goal with actions in [0, 800] x [-5, 5]. The best return is 10; the middle action gets 5."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Box(np.float32([0, -5]), np.float32([800, 5]))

    def begin(self):
        self.goal = self.np_random.uniform(0, 1, 2).astype(np.float32)

    def observe(self):
        return self.goal

    def react(self, action):
        reached = (action - self.action_space.low) / (self.action_space.high - self.action_space.low)
        return 1 - float(np.abs(reached - self.goal).sum()), False


class LopsidedSteps(Lopsided):
    """The same for learners of discrete actions, which are numbered from -3."""

    action_space = spaces.Discrete(4, start=-3)

    def begin(self):
        self.goal = self.np_random.integers(2, size=2).astype(np.float32)

    def react(self, action):
        return float(action + 3 == 2 * self.goal[0] + self.goal[1]), False


class Slide(Counting):
    """Move to the place 6 of 9 and stay there. It pays 1 a step: 8.2 at best, and 1.1 at random."""

    observation_space = spaces.Box(0, 8, (1,))
    action_space = spaces.Discrete(3)

    def begin(self):
        self.place = int(self.np_random.integers(9))

    def observe(self):
        return np.array([self.place], np.float32)

    def react(self, action):
        self.place = int(np.clip(self.place + action - 1, 0, 8))
        return float(self.place == 6), False

    def best_action(self):
        return int(np.sign(6 - self.place)) + 1


class MixedActions(Counting):
    """Match a shown tool, two switches and an amount. The best return is 10, and random actions get 4."""

    observation_space = spaces.Dict(
        tool=spaces.Discrete(3), switches=spaces.MultiBinary(2), amount=spaces.Box(0, 50, (1,))
    )
    action_space = observation_space

    def begin(self):
        self.goal = {
            "tool": self.np_random.integers(3),
            "switches": self.np_random.integers(2, size=2).astype(np.int8),
            "amount": self.np_random.uniform(0, 50, 1).astype(np.float32),
        }

    def observe(self):
        return self.goal

    def react(self, action):
        tool, switches = (np.mean(action[key] == self.goal[key]) for key in ("tool", "switches"))
        return float(tool + switches + 1 - abs(action["amount"] - self.goal["amount"])[0] / 25) / 3, False


class Offers(Counting):
    """Each step offers 3 of 6 actions, through `info`. The highest offer pays 1, and any other action is an error."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(6)

    def reset(self, **options):
        return super().reset(**options)[0], self.offer()

    def step(self, action):
        return *super().step(action)[:-1], self.offer()

    def offer(self):
        self.mask = self.np_random.permutation(np.int8([1, 1, 1, 0, 0, 0]))
        return {"action_mask": self.mask}

    def observe(self):
        return np.array([self.time / self.length], np.float32)

    def react(self, action):
        assert self.mask[action], f"{action} was not offered"
        return float(action == np.flatnonzero(self.mask)[-1]), False


class Spot(Counting):
    """Name the quarter of the picture that is lit. The best return is 10, and a blind agent gets 2.5."""

    observation_space = spaces.Box(0, 255, (16, 16, 1), np.uint8)
    action_space = spaces.Discrete(4)

    def begin(self):
        self.quarter = self.np_random.integers(4)

    def observe(self):
        return 255 * np.eye(4, dtype=np.uint8)[self.quarter].reshape(2, 2, 1).repeat(8, 0).repeat(8, 1)

    def react(self, action):
        return float(action == self.quarter), False


class Echo(Counting):
    """The next observation and the reward are the action just taken."""

    observation_space = spaces.Box(0, 2, (1,))
    action_space = spaces.Discrete(3)

    def begin(self):
        self.last = 0

    def observe(self):
        return np.array([self.last], np.float32)

    def react(self, action):
        self.last = action
        return float(action), False


class Clock(Counting):
    """Observes (episode, time), and ends after `length` steps as told. A length of 0 never ends."""

    observation_space = spaces.Box(0, np.inf, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=5, terminates=False, truncates=True, sleep=0.0):
        self.end, self.terminates, self.sleep, self.episode = length, terminates, sleep, -1
        self.length = length if truncates else 0

    def begin(self):
        self.episode += 1

    def observe(self):
        return np.array([self.episode, self.time], np.float32)

    def react(self, action):
        time.sleep(self.sleep)
        return 1.0, self.terminates and self.time == self.end


class Faulty(Clock):
    """Goes wrong at its `at`-th step."""

    def __init__(self, fault, at=3):
        super().__init__()
        self.fault, self.left = fault, at

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.left -= 1
        fault = self.fault if self.left == 0 else None
        if fault == "raise":
            raise ZeroDivisionError("the simulator broke")
        if fault == "exit":
            os._exit(7)
        if fault == "hang":
            time.sleep(600)
        return observation * (np.nan if fault == "observation" else 1), np.nan if fault == "reward" else reward, *rest


class Sampled(gym.Env):
    """Random observations from any space. It insists on valid actions."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed or 0)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), 1.0, False, False, {}


def ScaledPendulum(scale):
    return gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda reward: scale * reward)


def CartPoleWithoutVelocities():
    env = gym.make("CartPole-v1")
    low, high = env.observation_space.low[::2], env.observation_space.high[::2]
    return gym.wrappers.TransformObservation(env, lambda state: state[::2], spaces.Box(low, high))
