import contextlib

import numpy as np
import pandas as pd

from dreamer import Dataset, TrainedAgent, load_config, train_agent
from dreamer.envs.suites import make_env
from dreamer.run.build import build_agent
from tests.helpers import DATA


def untrained(task, presets="gym", **settings):
    config = load_config(
        [*presets.split(), "debug"], {"task": task, "precision": "float32", "xla": "false", **settings}
    )
    with contextlib.closing(make_env(config, 0)) as env:
        return TrainedAgent(build_agent(config, env.spaces), DATA)


def from_logs(folder):
    """Of 20 episodes with 6 rows, the 10th and the 20th are held out. Each lacks the readings of its third row."""
    row = np.arange(120.0)
    table = pd.DataFrame({"day": row // 6, "<b>level": row, "mode": ["on", "off"] * 60, "valve": row % 6 / 10})
    table.loc[row % 6 == 2, ["<b>level", "mode"]] = None
    logs = Dataset.from_frame(table, ["<b>level", "mode"], "valve", episode="day")
    return train_agent(logs, "gym debug", logdir=folder, steps=10, xla="false")
