"""The memory and the cores that this process may use, on a laptop, in a container or in a scheduler's job."""

import contextlib
import ctypes
import math
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from dreamer.common.errors import UserError

if sys.platform == "win32":  # Runs rely on POSIX signals, process groups and resource limits.
    raise UserError("dreamer does not run on Windows itself. Install it under WSL, which `wsl --install` sets up.")

import resource

MEMBERSHIPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limit() -> int:
    """The bytes that this process can have: the machine's, within `ulimit -v` and the limits of its cgroups."""
    limits = [psutil.virtual_memory().total + psutil.swap_memory().total, resource.getrlimit(resource.RLIMIT_AS)[0]]
    for group in _cgroups("memory"):
        limits += _numbers(group, "memory.max") + _numbers(group, "memory.limit_in_bytes")
    return min(limit for limit in limits if limit > 0)


def usable_cores() -> int:
    """The cores that this process may use: its affinity, within the quotas of its cgroups and OMP_NUM_THREADS."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _cgroups("cpu"):
        if share := _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            limits.append(math.ceil(share[0] / share[1]))
    with contextlib.suppress(ValueError):  # Ray and schedulers share out a machine with this variable.
        limits.append(int(os.environ.get("OMP_NUM_THREADS", "")))
    return min(limit for limit in limits if limit > 0)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of all above it, since a limit on any of them holds.

    Version 1 has one tree for each controller, and version 2 has one for all, whose list of controllers is empty.
    """
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, group = CGROUPS / controller if controllers else CGROUPS, Path(name.lstrip("/"))
            yield from (root / place for place in (group, *group.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """The numbers in these files, or none if a file is missing or says `max`."""
    try:
        return [int(word) for file in files for word in (group / file).read_text().split()]
    except (OSError, ValueError):
        return []


def keep_freed_memory() -> None:
    """Have glibc reuse blocks of up to 64 MB. Mapping XLA's scratch memory anew can take a fifth of each update."""
    if platform.libc_ver()[0] == "glibc":
        top_pad, mmap_threshold = -2, -3  # As malloc.h numbers them.
        for option in (top_pad, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 64 << 20)
