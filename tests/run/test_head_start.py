"""Updates that are made while XLA compiles."""

import numpy as np

from dreamer.run import head_start
from tests.helpers import VECTOR, changed, make_agent, random_batch, snapshot

LONG = {"steps": 1e6, "precision": "float32", "xla": "auto", "jit": True}


def test_compiling_beside_the_first_updates_leaves_no_trace_in_the_agent(monkeypatch):
    monkeypatch.setattr(head_start, "PLAIN_UPDATES", 2)
    agent = make_agent("debug", LONG, VECTOR)
    batch, start = random_batch(agent), snapshot(agent)
    assert agent.update.xla

    def updated(update, count):
        for name, variable in agent.variables().items():
            variable.assign(start[name])
        return [update(batch)[0].numpy() for _ in range(count)], snapshot(agent)

    update = head_start.HeadStart(agent, agent.update)
    metrics, weights = updated(update, 3)
    assert weights["model_opt.steps"] == 3
    plain_metrics, _ = updated(update._plain, 2)
    metrics_again, again = [*plain_metrics, agent.update(batch)[0].numpy()], snapshot(agent)
    assert np.array_equal(metrics, metrics_again) and not changed(weights, again)
