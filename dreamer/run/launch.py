"""One launch of a run, step by step: check everything, prepare the parts, take the folder, and run the loop."""

import contextlib
import errno
import gc
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from dreamer.backend.device import check_device, explaining_device_errors, select_device
from dreamer.common.callbacks import Callbacks
from dreamer.common.errors import Interrupted, UserError
from dreamer.config import Config
from dreamer.config.parts import check_names
from dreamer.data.dataset import Dataset
from dreamer.data.folders import remove_copy
from dreamer.envs.suites import EnvFactory
from dreamer.replay.settings import on_data
from dreamer.run import cpu, data, preparation
from dreamer.run.counters import Counters
from dreamer.run.memory import check_memory
from dreamer.run.on_data import RunData
from dreamer.run.progress import summary
from dreamer.run.signals import StopRequest
from dreamer.storage.launches import next_number
from dreamer.storage.run_folder import begin_launch, check_resumable, locked, undo_first_launch
from dreamer.storage.trackers import chosen_trackers

if TYPE_CHECKING:
    from dreamer.agents.base import Agent
    from dreamer.run.loop import Loop


def launch_run(
    config: Config,
    factory: EnvFactory | None = None,
    callbacks: Callbacks | None = None,
    for_images: Callable[[], Config] | None = None,
    dataset: Dataset | None = None,
) -> "Agent":
    """Start or resume the run in `config.logdir`. Nothing is written until the agent is known to work.

    If a new run's observations turn out to hold pixels, it starts over with the config that `for_images` gives.
    """
    folder = Path(config.logdir)
    with cpu.counting() as clock, contextlib.ExitStack() as stack:
        check_names(config)
        trackers, callbacks = chosen_trackers(config), callbacks or Callbacks()
        data.check_sources(config)
        check_resumable(folder, config)
        if existed := folder.exists():
            stack.enter_context(locked(folder))
        number, env_stack = next_number(folder), stack.enter_context(contextlib.ExitStack())
        envs = eval_envs = run_data = None
        if on_data(config):
            run_data = RunData.of(config, dataset)
            spaces, config = run_data.spaces, config.replace({"logged": run_data.spaces.reading.logged()})
        else:
            config = data.with_logged(config)
            envs, eval_envs = preparation.build_envs(config, number, factory, env_stack)
            spaces = envs.spaces
        undecided = config.suite == "gym" and config.has_images == "auto" and not number
        if for_images and undecided and spaces.has_images:
            stack.close()
            return launch_run(for_images(), factory, callbacks, dataset=dataset)

        gc.collect()  # An earlier run's agent and replay are held in cycles, whose size Python does not see.
        check_memory(config, spaces.row_type().itemsize)
        check_device(config)
        with explaining_device_errors():
            agent, saved = preparation.restored_agent(config, spaces, folder)
        print(summary(agent, select_device(config), folder, run_data.describe() if run_data else ""), flush=True)
        for text in agent.spaces.warnings:
            warnings.warn(text, stacklevel=2)
        if saved and Counters(config, saved, saved["agent_steps"], saved["seconds"]).finished():
            agent.check_gradients(final=True)
            for tracker in trackers:  # A kill or an outage may have left it behind.
                stack.enter_context(tracker(config))
            print("This run has spent its budget. Raise --steps or --max_minutes to go on.")
            return agent
        launch = preparation.prepare(config, number, envs, eval_envs, agent, saved, run_data)
        if not existed:
            stack.enter_context(locked(folder))
            if next_number(folder):
                raise UserError(f"Another process has just started a run in {folder}.")

        from dreamer.run.wiring import wire  # It imports TensorFlow, which has only now been started quietly.

        stop = stack.enter_context(StopRequest())
        if config.workers in ("inline", "thread"):  # An environment that hangs in `step` may hang in `close` too.
            stack.callback(stop.unless_stuck, env_stack.close)
        with _explaining_full_disk(folder):
            begin_launch(folder, config, number, factory)
            if run_data:
                run_data.store()
            callbacks.members += [stack.enter_context(tracker(config)) for tracker in trackers]
            loop = wire(config, launch, clock, stop, callbacks, stack)
            stop.last_resort = lambda: _save_before_exit(loop)
            try:
                budget = loop.run()
            except UserError:
                if not number and not loop.has_begun():  # The corrected command must find the folder free.
                    remove_copy(folder)
                    undo_first_launch(folder)
                raise
        if budget is None:  # Raised within the stack, so that trackers learn how the run has ended.
            raise Interrupted(stop.number, _how_to_resume(loop))

    print(f"Finished at {loop.counters}: reached {budget}.", flush=True)
    return agent


def _how_to_resume(loop: "Loop") -> str:
    return f"Saved {loop.config.logdir} at {loop.counters}. Run the same command again to resume."


def _save_before_exit(loop: "Loop") -> None:
    """Runs on another thread, while the main one hangs in an environment's native code."""
    try:
        loop.saver.save()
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
