"""Refusing sizes that cannot fit into memory, before anything is allocated or written."""

import contextlib
import resource
import warnings
from pathlib import Path

import psutil

from dreamer.common.errors import UserError
from dreamer.config import Config

BATCHES_IN_FLIGHT = 4  # Those that are decoded ahead, the one in use, and its copy as tensors.
PRIORITY_BYTES = 48  # For each slot: its nodes in two trees, and where its row is.


def memory_limit() -> int:
    """The bytes that this process can have: the machine's, within `ulimit -v` and a container's limit."""
    limits = [psutil.virtual_memory().total + psutil.swap_memory().total, resource.getrlimit(resource.RLIMIT_AS)[0]]
    with contextlib.suppress(OSError, ValueError):  # There is no cgroup file, or it says "max".
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limit for limit in limits if limit != resource.RLIM_INFINITY)


def check_memory(config: Config, row_bytes: int) -> None:
    """Each figure is a lower bound, so no run that would fit is refused."""
    replay, rssm, limit = config.replay, config.rssm, memory_limit()
    rows = config.dataset.batch * (config.dataset.length + config.frame_stack - 1)
    needs = {"dataset.batch and dataset.length": BATCHES_IN_FLIGHT * rows * row_bytes}
    if replay.pick == "queue":  # Its batches are never drawn ahead.
        needs = {"envs and dataset.length": 2 * rows * row_bytes}
    if replay.pick == "priority":
        needs["replay.capacity"] = PRIORITY_BYTES * replay.capacity
    if config.agent == "dreamer":
        states = rows + rows // config.imag_every * config.imag_horizon
        state_bytes = 2 * (rssm.deter + rssm.stoch * max(rssm.discrete, 1))  # In 16 bits.
        needs["dataset.batch, dataset.length, imag_horizon and the rssm's sizes"] = states * state_bytes
        if rssm.core == "gru":  # Its float32 kernel, and the optimiser's two moments.
            needs["rssm.deter and rssm.hidden"] = 3 * 4 * (rssm.deter + rssm.hidden) * 3 * rssm.deter
    for settings, size in needs.items():
        if size > limit:
            raise UserError(
                f"This run needs at least {size / 1e9:,.1f} GB for its {settings}, "
                f"and this process can have {limit / 1e9:,.1f} GB. Choose smaller values."
            )
    if min(replay.max_gb * 1e9, min(replay.capacity, config.steps) * row_bytes) > limit:
        warnings.warn(
            f"Unless its rows compress well, the replay will outgrow the {limit / 1e9:,.1f} GB that this process can "
            "have. Lower replay.max_gb.",
            stacklevel=2,
        )
