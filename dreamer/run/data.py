"""From a config to its replay: the store, the episodes that it starts with, and the samplers."""

import itertools
import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dreamer.agents.settings import AgentSettings
from dreamer.common.errors import UserError
from dreamer.config import Config
from dreamer.config.sharing import shown
from dreamer.data import folders, minari_store
from dreamer.data.dataset import Dataset
from dreamer.envs.spaces import Spaces
from dreamer.replay.priorities import Prioritized
from dreamer.replay.rewarded import Rewarded
from dreamer.replay.sampler import Sampler
from dreamer.replay.settings import on_data
from dreamer.replay.store import Store, widened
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
        if config[key] and not (source.is_dir() or minari_store.ID.fullmatch(config[key])):
            table = " Train on a table with --data, and then name that run." * source.is_file()
            raise UserError(
                f"{key} {config[key]} is not a folder. Name a run folder, a folder of .npz files or a Minari id.{table}"
            )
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
        fill_store(store, config.episodes_from, agent.spaces, own_task=not other)
    return store


def fill_store(store: Store, data: str | Path, spaces: Spaces, own_task: bool = True) -> None:
    """Add the episodes of a folder, which is only read, or of a Minari id.

    The rewards of another task become NaN, which means that they are not known.
    """
    if (folder := Path(data).expanduser()).is_dir():
        dataset = Dataset(folders.Folder(folder, (own_task and folders.stored_spaces(folder)) or spaces))
    else:
        dataset = Dataset.from_minari(str(data))
    for rows in dataset.blocks(spaces):
        check_gaps(rows, spaces, str(data))
        if not own_task:
            rows["reward"] = np.nan
        store.add("imported", widened(rows, store.row_type))
    store.close("imported")
    if not store.steps:
        raise UserError(f"{data} holds no episodes. Name a run folder, or a folder of .npz files.")
    if store.full:
        warnings.warn(f"Only the last {store.steps:,} steps of {data} fit into the replay.", stacklevel=2)


def check_gaps(rows: np.ndarray, spaces: Spaces, origin: str) -> None:
    for key in (*spaces.shapes, "reward"):
        if key not in spaces.reading.gaps and np.isnan(rows[key]).any():
            raise UserError(f"{origin}: {key} has missing values, and the agent that is to learn from it takes none.")


def with_logged(config: Config) -> Config:
    """A run that builds on data reads its environment as they were read, so that its weights keep their meaning.

    That is settled at the first launch. Data that only fill the replay bring nothing but their gaps.
    """

    def logged(run: str) -> dict[str, Any]:
        folder = folders.run_of(Path(run).expanduser())
        return json.loads(read_config(folder).logged or "{}") if run and has_config(folder) else {}

    if has_config(Path(config.logdir)):
        return config.replace({"logged": read_config(Path(config.logdir)).logged})
    facts, imported = logged(config.init_from), logged(config.episodes_from)
    if "reward" in imported.get("gaps", ()) and config.agent == "model_free":
        raise UserError(f"A model-free learner needs the reward of every step, and {config.episodes_from} lacks some.")
    if gaps := [key for key in imported.get("gaps", ()) if key == "reward" or not config.init_from]:
        facts["gaps"] = sorted({*facts.get("gaps", ()), *gaps})
    rewarded = not config.offline or imported.get("rewarded", True)
    return config.replace({"logged": json.dumps(facts | {"rewarded": rewarded}) if facts else ""})


def infer_states(config: Config, agent: "Agent", store: Store, stop: Callable[[], bool]) -> None:
    """States are not saved. A trained model would take windows without them for new episodes, and unlearn."""
    print(f"Inferring the latent states of {store.steps:,} stored steps.", flush=True)
    sweep = Sweep(store, config.dataset.batch, config.dataset.length)
    for plan in itertools.takewhile(lambda _: not stop(), sweep.plans()):
        sweep.write_back(plan, {"states": agent.entries(sweep.decode(plan))})


def _other_task(config: Config) -> str | None:
    """How the run that `episodes_from` names differs in its task, in words. Other data count as this task's."""
    source = folders.run_of(Path(config.episodes_from).expanduser())
    if not (config.episodes_from and has_config(source)) or on_data(theirs := read_config(source)):
        return None
    if "action_repeat" in (keys := task_differences(theirs, config)):
        raise UserError(f"{source} has action_repeat {theirs.action_repeat}, so its steps are not this run's.")
    return f"{source} has another {keys[0]}, {shown(keys[0], theirs.get(keys[0]))}" if keys else None


def build_demos(config: Config, spaces: Spaces, seed: int) -> Sampler | None:
    """Demonstrations are all kept, up to `replay.max_gb`."""
    if not config.demos:
        return None
    store = Store(spaces.row_type(), sys.maxsize, config.replay.max_gb * 1e9)
    fill_store(store, config.demos, spaces)
    return uniform_sampler(config, store, seed)


def uniform_sampler(config: Config, store: Store, seed: int) -> Sampler:
    """For videos and demonstrations, which take no part in priorities or queues."""
    shape = config.dataset.batch, config.dataset.length
    if config.agent == "dreamer":
        pick = "episodes" if config.replay.pick == "episodes" else "rows"
        return Sampler(store, *shape, pick, config.replay.prioritize_ends, seed)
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
