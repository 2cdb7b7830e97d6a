"""One launch of a run: check everything, wire the parts together, resume, and run the loop."""

import contextlib
import errno
from pathlib import Path
from typing import TYPE_CHECKING

from dreamer.config import Config
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import EnvFactory
from dreamer.errors import Interrupted, UserError
from dreamer.replay.archive import Archive
from dreamer.replay.sampler import Sampler
from dreamer.replay.store import Store
from dreamer.rollout.collector import Collector
from dreamer.rollout.driver import Driver
from dreamer.run import checkpoints, transfer
from dreamer.run.build import build_agent, build_driver, check_names, derive_seed
from dreamer.run.counters import Counters
from dreamer.run.device import select_device
from dreamer.run.folder import begin_launch, check_resumable, locked, read_launches
from dreamer.run.logger import Logger, last_line
from dreamer.run.progress import Progress, summary
from dreamer.run.signals import StopRequest

if TYPE_CHECKING:
    from dreamer.agents.model_based import Dreamer
    from dreamer.run.loop import Loop


def launch_run(config: Config, factory: EnvFactory | None = None) -> "Dreamer":
    """Start or resume the run in `config.logdir`. Nothing is written until the agent is known to work."""
    folder = Path(config.logdir)
    check_names(config)
    check_resumable(folder, config)
    with contextlib.ExitStack() as stack:
        if existed := folder.exists():
            stack.enter_context(locked(folder))
        launch = len(read_launches(folder))
        driver = build_driver(config, "train", config.envs, launch, factory, stack)
        agent, saved = _prepare_agent(config, driver.spaces, folder)
        print(summary(agent, select_device(config), folder), flush=True)
        if saved and Counters(config, saved, saved["agent_steps"], saved["seconds"]).finished():
            print("This run has spent its budget. Raise --steps or --max_minutes to go on.")
            return agent
        agent.trace()
        if not existed:
            stack.enter_context(locked(folder))
            if read_launches(folder):
                raise UserError(f"Another process has just started a run in {folder}.")

        stop = stack.enter_context(StopRequest())
        try:
            begin_launch(folder, config, launch)
            loop = _wire(config, agent, saved, driver, launch, factory, stop, stack)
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


def _prepare_agent(config: Config, spaces: Spaces, folder: Path) -> tuple["Dreamer", dict]:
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


def _wire(
    config: Config,
    agent: "Dreamer",
    saved: dict,
    driver: Driver,
    launch: int,
    factory: EnvFactory | None,
    stop: StopRequest,
    stack: contextlib.ExitStack,
) -> "Loop":
    from dreamer.run.loop import Loop
    from dreamer.run.pipeline import Batches
    from dreamer.run.reporter import Reporter

    folder, replay = Path(config.logdir), config.replay
    store = Store(agent.spaces.row_type(), replay.capacity, replay.max_gb * 1e9)
    archive = Archive(store, folder / "episodes", replay.keep_files)
    archive.load()
    # Go on from the furthest point that any file shows, so that no curve ever runs backwards.
    records = (saved, last_line(folder))
    archive.total = max(archive.total, *(record.get("agent_steps", 0) for record in records))
    counters = Counters(config, saved, archive.total, max(record.get("seconds", 0.0) for record in records))
    if launch:
        print(f"Resuming at {counters.agent_steps:,} agent steps and {counters.updates:,} updates.", flush=True)

    def sampler(purpose: str) -> Sampler:
        shape, seed = config.dataset, derive_seed(config, purpose, launch)
        return Sampler(store, shape.batch, shape.length, replay.pick, replay.prioritize_ends, seed)

    def eval_driver() -> Driver:
        return build_driver(config, "eval", min(config.envs, config.eval_eps), launch, factory, stack)

    collector = Collector(config, driver, agent.policy, archive, launch, derive_seed(config, "prefill", launch))
    batches = stack.enter_context(contextlib.closing(Batches(sampler("batches"), agent.batch_signature())))
    logger = stack.enter_context(contextlib.closing(Logger(folder, launch)))
    progress = stack.enter_context(contextlib.closing(Progress(config, select_device(config).gpu)))
    reporter = Reporter(agent, counters, logger, progress, sampler("videos"), eval_driver)
    return Loop(config, folder, agent, collector, archive, batches, counters, reporter, progress, stop)


def _run(loop: "Loop") -> str | None:
    try:
        return loop.run()
    except Exception:
        # An environment's failure leaves the agent sound, so its work is kept. `save` refuses a broken one.
        with contextlib.suppress(UserError, OSError):
            loop.save()
        raise
