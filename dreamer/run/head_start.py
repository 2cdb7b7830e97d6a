"""Learning while XLA compiles the update, which on a CPU takes longer than all the rest of a start."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dreamer.agents.base import Agent
from dreamer.backend.compiled import Compiled
from dreamer.run.warm_up import dummy_batch

PLAIN_UPDATES = 100  # The two programs round differently. A fixed count, unlike a time, lets a seed repeat its run.


class HeadStart:
    """An update that is a plain graph at first, while another core compiles the same function."""

    def __init__(self, agent: Agent, compiled: Compiled) -> None:
        self._compiled, self._calls = compiled, 0
        thread = ThreadPoolExecutor(1)
        self._compiling = thread.submit(compiled.rehearsal(agent.variables().values(), dummy_batch(agent)))
        thread.shutdown(wait=False)
        self._plain = agent.compile(agent.plain_update, agent.batch_signature())

    def __call__(self, batch: Any) -> Any:
        self._calls += 1
        if self._calls <= PLAIN_UPDATES:
            return self._plain(batch)
        self._compiling.result()
        return self._compiled(batch)
