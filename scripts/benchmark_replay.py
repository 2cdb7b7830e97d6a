"""Load a run's newest episodes and time the sampler: python scripts/benchmark_replay.py RUN --steps 2e6"""

import argparse
import json
import statistics
import sys
import time
import timeit
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import psutil

from dreamer.common.errors import exit_status
from dreamer.envs.spaces import Spaces
from dreamer.replay.archive import Archive
from dreamer.replay.sampler import Sampler
from dreamer.replay.store import Store
from dreamer.storage import checkpoints


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--steps", type=float, default=2e6, help="the store's capacity")
    flags = parser.parse_args()
    row_type = Spaces.from_json(checkpoints.required(flags.run).meta["spaces"]).row_type()
    memory, start = psutil.Process().memory_info().rss, time.perf_counter()
    store = Store(row_type, int(flags.steps), float("inf"))
    Archive(store, flags.run / "episodes").load()
    results = {"steps": store.steps, "load_s": time.perf_counter() - start}
    results["memory_gb"] = (psutil.Process().memory_info().rss - memory) / 1e9

    sampler = Sampler(store, 16, 50, "episodes", prioritize_ends=True, seed=0)  # As in the atari preset.
    times = timeit.repeat(lambda: sampler.decode(sampler.draw()), number=1, repeat=300)
    results["batch_ms"] = 1000 * statistics.median(times)
    print(json.dumps({name: round(value, 3) for name, value in results.items()}))


if __name__ == "__main__":
    sys.exit(exit_status(main))
