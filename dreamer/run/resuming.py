"""Where a launch goes on. After a hard kill, the metrics show steps whose rows and weights are gone."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dreamer.config import Config
from dreamer.replay.archive import Archive
from dreamer.run.counters import Counters
from dreamer.run.cpu import CpuClock
from dreamer.storage import logger

MIN_RATE_SHARE = 0.02  # Below this share of their first rates, optimisers hardly move.


def resume(
    config: Config, saved: Mapping[str, Any], progress: float, archive: Archive, clock: CpuClock
) -> tuple[Counters, dict[str, float]]:
    """Go back to what is on the disk. Returns the counters, and the metrics of the work that has to be redone.

    Steps count only if their rows are stored, and the loop makes up their updates. An on-policy learner cannot use
    old rows, so it goes back to its weights.
    """
    folder, saved_steps = Path(config.logdir), saved.get("agent_steps", 0)
    logged = logger.last_line(folder)
    steps, seconds, cpu_seconds = (
        max(saved.get(key, 0), logged.get(key, 0)) for key in ("agent_steps", "seconds", "cpu_seconds")
    )
    steps = max(steps, archive.total)
    archive.total = saved_steps if config.replay.pick == "queue" else max(saved_steps, archive.total)
    if logged.get("agent_steps", 0) > archive.total:
        logger.rewind(folder, archive.total)
    counters = Counters(config, saved, archive.total, seconds, lambda: cpu_seconds + clock.seconds(), progress)
    if saved and saved.get("schedule") != counters.to_json()["schedule"]:
        _warn_of_spent_rates(config, progress)
    redone = {"redone_steps": steps - saved_steps, "redone_seconds": round(seconds - saved.get("seconds", 0), 2)}
    return counters, redone if steps > saved_steps else {}


def _warn_of_spent_rates(config: Config, progress: float) -> None:
    if (share := 1 - progress * (1 - config.lr_decay_to)) < MIN_RATE_SHARE:
        warnings.warn(
            f"This run's learning rates have fallen to {share:.1%} of their start, and a larger budget does not raise "
            "them, so it will learn next to nothing. To go on from its weights with a fresh schedule, use "
            f"--logdir NEW --init_from {config.logdir} --init_parts agent.",
            stacklevel=2,
        )
