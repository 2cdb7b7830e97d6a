"""One launch of a run: check everything, wire the parts together, resume, and run the loop."""

import contextlib
import dataclasses
import errno
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from dreamer.backend.device import check_device, explaining_device_errors, select_device
from dreamer.common.background import Background, switching_promptly
from dreamer.common.callbacks import Callbacks
from dreamer.common.errors import Interrupted, UserError
from dreamer.config import Config
from dreamer.config.parts import check_names
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import EnvFactory
from dreamer.replay.archive import Archive
from dreamer.replay.sampler import Sampler
from dreamer.replay.store import Store
from dreamer.rollout.collector import Collector, DriverCollector, Offline, stream_names
from dreamer.rollout.driver import Driver
from dreamer.rollout.rounds import Rounds, ThreadCollector
from dreamer.run import data
from dreamer.run.build import build_agent, build_driver, build_ray_workers, derive_seed
from dreamer.run.counters import Counters, steps_per_round
from dreamer.run.memory import check_memory
from dreamer.run.progress import Progress, summary
from dreamer.run.signals import StopRequest
from dreamer.storage import checkpoints, transfer, weights
from dreamer.storage.launches import next_number
from dreamer.storage.logger import Logger, last_line
from dreamer.storage.run_folder import begin_launch, check_resumable, locked, undo_first_launch
from dreamer.storage.trackers import chosen_trackers

if TYPE_CHECKING:
    from dreamer.agents.base import Agent
    from dreamer.rollout.ray_workers import RayWorkers
    from dreamer.run.copies import Player
    from dreamer.run.loop import Loop


@dataclasses.dataclass
class Launch:
    """What is ready before anything is written."""

    number: int
    envs: "Driver | RayWorkers"
    eval_envs: Driver | None
    agent: "Agent"
    acting: "Player"
    evaluating: "Player"
    saved: dict  # The `meta` of the checkpoint that it resumes, if any.
    store: Store
    demos: Sampler | None


def launch_run(
    config: Config,
    factory: EnvFactory | None = None,
    callbacks: Callbacks | None = None,
    for_images: Callable[[], Config] | None = None,
) -> "Agent":
    """Start or resume the run in `config.logdir`. Nothing is written until the agent is known to work.

    If a new run's environments turn out to hold pixels, it starts over with the config that `for_images` gives.
    """
    folder = Path(config.logdir)
    check_names(config)
    trackers, callbacks = chosen_trackers(config), callbacks or Callbacks()
    data.check_sources(config)
    check_resumable(folder, config)
    with contextlib.ExitStack() as stack:
        if existed := folder.exists():
            stack.enter_context(locked(folder))
        number, env_stack = next_number(folder), stack.enter_context(contextlib.ExitStack())
        envs, eval_envs = _build_envs(config, number, factory, env_stack)
        undecided = config.suite == "gym" and config.has_images == "auto" and not number
        if for_images and undecided and envs.spaces.has_images:
            stack.close()
            return launch_run(for_images(), factory, callbacks)
        check_memory(config, envs.spaces.row_type().itemsize)
        check_device(config)
        with explaining_device_errors():
            agent, saved = _prepare_agent(config, envs.spaces, folder)
        print(summary(agent, select_device(config), folder), flush=True)
        for text in agent.spaces.warnings:
            warnings.warn(text, stacklevel=2)
        if saved and Counters(config, saved, saved["agent_steps"], saved["seconds"]).finished():
            agent.check_gradients(final=True)
            print("This run has spent its budget. Raise --steps or --max_minutes to go on.")
            return agent
        demos = data.build_demos(config, agent.spaces, derive_seed(config, "demos", number))
        store = data.build_store(config, agent)
        with explaining_device_errors():
            launch = Launch(number, envs, eval_envs, agent, *_players(config, agent, number), saved, store, demos)
            _warm_up(config, launch)
        if not existed:
            stack.enter_context(locked(folder))
            if next_number(folder):
                raise UserError(f"Another process has just started a run in {folder}.")

        stop = stack.enter_context(StopRequest())
        if config.workers in ("inline", "thread"):  # An environment that hangs in `step` may hang in `close` too.
            stack.callback(stop.unless_stuck, env_stack.close)
        with _explaining_full_disk(folder):
            begin_launch(folder, config, number, factory)
            callbacks.members += [stack.enter_context(tracker(config)) for tracker in trackers]
            loop = _wire(config, launch, stop, callbacks, stack)
            stop.last_resort = lambda: _save_before_exit(loop)
            try:
                budget = loop.run()
            except UserError:
                if not number and not loop.has_begun():  # The corrected command must find the folder free.
                    undo_first_launch(folder)
                raise

    if budget is None:
        raise Interrupted(stop.number, _how_to_resume(loop))
    print(f"Finished at {loop.counters}: reached {budget}.", flush=True)
    return agent


