"""Where a study's runs execute: on shares of this machine, or on a Ray cluster."""

import ctypes
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dreamer.backend import nvidia
from dreamer.common.machine import usable_cores
from dreamer.study.logs import HEADER

PR_SET_PDEATHSIG = 1


def train_command(flags: Sequence[str]) -> list[str]:
    return [sys.executable, str(Path(__file__).parents[1] / "train.py"), *flags]


def start_run(flags: Sequence[str], log: Path, variables: Mapping[str, str], cores: Sequence[int] = ()) -> Any:
    """Start a training process. If this process dies, even by kill -9, the run is told to save and end."""
    prctl = getattr(ctypes.CDLL(None), "prctl", None)  # Only Linux has this call, or pins a process to cores.

    def prepare() -> None:
        if prctl:
            prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
        if cores:
            os.sched_setaffinity(0, cores)

    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab", buffering=0) as output:
        output.write(HEADER)
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        return subprocess.Popen(train_command(flags), env=variables, preexec_fn=prepare, process_group=0, **streams)


def visible_gpus(variables: Mapping[str, str]) -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in variables:
        return [name for name in variables["CUDA_VISIBLE_DEVICES"].split(",") if name not in ("", "-1")]
    return [name for name in nvidia.query("uuid") if name.startswith("GPU-")]


class LocalPool:
    """Runs `size` jobs at a time: by default one per GPU, or else per core. Each gets a GPU and a share of cores."""

    def __init__(self, size: int | None, runs: int, variables: Mapping[str, str]) -> None:
        self._variables, self._gpus = variables, visible_gpus(variables)
        self._cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        self.size = max(1, min(runs, size or len(self._gpus) or usable_cores()))
        self._threads = max(1, usable_cores() // self.size)
        self._processes: dict[int, subprocess.Popen] = {}

    def start(self, slot: int, flags: Sequence[str], log: Path) -> None:
        variables = {**self._variables, "OMP_NUM_THREADS": str(self._threads)}
        if self._gpus:
            variables["CUDA_VISIBLE_DEVICES"] = self._gpus[slot % len(self._gpus)]
        cores = self._cores[slot % max(1, len(self._cores)) :: self.size]
        self._processes[slot] = start_run(flags, log, variables, cores)

    def status(self, slot: int) -> int | None:
        return self._processes[slot].poll()

    def stop(self, slot: int) -> None:
        self._processes[slot].terminate()


class RayPool:
    """Each run is a Ray task. Ray shares out the cluster, whose nodes must all see the study's folder."""

    def __init__(self, size: int | None, runs: int, cpus: float, gpus: float) -> None:
        import ray

        self.size, self._ray = max(1, min(runs, size or runs)), ray
        path = {"env_vars": {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}}
        self._task = ray.remote(num_cpus=cpus, num_gpus=gpus, runtime_env=path)(_run_to_end)
        self._results: dict[int, Any] = {}
        # Ray shows every GPU to a task that reserves none, so all runs would crowd onto the first.
        self._variables = {} if gpus else {"CUDA_VISIBLE_DEVICES": ""}
        if not gpus and ray.cluster_resources().get("GPU"):
            warnings.warn("The cluster has GPUs, and these runs use none. Add --ray_gpus 1.", stacklevel=2)

    def start(self, slot: int, flags: Sequence[str], log: Path) -> None:
        self._results[slot] = self._task.remote(flags, log.resolve(), Path.cwd(), self._variables)

    def status(self, slot: int) -> int | None:
        try:
            return self._ray.get(self._results[slot], timeout=0)
        except self._ray.exceptions.GetTimeoutError:
            return None
        except self._ray.exceptions.RayError:
            return 1

    def stop(self, slot: int) -> None:
        self._ray.cancel(self._results[slot])


def _run_to_end(flags: Sequence[str], log: Path, folder: Path, variables: Mapping[str, str]) -> int:
    os.chdir(folder)
    process = start_run(flags, log, {**os.environ, **variables})
    try:
        return process.wait()
    finally:  # Cancelling the task lets the run save.
        process.terminate()
        process.wait()
