"""Run by test_ray.py: workers fail in three ways on one Ray. They act at random, so none needs TensorFlow."""

import contextlib
import json
import sys
import time
import types
from pathlib import Path

from dreamer import UserError, load_config
from dreamer.common.files import atomic_write
from dreamer.replay.archive import Archive
from dreamer.replay.store import Store
from dreamer.rollout.ray_cluster import connected
from dreamer.run.build import build_driver


def collect(fault, at):
    """Two rounds of one worker, or the error that ends them."""
    from dreamer.rollout.ray_workers import Parts, RayCollector, RayWorkers

    settings = {"task": "tests.tasks:Faulty", "env_kwargs": {"fault": fault, "at": at}, "replay.states": False}
    config = load_config(["gym"], settings)
    parts = Parts(
        driver=lambda job, stack: build_driver(config, "train", job.envs, job.launch, None, stack),
        policy=lambda job, spaces: types.SimpleNamespace(row_type=spaces.row_type(), policy=None),
        seed=lambda job: job.restart,
    )
    with contextlib.closing(RayWorkers(config, 0, [range(1)], parts)) as workers:
        archive = Archive(Store(workers.spaces.row_type(), 1000, 1e9), Path(sys.argv[1]))
        impatient = config.replace({"worker_timeout": 3.0}) if fault == "hang" else config
        collector = RayCollector(impatient, workers, archive, weights=dict, updates=int)
        try:
            while archive.total < 64:
                workers.ready(timeout=300)  # Starting may take longer than a round is given.
                collector.start(random=True)
                collector.finish()
        except UserError as error:
            return str(error)
    return f"{archive.total} steps"


if __name__ == "__main__":
    with connected("", cpus=1):
        said = [collect("raise", 3), collect("exit", 3), collect("hang", 50)]
        with atomic_write(Path(sys.argv[1], "said.json")) as file:  # Ray prints its own messages.
            file.write(json.dumps(said).encode())
        time.sleep(600)