def _build_envs(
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


def _prepare_agent(config: Config, spaces: Spaces, folder: Path) -> tuple["Agent", dict]:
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
    from dreamer.run import warm_up
    from dreamer.run.devices import SplitUpdate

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
    warm_up.warm_up_update(agent)
    if split:  # The warm-up has taken its update back on the first device alone.
        split.restart()
    if isinstance(launch.envs, Driver) and not config.offline:
        warm_up.warm_up_policy(launch.acting.agent, "train", config.envs)
    if launch.eval_envs and config.eval_eps:
        warm_up.warm_up_policy(launch.evaluating.agent, "eval", len(launch.eval_envs.workers))


def _wire(
    config: Config, launch: Launch, stop: StopRequest, callbacks: Callbacks, stack: contextlib.ExitStack
) -> "Loop":
    from dreamer.run.evaluator import Evaluator
    from dreamer.run.loop import Loop
    from dreamer.run.pipeline import Batches
    from dreamer.run.reporter import Reporter

    folder, agent, store, number = Path(config.logdir), launch.agent, launch.store, launch.number
    imported = store.steps
    archive = Archive(store, folder / "episodes", config.replay.keep_files)
    archive.load()
    counters = _resumed_counters(config, launch, archive)
    collector = _collector(config, launch, archive, counters, stop)
    sampler = data.training_sampler(config, agent, store, derive_seed(config, "batches", number))
    batches = stack.enter_context(contextlib.closing(Batches(sampler, launch.demos, config.workers == "thread")))
    logger = stack.enter_context(contextlib.closing(Logger(folder, number, callbacks)))
    progress = stack.enter_context(contextlib.closing(Progress(config, select_device(config).gpu)))
    videos = data.uniform_sampler(config, store, derive_seed(config, "videos", number))
    if config.workers == "thread":
        stack.enter_context(switching_promptly())
        # This thread is closed before the logger, to which it writes pictures.
        store.jobs = stack.enter_context(contextlib.closing(Background()))
    reporter = Reporter(config, agent, counters, logger, progress, videos, store.jobs)
    evaluator = Evaluator(config, launch.evaluating, launch.eval_envs, progress, stop) if launch.eval_envs else None
    parts = (collector, archive, batches, counters, reporter, evaluator, progress, store.jobs, stop, callbacks)
    return Loop(config, folder, agent, *parts, imported)


def _resumed_counters(config: Config, launch: Launch, archive: Archive) -> Counters:
    """Go on from the furthest point that any file shows, so that no curve ever runs backwards."""
    folder = Path(config.logdir)
    records = (launch.saved, last_line(folder))
    steps, seconds, cpu_seconds = (
        max(record.get(key, 0) for record in records) for key in ("agent_steps", "seconds", "cpu_seconds")
    )
    archive.total = max(archive.total, steps)
    counters = Counters(config, launch.saved, archive.total, seconds, cpu_seconds)
    counters.best_return = checkpoints.best_return(folder)
    if launch.number:
        print(f"Resuming at {counters}.", flush=True)
    if not launch.saved and counters.best_return is not None:
        warnings.warn(
            f"{folder} has no checkpoint but best.npz, so learning starts anew with what is left of the budget. "
            f"best.npz stays until an evaluation beats its {counters.best_return:.6g}.",
            stacklevel=2,
        )
    return counters


def _collector(config: Config, launch: Launch, archive: Archive, counters: Counters, stop: StopRequest) -> Collector:
    if config.offline:
        return Offline(archive, steps_per_round(config))
    if isinstance(launch.envs, Driver):
        streams, seed = stream_names(launch.number, range(config.envs)), derive_seed(config, "prefill", launch.number)
        if not launch.envs.thread:
            return DriverCollector(config, launch.envs, launch.agent.policy, archive.add, streams, seed)
        return ThreadCollector(
            config,
            Rounds(config, launch.envs, launch.acting.agent, streams, seed),
            launch.envs.thread,
            archive,
            refresh=lambda: launch.acting.refresh(counters.agent_steps),
            updates=lambda: counters.updates,
            stop=stop,
        )
    from dreamer.rollout.ray_workers import RayCollector

    return RayCollector(config, launch.envs, archive, launch.agent.policy_weights, lambda: counters.updates)


def _how_to_resume(loop: "Loop") -> str:
    return f"Saved {loop.folder} at {loop.counters}. Run the same command again to resume."


def _save_before_exit(loop: "Loop") -> None:
    """Runs on another thread, while the main one hangs in an environment's native code."""
    try:
        loop.save()
        message = _how_to_resume(loop)
    except (UserError, OSError) as error:
        message = f"Error: {error}"
    print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def _explaining_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. The last checkpoint is intact: free some space."
        ) from None
