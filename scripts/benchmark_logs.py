"""Measure what is learned from logs alone. Each command makes its logs, trains on them, and prints its figures.

    python scripts/benchmark_logs.py forecast battery     errors, coverage, CRPS and speed; or house, pendulum, walker
    python scripts/benchmark_logs.py dream pendulum       Stable-Baselines3's PPO, trained in dream_env alone
    python scripts/benchmark_logs.py narrow pendulum      a controller from 20 expert episodes, beside cloning them
    python scripts/benchmark_logs.py medium hopper        one from 100,000 steps of a middling policy; or walker

Run it under `taskset -c 0`, once for each --seed. Runs stay in --logdir, where a later command finds them. Logs of
hopper and walker come from an expert, which is first trained online unless --expert names its run. Other flags, such
as --pessimism 0, go to the training.
"""

import argparse
import functools
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import dreamer
from dreamer.config.flags import parse_flags

Policy = Callable[[Any, Any], tuple[Any, Any]]  # As `agent.act`.
EVALUATION = 50  # Episodes. All policies get the same starts.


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


PLANTS: dict[str, Callable[[], gym.Env]] = {
    "battery": Battery,
    "house": House,
    "pendulum": functools.partial(gym.make, "Pendulum-v1"),
    "hopper": functools.partial(gym.make, "Hopper-v5"),
    "walker": Walker,
}
RULES = {"battery": Battery.rule, "house": lambda reading: 2.0, "pendulum": swing_up}


def noisy(policy: Policy, space: Any, noise: float, seed: int) -> Policy:
    """`noise` is a standard deviation, in halves of the actions' range."""
    random = np.random.default_rng(seed)

    def act(observation: Any, state: Any) -> tuple[Any, Any]:
        action, state = policy(observation, state)
        action = random.normal(np.clip(action, space.low, space.high), noise * (space.high - space.low) / 2)
        return np.clip(action, space.low, space.high).astype(space.dtype), state

    return act


def play(env: gym.Env, policy: Policy, seed: int) -> dict[str, list]:
    episode = {"observations": [env.reset(seed=seed)[0]], "actions": [], "rewards": [], "terminations": []}
    state, ended = None, False
    while not ended:
        action, state = policy(episode["observations"][-1], state)
        observation, reward, terminated, truncated, _ = env.step(action)
        for values, value in zip(episode.values(), (observation, action, reward, terminated), strict=True):
            values.append(value)
        ended = terminated or truncated
    return episode


def mean_return(env: gym.Env, policy: Policy, episodes: int = EVALUATION) -> float:
    return float(np.mean([sum(play(env, policy, 10**6 + number)["rewards"]) for number in range(episodes)]))


