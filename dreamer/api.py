"""Training and loading agents. TensorFlow is imported only once the settings are known to be good."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dreamer.config import load_config
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import FACTORY_TASK, EnvFactory, standard_task
from dreamer.errors import UserError
from dreamer.run import checkpoints
from dreamer.run.build import build_agent
from dreamer.run.folder import default_label, default_logdir, read_config
from dreamer.run.launch import launch_run
from dreamer.trained import TrainedAgent


def train_agent(
    env: str | EnvFactory,
    configs: str | Sequence[str] = "gym",
    overrides: Mapping[str, Any] | None = None,
    *,
    config_file: str | Path | None = None,
    **settings: Any,
) -> TrainedAgent:
    """Train on a task's name, or on a function that makes a Gymnasium env. The same call again resumes.

    `configs` names presets, as in "gym mpo". Settings go in `overrides`, under dotted or nested keys,
    or as keywords: `steps=20_000, rssm={"deter": 256}`.
    """
    presets = configs.split() if isinstance(configs, str) else list(configs)
    factory = None if isinstance(env, str) else env
    if factory is not None and not callable(factory):
        raise UserError("Pass a function that makes the environment, such as `lambda: MyEnv()`, not the env itself.")
    named = {"task": FACTORY_TASK} if factory else {"task": env} if env else {}
    config = load_config(presets, {**named, **(overrides or {}), **settings}, config_file)
    if factory and config.suite != "gym":
        raise UserError("Your own environment needs the gym preset.")
    if factory and not config.logdir and config.task == FACTORY_TASK:
        raise UserError("Give logdir=... or task='a name', so that runs on different environments stay apart.")
    if not factory:
        config = config.replace({"task": standard_task(config)})
    plain = load_config(presets, {"task": config.task, "suite": config.suite}, config_file)
    folder = Path(config.logdir).expanduser() if config.logdir else default_logdir(config, presets, plain)
    config = config.replace({"logdir": str(folder), "label": config.label or default_label(config, presets, plain)})
    return TrainedAgent(launch_run(config, factory), folder, factory)


def load_agent(run: str | Path, *, best: bool = False, seed: int | None = None) -> TrainedAgent:
    """Load a run's newest checkpoint, or its best by evaluation. `seed` restarts the agent's sampling.

    No environment is needed. The modules that the run's config names for its own parts are imported.
    """
    folder = Path(run).expanduser()
    config = read_config(folder)
    checkpoint = checkpoints.required(folder, best)
    agent = build_agent(
        config if seed is None else config.replace({"seed": seed}), Spaces.from_json(checkpoint.meta["spaces"])
    )
    variables = {name: v for name, v in agent.variables().items() if seed is None or not name.startswith("noise.")}
    checkpoints.restore(variables, checkpoint.arrays, folder)
    return TrainedAgent(agent, folder)
