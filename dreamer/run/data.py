"""From a config to its replay: the store, the episodes that it starts with, and the samplers."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dreamer.config import Config
from dreamer.errors import UserError
from dreamer.replay.exchange import load_episodes
from dreamer.replay.priorities import Arrays, Prioritized, cached_errors
from dreamer.replay.rewarded import Rewarded
from dreamer.replay.sampler import Sampler
from dreamer.replay.store import Store
from dreamer.replay.transitions import Queue, Transitions

if TYPE_CHECKING:
    from dreamer.agents.base import Agent


def check_sources(config: Config) -> None:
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


def build_store(agent: "Agent") -> Store:
    config = agent.config
    store = Store(agent.row_type, config.replay.capacity, config.replay.max_gb * 1e9)
    if config.episodes_from:
        load_episodes(store, Path(config.episodes_from).expanduser(), agent.spaces)
    return store


def build_demos(agent: "Agent", seed: int) -> Sampler | None:
    """Demonstrations are all kept, up to `replay.max_gb`."""
    config = agent.config
    if not config.demos:
        return None
    store = Store(agent.spaces.row_type(), 2**62, config.replay.max_gb * 1e9)
    load_episodes(store, Path(config.demos).expanduser(), agent.spaces)
    return uniform_sampler(agent, store, seed)


def uniform_sampler(agent: "Agent", store: Store, seed: int) -> Sampler:
    config, shape = agent.config, agent.config.dataset
    if config.agent == "dreamer":
        return Sampler(store, shape.batch, shape.length, config.replay.pick, config.replay.prioritize_ends, seed)
    return Transitions(store, shape.batch, shape.length, config.frame_stack - 1, seed)


def training_sampler(agent: "Agent", store: Store, seed: int) -> Sampler:
    config, replay = agent.config, agent.config.replay
    windows = (store, config.dataset.batch, config.dataset.length, config.frame_stack - 1, seed)

    def first_errors(rows: Arrays) -> np.ndarray:
        steps = min(config.apex.n_step, config.dataset.length - 1)
        return cached_errors(rows, agent.scale_reward(rows["reward"]), steps, config.discount)

    if replay.prioritize_rewards:
        shape = (config.dataset.batch, config.dataset.length)
        return Rewarded(store, *shape, replay.pick, replay.prioritize_ends, seed, share=replay.prioritize_rewards)
    if replay.pick == "priority":
        cached = "extras/q" in (store.row_type.names or ())
        return Prioritized(
            *windows, alpha=replay.alpha, beta=replay.beta, first_errors=first_errors if cached else None
        )
    return Queue(*windows) if replay.pick == "queue" else uniform_sampler(agent, store, seed)
