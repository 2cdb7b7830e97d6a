"""Joining a launch's parts, and the files of its folder, into the loop."""

import contextlib
from pathlib import Path

from dreamer.backend.device import select_device
from dreamer.common.background import Background, switching_promptly
from dreamer.common.callbacks import Callbacks
from dreamer.config import Config
from dreamer.replay.archive import Archive
from dreamer.rollout.collector import Collector, DriverCollector, Offline, stream_names
from dreamer.rollout.driver import Driver
from dreamer.rollout.rounds import Rounds, ThreadCollector
from dreamer.run import data
from dreamer.run.build import derive_seed
from dreamer.run.counters import Counters, steps_per_round
from dreamer.run.cpu import CpuClock
from dreamer.run.evaluator import Evaluator
from dreamer.run.held_out import HeldOut
from dreamer.run.loop import Loop
from dreamer.run.on_data import Streaming
from dreamer.run.pipeline import Batches
from dreamer.run.preparation import Launch
from dreamer.run.progress import Progress
from dreamer.run.reporter import Reporter
from dreamer.run.resuming import resume
from dreamer.run.saving import Saver
from dreamer.run.signals import StopRequest
from dreamer.storage.logger import Logger


def wire(
    config: Config,
    launch: Launch,
    clock: CpuClock,
    stop: StopRequest,
    callbacks: Callbacks,
    stack: contextlib.ExitStack,
) -> Loop:
    folder, agent, store, number = Path(config.logdir), launch.agent, launch.store, launch.number
    imported = store.steps
    archive = Archive(store, folder / "episodes", config.replay.keep_files)
    archive.load(agent.spaces.reading.gaps)
    streaming = Streaming(config, archive, agent.spaces, number) if launch.data else None
    imported = store.steps if streaming else imported
    if store.states and store.steps and (launch.saved.get("updates") or config.init_from):
        data.infer_states(config, agent, store, stop)
    counters, redone = resume(config, launch.saved, float(agent.progress), archive, clock)
    collector = streaming or _collector(config, launch, archive, counters, stop)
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
    if number:
        reporter.resumed(redone)
    evaluator = Evaluator(config, launch.evaluating, launch.eval_envs, progress) if launch.eval_envs else None
    saver = Saver(config, agent, archive, counters, callbacks)
    parts = (collector, archive, batches, counters, reporter, evaluator, progress, saver, stop, callbacks)
    held_out = HeldOut(agent, launch.data.held_out()) if launch.data and config.agent == "dreamer" else None
    return Loop(config, agent, *parts, imported, held_out)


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

    assert launch.envs
    return RayCollector(config, launch.envs, archive, launch.agent.policy_weights, lambda: counters.updates)
