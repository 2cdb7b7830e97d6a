"""One launch of a run: check everything, wire the parts together, resume, and run the loop."""

import contextlib
import dataclasses
import errno
from pathlib import Path
from typing import TYPE_CHECKING

from dreamer.backend.device import select_device
from dreamer.config import Config
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import EnvFactory
from dreamer.errors import Interrupted, UserError
from dreamer.replay.archive import Archive
from dreamer.replay.sampler import Sampler
from dreamer.replay.store import Store
from dreamer.rollout.collector import Collector, DriverCollector, Offline, stream_names
from dreamer.rollout.driver import Driver
from dreamer.run import data, transfer
from dreamer.run.build import build_agent, build_driver, build_ray_workers, check_names, derive_seed
from dreamer.run.counters import Counters
from dreamer.run.progress import Progress, summary
from dreamer.run.signals import StopRequest
from dreamer.storage import checkpoints
from dreamer.storage.folder import begin_launch, check_resumable, locked, read_launches
from dreamer.storage.logger import Logger, last_line

if TYPE_CHECKING:
    from dreamer.agents.base import Agent
    from dreamer.rollout.ray_workers import RayWorkers
    from dreamer.run.loop import Loop


@dataclasses.dataclass
class Launch:
    """What is ready before anything is written."""

    number: int
    factory: EnvFactory | None
    envs: "Driver | RayWorkers"
    agent: "Agent"
    saved: dict  # The `meta` of the checkpoint that it resumes, if any.
    store: Store
    demos: Sampler | None


def launch_run(config: Config, factory: EnvFactory | None = None) -> "Agent":
    """Start or resume the run in `config.logdir`. Nothing is written until the agent is known to work."""
    folder = Path(config.logdir)
    check_names(config)
    data.check_sources(config)
    check_resumable(folder, config)
    with contextlib.ExitStack() as stack:
        if existed := folder.exists():
            stack.enter_context(locked(folder))
        number = len(read_launches(folder))
        envs = _build_envs(config, number, factory, stack)
        agent, saved = _prepare_agent(config, envs.spaces, folder)
        print(summary(agent, select_device(config), folder), flush=True)
        if saved and Counters(config, saved, saved["agent_steps"], saved["seconds"]).finished():
            print("This run has spent its budget. Raise --steps or --max_minutes to go on.")
            return agent
        demos = data.build_demos(agent, derive_seed(config, "demos", number))
        launch = Launch(number, factory, envs, agent, saved, data.build_store(agent), demos)
        agent.trace()
        if not existed:
            stack.enter_context(locked(folder))
            if read_launches(folder):
                raise UserError(f"Another process has just started a run in {folder}.")

        stop = stack.enter_context(StopRequest())
        try:
            begin_launch(folder, config, number)
            loop = _wire(config, launch, stop, stack)
            budget = _run(loop)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise UserError(
                f"Cannot write to {folder}: {error.strerror}. The last checkpoint is intact: free some space."
            ) from None

    where = f"{loop.counters.agent_steps:,} agent steps and {loop.counters.updates:,} updates"
    if budget is None:
        raise Interrupted(stop.number, f"Saved {folder} at {where}. Run the same command again to resume.")
    print(f"Finished at {where}: reached {budget}.", flush=True)
    return agent


def _build_envs(
    config: Config, launch: int, factory: EnvFactory | None, stack: contextlib.ExitStack
) -> "Driver | RayWorkers":
    if config.workers == "ray":
        return build_ray_workers(config, launch, factory, stack)
    count = 1 if config.offline else config.envs  # Offline, the one is only asked for its spaces.
    return build_driver(config, "train", range(count), launch, factory, stack)


def _prepare_agent(config: Config, spaces: Spaces, folder: Path) -> tuple["Agent", dict]:
    """The agent with the right weights, and the `meta` of the checkpoint that it resumes, if any."""
    agent = build_agent(config, spaces)
    if checkpoint := checkpoints.newest(folder):
        if Spaces.from_json(checkpoint.meta["spaces"]).row_type() != spaces.row_type():
            raise UserError(f"The environment's observations or actions are not those of {folder}. Use a new --logdir.")
        checkpoints.restore(agent.variables(), checkpoint.arrays, folder)
    elif config.init_from:
        transfer.initialise(agent)
    transfer.freeze(agent)
    return agent, checkpoint.meta if checkpoint else {}


def _wire(config: Config, launch: Launch, stop: StopRequest, stack: contextlib.ExitStack) -> "Loop":
    from dreamer.run.loop import Loop
    from dreamer.run.pipeline import Batches
    from dreamer.run.reporter import Reporter

    folder, agent, store, number = Path(config.logdir), launch.agent, launch.store, launch.number
    imported = store.steps
    archive = Archive(store, folder / "episodes", config.replay.keep_files)
    archive.load()
    # Go on from the furthest point that any file shows, so that no curve ever runs backwards.
    records = (launch.saved, last_line(folder))
    archive.total = max(archive.total, *(record.get("agent_steps", 0) for record in records))
    counters = Counters(config, launch.saved, archive.total, max(record.get("seconds", 0.0) for record in records))
    if number:
        print(f"Resuming at {counters.agent_steps:,} agent steps and {counters.updates:,} updates.", flush=True)

    def eval_driver() -> Driver:
        return build_driver(config, "eval", range(min(config.envs, config.eval_eps)), number, launch.factory, stack)

    collector = _collector(config, launch, archive, counters)
    sampler = data.training_sampler(agent, store, derive_seed(config, "batches", number))
    batches = stack.enter_context(contextlib.closing(Batches(sampler, launch.demos)))
    logger = stack.enter_context(contextlib.closing(Logger(folder, number)))
    progress = stack.enter_context(contextlib.closing(Progress(config, select_device(config).gpu)))
    videos = data.uniform_sampler(agent, store, derive_seed(config, "videos", number))
    reporter = Reporter(agent, counters, logger, progress, videos, eval_driver)
    return Loop(config, folder, agent, collector, archive, batches, counters, reporter, progress, stop, imported)


def _collector(config: Config, launch: Launch, archive: Archive, counters: Counters) -> Collector:
    if config.offline:
        return Offline(archive, config.train_every)
    if isinstance(launch.envs, Driver):
        streams, seed = stream_names(launch.number, range(config.envs)), derive_seed(config, "prefill", launch.number)
        return DriverCollector(config, launch.envs, launch.agent.policy, archive.add, streams, seed)
    from dreamer.rollout.ray_workers import RayCollector

    return RayCollector(config, launch.envs, archive, launch.agent.policy_weights, lambda: counters.updates)


def _run(loop: "Loop") -> str | None:
    try:
        return loop.run()
    except Exception:
        # An environment's failure leaves the agent sound, so its work is kept. `save` refuses a broken one.
        with contextlib.suppress(UserError, OSError):
            loop.save()
        raise