class Benchmark:
    def __init__(self, flags: argparse.Namespace, settings: dict[str, Any]) -> None:
        self.flags, self.settings, self.env = flags, settings, PLANTS[flags.plant]()
        self.name = "-".join([flags.plant, str(flags.seed), *(f"{key}={value}" for key, value in settings.items())])

    def forecast(self) -> None:
        agent, policy = self.forecasting_agent()
        new = self.logs(policy, 50, first=100)
        validation = agent.validate(new, agent.folder / "validation", windows=2000)
        print(validation)
        episodes = [play(self.env, policy, number) for number in range(8)] * 128
        inputs = [
            np.array([each[key][:rows] for each in episodes]) for key, rows in (("observations", 20), ("actions", 43))
        ]
        for text in ("with compiling", "compiled", "compiled"):
            began = time.process_time()
            agent.forecast(inputs[0], inputs[1])
            print(f"1,024 forecasts of 24 steps after 20, {text}: {time.process_time() - began:.3f} CPU seconds")

        self.compare(logged=policy, offline=agent.act)

    def dream(self) -> None:
        from stable_baselines3 import PPO
        from stable_baselines3.common.env_util import make_vec_env

        envs = make_vec_env(self.forecasting_agent()[0].dream_env, 4, self.flags.seed)
        options = {"n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3, "sde_sample_freq": 4}
        learner = PPO("MlpPolicy", envs, use_sde=True, seed=self.flags.seed, **options).learn(80_000)
        real = mean_return(self.env, lambda observation, _: learner.predict(observation, deterministic=True))
        print(f"Trained in the dream alone, PPO earns {real:.1f} in the real plant.")

    def narrow(self) -> None:
        expert = noisy(self.expert(), self.env.action_space, 0, 0)
        self.control("narrow", self.logs(expert, 20), expert)

    def medium(self) -> None:
        """The expert, with as much noise on its actions as leaves 30% to 50% of its return."""
        import minari

        best, low, high = mean_return(self.env, self.expert(), 10), 0.0, 3.0
        for _ in range(12):
            policy = noisy(self.expert(), self.env.action_space, noise := (low + high) / 2, self.flags.seed)
            if 0.35 <= (share := mean_return(self.env, policy, 20) / best) <= 0.45:
                break
            low, high = (noise, high) if share > 0.4 else (low, noise)
        print(f"The expert earns {best:.1f}, and {share:.0%} of that with noise {noise:.2f}.")
        os.environ["MINARI_DATASETS_PATH"] = str(self.flags.logdir.resolve() / "minari")
        if (name := f"{self.flags.plant}-medium-seed{self.flags.seed}-v0") not in minari.list_local_datasets():
            collector, steps = minari.DataCollector(PLANTS[self.flags.plant]()), 0
            while steps < self.flags.logged_steps:
                steps += len(play(collector, policy, 10**7 * (1 + self.flags.seed) + steps)["actions"])
            collector.create_dataset(name)
        self.control("medium", dreamer.Dataset.from_minari(name), policy)

    def control(self, kind: str, logs: dreamer.Dataset, logged: Policy) -> None:
        from scripts.cloning import cloned_from_readings

        agent = self.train(kind, logs, steps=100_000)
        cloned = self.train(f"{kind}-cloned", logs, steps=100_000, behavior="scripts.cloning:Cloning", pessimism=0)
        plain = cloned_from_readings(logs, agent.config)
        self.compare(logged=logged, cloned_from_features=cloned.act, cloned_from_readings=plain, offline=agent.act)

    def compare(self, **policies: Policy) -> None:
        for name, policy in policies.items():
            print(f"Real return, {name}: {mean_return(self.env, policy):.1f}")

    def forecasting_agent(self) -> tuple[dreamer.TrainedAgent, Policy]:
        """From 100 episodes under a noisy policy, which is also returned."""
        policy = noisy(self.expert(), self.env.action_space, self.flags.noise, self.flags.seed)
        return self.train(f"noise{self.flags.noise}", self.logs(policy, 100), steps=15_000), policy

    def expert(self) -> Policy:
        if rule := RULES.get(self.flags.plant):
            return lambda observation, _: (rule(observation), None)
        return self.trained_expert.act

    @functools.cached_property
    def trained_expert(self) -> dreamer.TrainedAgent:
        if not (folder := self.flags.expert):
            folder = self.flags.logdir / f"expert-{self.flags.plant}"
            dreamer.train_agent(PLANTS[self.flags.plant], "gym", logdir=str(folder), steps=300_000)
        return dreamer.load_agent(folder, best=True, seed=0)

    def logs(self, policy: Policy, count: int, first: int = 0) -> dreamer.Dataset:
        episodes = (play(self.env, policy, 1000 * self.flags.seed + first + number) for number in range(count))
        return dreamer.Dataset.from_episodes(episodes, self.env.observation_space, self.env.action_space)

    def train(self, kind: str, logs: dreamer.Dataset, steps: int, **fixed: Any) -> dreamer.TrainedAgent:
        settings = {"steps": steps, **self.settings, **fixed, "seed": self.flags.seed}
        began = time.process_time()
        agent = dreamer.train_agent(logs, "gym", settings, logdir=str(self.flags.logdir / f"{kind}-{self.name}"))
        print(f"Training took {(time.process_time() - began) / 60:.1f} core-minutes in this launch.")
        return agent


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("measure", choices=["forecast", "dream", "narrow", "medium"])
    parser.add_argument("plant", choices=list(PLANTS))
    parser.add_argument("--seed", type=int, default=0, help="of the logs and of the training")
    parser.add_argument("--noise", type=float, default=0.5, help="for forecast and dream, in halves of the range")
    parser.add_argument("--logdir", type=Path, default=Path("logdir/logs"))
    parser.add_argument("--expert", type=Path, help="a run on this script's hopper or walker")
    parser.add_argument("--logged_steps", type=int, default=100_000, help="for medium")
    flags, others = parser.parse_known_args()
    getattr(Benchmark(flags, parse_flags(others)[-1]), flags.measure)()


if __name__ == "__main__":
    main()
