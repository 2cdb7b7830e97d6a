"""Making the parts of a launch, and showing that they work, before anything is written."""

import contextlib
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from dreamer.backend.device import explaining_device_errors, select_device
from dreamer.common.errors import UserError
from dreamer.common.machine import usable_cores
from dreamer.config import Config
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import EnvFactory
from dreamer.replay.sampler import Sampler
from dreamer.replay.store import Store
from dreamer.rollout.driver import Driver
from dreamer.run import data
from dreamer.run.build import build_agent, build_driver, build_ray_workers, derive_seed
from dreamer.run.on_data import RunData
from dreamer.storage import checkpoints, transfer, weights

if TYPE_CHECKING:
    from dreamer.agents.base import Agent
    from dreamer.rollout.ray_workers import RayWorkers
    from dreamer.run.copies import Player


@dataclasses.dataclass
class Launch:
    """What is ready before anything is written."""

    number: int
    envs: "Driver | RayWorkers | None"
    eval_envs: Driver | None
    agent: "Agent"
    acting: "Player"
    evaluating: "Player"
    saved: dict  # The `meta` of the checkpoint that it resumes, if any.
    store: Store
    demos: Sampler | None
    data: RunData | None  # A run has either these or environments.


def build_envs(
    config: Config, launch: int, factory: EnvFactory | None, stack: contextlib.ExitStack
) -> "tuple[Driver | RayWorkers, Driver | None]":
    """The environments that collect, and those that evaluate. All are made now, so that a failure shows early."""

    def for_evaluation(count: int) -> Driver:
        return build_driver(config, "eval", range(count), launch, factory, stack)

    envs: Driver | RayWorkers
    eval_count = min(config.envs, config.eval_eps)
    if config.offline:  # Nothing is collected, but even without evaluation one has to give the spaces.
        envs = for_evaluation(max(eval_count, 1))
        return envs, envs
    if config.workers == "ray":
        envs = build_ray_workers(config, launch, factory, stack)
    else:
        envs = build_driver(config, "train", range(config.envs), launch, factory, stack)
    try:
        return envs, for_evaluation(eval_count) if eval_count else None
    except UserError as error:
        if "--eval_eps" in str(error):  # In this process, the environment's error has named the remedy already.
            raise
        remedy = "Evaluation needs environments of its own. If only one can exist, use --envs 1 --eval_eps 0."
        raise UserError(f"{error}\n{remedy}") from error


def restored_agent(config: Config, spaces: Spaces, folder: Path) -> tuple["Agent", dict]:
    """The agent with the right weights, and the `meta` of the checkpoint that it resumes, if any."""
    agent = build_agent(config, spaces)
    if checkpoint := checkpoints.newest(folder):
        if not checkpoints.stored_spaces(checkpoint, folder).matches(spaces):
            raise UserError(f"The environment's observations or actions are not those of {folder}. Use a new --logdir.")
        weights.restore(agent, checkpoint, folder, allow_unread=config.allow_changes)
    elif config.init_from:
        transfer.initialise(agent)
    transfer.freeze(agent)
    return agent, checkpoint.meta if checkpoint else {}


def prepare(
    config: Config,
    number: int,
    envs: "Driver | RayWorkers | None",
    eval_envs: Driver | None,
    agent: "Agent",
    saved: dict,
    run_data: RunData | None,
) -> Launch:
    """Add the data and the agent's copies, and run every compiled program once."""
    demos = data.build_demos(config, agent.spaces, derive_seed(config, "demos", number))
    store = data.build_store(config, agent)
    with explaining_device_errors():
        launch = Launch(number, envs, eval_envs, agent, *_players(config, agent, number), saved, store, demos, run_data)
        _warm_up(config, launch)
    return launch


def _players(config: Config, agent: "Agent", launch: int) -> "tuple[Player, Player]":
    """Who acts in the environments that collect, and who in those that evaluate."""
    from dreamer.run.copies import Player, acting_copy, evaluating_copy

    acting = evaluating = Player(agent)
    if config.workers == "thread" and not config.offline:
        acting = acting_copy(agent, build_agent(config, agent.spaces), derive_seed(config, "acting", launch))
    if config.workers == "thread" and config.eval_eps:
        seed = derive_seed(config, "evaluating", launch)
        evaluating = evaluating_copy(agent, build_agent(config, agent.spaces), seed)
    return acting, evaluating


def _warm_up(config: Config, launch: Launch) -> None:
    from dreamer.backend.compiled import Compiled
    from dreamer.run import warm_up
    from dreamer.run.devices import SplitUpdate
    from dreamer.run.head_start import HeadStart

    agent, device = launch.agent, select_device(config)
    if device.gpu and device.xla:
        warm_up.check_variables_fit_gpu(agent)
    if split := SplitUpdate(agent) if config.devices > 1 else None:
        agent.update = split
    agent.trace()
    if config.steps + launch.store.steps < config.prefill:  # This launch ends before anything is learned.
        return
    agent.set_step(steps := launch.saved.get("agent_steps", 0))  # It decides whether the explorer acts.
    for player in (launch.acting, launch.evaluating):
        player.refresh(steps)
    if isinstance(agent.update, Compiled) and agent.update.xla and not device.xla and usable_cores() > 1:
        agent.update = HeadStart(agent, agent.update)
    warm_up.warm_up_update(agent)
    if split:  # The warm-up has taken its update back on the first device alone.
        split.restart()
    if isinstance(launch.envs, Driver) and not config.offline:
        warm_up.warm_up_policy(launch.acting.agent, "train", config.envs)
    if launch.eval_envs and config.eval_eps:
        warm_up.warm_up_policy(launch.evaluating.agent, "eval", len(launch.eval_envs.workers))
