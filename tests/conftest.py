import os

import hypothesis

from dreamer.backend.device import start_tensorflow

# Under `pytest -n`, each worker keeps to one core, so that their thread pools do not compete.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})

start_tensorflow()
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--sabotage",
        choices=["removed", "flipped"],
        help="break each learner's update in tests/test_learning.py, whose tasks must then be left unsolved",
    )
