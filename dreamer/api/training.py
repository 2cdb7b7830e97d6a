"""Training and loading agents. TensorFlow is imported only once the settings are known to be good."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dreamer.api.trained import TrainedAgent
from dreamer.common.callbacks import Callback, Callbacks
from dreamer.common.errors import UserError
from dreamer.config import Config
from dreamer.data.dataset import Dataset
from dreamer.envs.suites import FACTORY_TASK, EnvFactory
from dreamer.replay.settings import on_data
from dreamer.run import cpu
from dreamer.run.build import build_agent
from dreamer.run.launch import launch_run
from dreamer.run.request import resolve
from dreamer.storage import checkpoints, weights
from dreamer.storage.stored_config import read_config


def train_agent(
    env: str | EnvFactory | Dataset,
    configs: str | Sequence[str] = "gym",
    overrides: Mapping[str, Any] | None = None,
    *,
    config_file: str | Path | None = None,
    callbacks: Sequence[Callback | Callable[[dict[str, Any]], Any]] = (),
    reward: Callable[[Any, Any], float] | None = None,
    **settings: Any,
) -> TrainedAgent:
    """Train on a task's name, on a function that makes a Gymnasium env, or on a dataset. The same call again resumes.

    `configs` names presets, as in "gym mpo". Settings go in `overrides`, under dotted or nested keys,
    or as keywords: `steps=20_000, rssm={"deter": 256}`.
    A function among the `callbacks` gets each line of metrics, and stops the run by returning True.
    `reward(observation, action)` gives a dataset its rewards.
    """
    dataset = env if isinstance(env, Dataset) else None
    factory = None if isinstance(env, str | Dataset) else env
    if factory is not None and not callable(factory):
        raise UserError(
            "Pass a function that makes the environment, such as `lambda: MyEnv()`, not the env itself. "
            "For logs, pass a dreamer.Dataset."
        )
    named = {"task": FACTORY_TASK} if factory else {"task": env} if isinstance(env, str) and env else {}
    asked: dict[str, Any] = {**named, **(overrides or {}), **settings}
    if dataset is not None:
        if asked.get("episodes_from"):
            raise UserError("A run on a dataset learns from nothing else, so it takes no episodes_from.")
        dataset = dataset.with_reward(reward) if reward else dataset
        asked |= {"offline": True, "episodes_from": ""}
    elif reward:
        raise UserError("reward is for training on a dataset. An environment gives its own.")

    def config(**found: str) -> Config:
        return resolve(configs, asked | found, config_file, factory, "" if dataset is None else dataset.name)

    with cpu.counting():  # Reading the config may already import TensorFlow, for a user's own part.
        agent = launch_run(config(), factory, Callbacks(callbacks), lambda: config(has_images="true"), dataset)
    folder = Path(agent.config.logdir)
    if on_data(agent.config):
        weights.restore(agent, checkpoints.required(folder), folder)
    agent.set_step(checkpoints.newest_meta(folder)["agent_steps"])
    return TrainedAgent(agent, folder, factory)


def load_agent(run: str | Path, *, best: bool | None = None, seed: int | None = None) -> TrainedAgent:
    """Load a run's newest checkpoint, or its best by evaluation. `seed` restarts the agent's sampling.

    Of a run on data, the default is the best by its held-out error, or a later policy with nearly that error.
    No environment is needed. The modules that the run's config names for its parts are imported; see docs/runs.md.
    """
    folder = Path(run).expanduser()
    config = read_config(folder)
    checkpoint = checkpoints.required(folder, best)
    spaces = checkpoints.stored_spaces(checkpoint, folder)
    agent = build_agent(config if seed is None else config.replace({"seed": seed}), spaces)
    weights.restore(agent, checkpoint, folder, lambda name: seed is None or not name.startswith("noise."))
    agent.set_step(checkpoint.meta["agent_steps"])  # After `expl_until`, the task's behaviour acts.
    return TrainedAgent(agent, folder)
