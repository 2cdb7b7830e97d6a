"""From a config to its replay: the store, the episodes that it starts with, and the samplers."""

import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from dreamer.agents.settings import AgentSettings
from dreamer.common.errors import UserError
from dreamer.config import Config
from dreamer.config.sharing import shown
from dreamer.envs.spaces import Spaces
from dreamer.replay.exchange import fill_store
from dreamer.replay.priorities import Prioritized
from dreamer.replay.rewarded import Rewarded
from dreamer.replay.sampler import Sampler
from dreamer.replay.store import Store
from dreamer.replay.sweep import Sweep
from dreamer.replay.transitions import Queue, TransitionSampler
from dreamer.storage.run_folder import task_differences
from dreamer.storage.stored_config import has_config, read_config

if TYPE_CHECKING:
    from dreamer.agents.base import Agent


def check_sources(config: Config) -> None:
    """Refuse `demos` and `episodes_from` if they are missing, or overlap the run's own folder."""
    if config.imitation != "none" and not config.demos:
        raise UserError(
            f"{config.imitation} needs --demos FOLDER. Record some with evaluate.py --save_episodes FOLDER."
        )
    for key in ("demos", "episodes_from"):
        source, run = Path(config[key]).expanduser().resolve(), Path(config.logdir).resolve()
        if config[key] and not source.is_dir():
            raise UserError(f"{key} {config[key]} is not a folder. Name a run folder, or a folder of .npz files.")
        if config[key] and (run.is_relative_to(source) or source.is_relative_to(run)):
            raise UserError(f"{key} is only read, so the run cannot share its folder. Choose another --logdir.")
    if (config.offline or config.agent == "model_free") and (other := _other_task(config)):
        raise UserError(f"{other}, and this run could learn only from its rewards. Use episodes of the same task.")


def build_store(config: Config, agent: "Agent") -> Store:
    replay = config.replay
    store = Store(agent.row_type, replay.capacity, replay.max_gb * 1e9, config.envs, agent.stored_state_size)
    if config.episodes_from:
        if other := _other_task(config):
            print(f"{other}. Its episodes teach the model's dynamics, and neither rewards nor endings.", flush=True)
        fill_store(store, Path(config.episodes_from).expanduser(), agent.spaces, own_task=not other)
    return store


def infer_states(config: Config, agent: "Agent", store: Store, stop: Callable[[], bool]) -> None:
    """States are not saved. A trained model would take windows without them for new episodes, and unlearn."""
    print(f"Inferring the latent states of {store.steps:,} stored steps.", flush=True)
    sweep = Sweep(store, config.dataset.batch, config.dataset.length)
    for plan in itertools.takewhile(lambda _: not stop(), sweep.plans()):
        sweep.write_back(plan, {"states": agent.entries(sweep.decode(plan))})


def _other_task(config: Config) -> str | None:
    """How the run that `episodes_from` names differs in its task, in words. Loose episodes count as this task's."""
    source = Path(config.episodes_from).expanduser()
    source = source.parent if source.name == "episodes" else source
    if not (config.episodes_from and has_config(source)):
        return None
    theirs = read_config(source)
    if "action_repeat" in (keys := task_differences(theirs, config)):
        raise UserError(f"{source} has action_repeat {theirs.action_repeat}, so its steps are not this run's.")
    return f"{source} has another {keys[0]}, {shown(keys[0], theirs.get(keys[0]))}" if keys else None


def build_demos(config: Config, spaces: Spaces, seed: int) -> Sampler | None:
    """Demonstrations are all kept, up to `replay.max_gb`."""
    if not config.demos:
        return None
    store = Store(spaces.row_type(), sys.maxsize, config.replay.max_gb * 1e9)
    fill_store(store, Path(config.demos).expanduser(), spaces)
    return uniform_sampler(config, store, seed)


def uniform_sampler(config: Config, store: Store, seed: int) -> Sampler:
    """For videos and demonstrations, which take no part in priorities or queues."""
    shape = config.dataset.batch, config.dataset.length
    if config.agent == "dreamer":
        return Sampler(store, *shape, config.replay.pick, config.replay.prioritize_ends, seed)
    return TransitionSampler(store, *shape, AgentSettings.of(config).history, seed)


def training_sampler(config: Config, agent: "Agent", store: Store, seed: int) -> Sampler:
    replay, shape = config.replay, (config.dataset.batch, config.dataset.length)
    if config.agent == "dreamer":
        windows = (store, *shape, replay.pick, replay.prioritize_ends, seed)
        if replay.prioritize_rewards:
            return Rewarded(*windows, share=replay.prioritize_rewards, fresh_first=replay.fresh_first)
        return Sampler(*windows, fresh_first=replay.fresh_first)

    transitions = (store, *shape, AgentSettings.of(config).history, seed)
    if replay.pick == "priority":
        return Prioritized(*transitions, alpha=replay.alpha, beta=replay.beta, first_errors=agent.first_errors)
    return Queue(*transitions) if replay.pick == "queue" else TransitionSampler(*transitions)
