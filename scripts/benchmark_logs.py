"""Measure what is learned from logs alone. Each command makes its logs, trains on them, and prints its figures.

    python scripts/benchmark_logs.py forecast battery     errors, coverage, CRPS and speed; or house, pendulum, walker
    python scripts/benchmark_logs.py dream pendulum       Stable-Baselines3's PPO, trained in dream_env alone
    python scripts/benchmark_logs.py narrow pendulum      a controller from 20 expert episodes, beside cloning them
    python scripts/benchmark_logs.py medium hopper        one from 100,000 steps of a middling policy; or walker

Run it under `taskset -c 0`, once for each --seed. Runs stay in --logdir, where a later command finds them. Logs of
hopper and walker come from an agent that is first trained online, part of the way. Other flags, such as
--pessimism 0, go to the training.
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
from scripts.plants import Battery, House, Walker, swing_up

Policy = Callable[[Any, Any], tuple[Any, Any]]  # As `agent.act`.
EVALUATION = 50  # Episodes. All policies get the same starts.
SHARED_SEED = 100
PLANTS: dict[str, Callable[[], gym.Env]] = {
    "battery": Battery,
    "house": House,
    "pendulum": functools.partial(gym.make, "Pendulum-v1"),
    "hopper": functools.partial(gym.make, "Hopper-v5"),
    "walker": Walker,
}
RULES = {"battery": Battery.rule, "house": lambda reading: 2.0, "pendulum": swing_up}
EXPERT_RETURNS = {"hopper": 3200, "walker": 950}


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
        self.control("narrow", self.logs(self.controller(0), 20), steps=30_000)

    def medium(self) -> None:
        """As in D4RL, all seeds share the logs."""
        import minari

        os.environ["MINARI_DATASETS_PATH"] = str(self.flags.logdir.resolve() / "minari")
        if (name := f"{self.flags.plant}-medium-v0") not in minari.list_local_datasets():
            policy, collector, steps = self.middling(), minari.DataCollector(PLANTS[self.flags.plant]()), 0
            while steps < 100_000:
                steps += len(play(collector, policy, 10**7 * (1 + SHARED_SEED) + steps)["actions"])
            collector.create_dataset(name)
        self.control("medium", dreamer.Dataset.from_minari(name), steps=20_000)

    def middling(self) -> Policy:
        """With as much noise on the actions as leaves 30% to 50% of an expert's return."""
        low, high, expert = 0.0, 0.4, EXPERT_RETURNS[self.flags.plant]
        for _ in range(6):
            policy = noisy(self.half_trained.act, self.env.action_space, noise := (low + high) / 2, SHARED_SEED)
            if 0.3 <= (share := mean_return(self.env, policy, 20) / expert) <= 0.5:
                break
            low, high = (noise, high) if share > 0.4 else (low, noise)
        print(f"With noise {noise:.2f}, the controller earns {share:.0%} of an expert's {expert}.")
        return policy

    def control(self, kind: str, logs: dreamer.Dataset, steps: int) -> None:
        from scripts.cloning import cloned

        agent = self.train(kind, logs, steps)
        print(f"Real return, the logs: {np.mean([rows['reward'].sum() for rows in logs.episodes()]):.1f}")
        self.compare(cloned=cloned(logs, agent.config), offline=agent.act)

    def compare(self, **policies: Policy) -> None:
        for name, policy in policies.items():
            print(f"Real return, {name}: {mean_return(self.env, policy):.1f}")

    def forecasting_agent(self) -> tuple[dreamer.TrainedAgent, Policy]:
        """From 100 episodes under a noisy policy, which is also returned."""
        policy = self.controller(self.flags.noise)
        return self.train(f"noise{self.flags.noise}", self.logs(policy, 100), steps=12_000), policy

    def controller(self, noise: float) -> Policy:
        rule = RULES.get(self.flags.plant)
        policy = (lambda observation, _: (rule(observation), None)) if rule else self.half_trained.act
        return noisy(policy, self.env.action_space, noise, self.flags.seed)

    @functools.cached_property
    def half_trained(self) -> dreamer.TrainedAgent:
        """An online run, stopped at the first evaluation with 45% of an expert's return. All seeds share it."""
        plant, folder = self.flags.plant, self.flags.logdir / f"controller-{self.flags.plant}"
        if not (finished := folder.with_suffix(".done")).exists():
            stop = [lambda line: line.get("eval_mean_return", 0) >= 0.45 * EXPERT_RETURNS[plant]]
            dreamer.train_agent(PLANTS[plant], "gym", logdir=str(folder), eval_every=2000, eval_eps=4, callbacks=stop)
            finished.touch()
        return dreamer.load_agent(folder, best=True, seed=0)

    def logs(self, policy: Policy, count: int, first: int = 0) -> dreamer.Dataset:
        episodes = (play(self.env, policy, 1000 * self.flags.seed + first + number) for number in range(count))
        return dreamer.Dataset.from_episodes(episodes, self.env.observation_space, self.env.action_space)

    def train(self, kind: str, logs: dreamer.Dataset, steps: int) -> dreamer.TrainedAgent:
        settings = {"steps": steps, **self.settings, "seed": self.flags.seed}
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
    flags, others = parser.parse_known_args()
    getattr(Benchmark(flags, parse_flags(others)[-1]), flags.measure)()


if __name__ == "__main__":
    main()
