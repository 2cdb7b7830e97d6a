"""Wrote runs/ with release ad22989, from this folder. It is kept as a record: never run it again."""

import json
import shutil
from pathlib import Path

import numpy as np
from gymnasium import spaces

import dreamer
from dreamer import train

for name, command in json.loads(Path("commands.json").read_text()).items():
    run = Path("runs", name)
    assert train.main([*command.split(), "--logdir", str(run), "--log_keys_video", "[]", "--keep_checkpoints", "1"]) == 0
    agent, state, seen, actions, features = dreamer.load_agent(run), None, [], [], []
    agent.observation_space.seed(0)
    for _ in range(6):
        observation = agent.observation_space.sample()
        action, state = agent.act(observation, state)
        seen.append(spaces.flatten(agent.observation_space, observation))
        actions.append(action)
        features.append(state.features)
    np.savez_compressed(f"runs/{name}.npz", observations=seen, actions=actions, features=features)
    (run / ".lock").unlink(missing_ok=True)
shutil.rmtree("__pycache__", ignore_errors=True)
