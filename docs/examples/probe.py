"""A linear probe from the latents to one stored key: python probe.py RUN KEY"""

import itertools
import sys

import numpy as np

import dreamer

run, key = sys.argv[1:]
agent = dreamer.load_agent(run)
episodes = list(itertools.islice(dreamer.load_episodes(run), 40))


def table(episodes: list[dict]) -> tuple[np.ndarray, np.ndarray]:
    latents = np.concatenate([agent.observe(episode).features for episode in episodes])
    truth = np.concatenate([episode[key] for episode in episodes])
    return np.c_[latents, np.ones(len(latents))], truth.reshape(len(latents), -1)


(x, y), (test_x, test_y) = table(episodes[::2]), table(episodes[1::2])
weights = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)
explained = 1 - np.mean((test_x @ weights - test_y) ** 2, 0) / test_y.var(0)
print("R² of each entry:", explained.round(3))
