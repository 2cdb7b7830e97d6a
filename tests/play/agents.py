import contextlib

from dreamer import TrainedAgent, load_config
from dreamer.envs.suites import make_env
from dreamer.run.build import build_agent
from tests.helpers import DATA


def untrained(task, presets="gym", **settings):
    config = load_config(
        [*presets.split(), "debug"], {"task": task, "precision": "float32", "xla": "false", **settings}
    )
    with contextlib.closing(make_env(config, 0)) as env:
        return TrainedAgent(build_agent(config, env.spaces), DATA)
