"""Stable-Baselines3's SAC with its defaults, as a peer on this machine. It needs `pip install stable-baselines3`.

    taskset -c 0 python scripts/benchmark_sac.py walker_run InvertedDoublePendulum-v5 > sac.yaml
    dreamer-report RUNS --peers sac.yaml --out report

It prints a peers file, with the mean return of 10 episodes and the core-minutes of training for each task.
"""

import argparse
import sys
import time
from pathlib import Path

import gymnasium as gym
from ruamel.yaml import YAML

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scripts.benchmark_logs import mean_return
from scripts.plants import Walker


def score(task: str, steps: int, seed: int) -> dict[str, object]:
    from stable_baselines3 import SAC

    env = Walker(task.removeprefix("walker_")) if task.startswith("walker_") else gym.make(task)
    began = time.process_time()
    learner = SAC("MlpPolicy", env, seed=seed, device="cpu").learn(steps)
    minutes = (time.process_time() - began) / 60
    earned = mean_return(env, lambda observation, _: learner.predict(observation, deterministic=True), 10)
    return {"task": task, "steps": steps, "minutes": round(minutes, 2), "score": round(earned, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="+", help="Gymnasium ids, or dm-control's walker_stand, walker_walk, walker_run")
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    scores = [score(task, flags.steps, flags.seed) for task in flags.tasks]
    YAML().dump({"SAC": {"source": f"Stable-Baselines3's defaults, seed {flags.seed}", "scores": scores}}, sys.stdout)


if __name__ == "__main__":
    main()
