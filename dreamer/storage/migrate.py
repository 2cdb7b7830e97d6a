"""The past."""

from typing import Any

import numpy as np


def checkpoint(arrays: dict[str, np.ndarray], meta: dict[str, Any], agent: Any) -> tuple[dict[str, np.ndarray], dict]:
    return {"progress": np.float32(min(1, meta["agent_steps"] / agent.config.steps)), **arrays}, meta
