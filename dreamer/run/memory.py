"""Refusing sizes that cannot fit into memory, before anything is allocated or written."""

import warnings

from dreamer.common.errors import UserError
from dreamer.common.machine import memory_limit
from dreamer.config import Config

BATCHES_IN_FLIGHT = 4  # Those that are decoded ahead, the one in use, and its copy as tensors.
PRIORITY_BYTES = 48  # For each slot: its nodes in two trees, and where its row is.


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
