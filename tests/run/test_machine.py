"""The limits of containers and schedulers' jobs. Their cgroups are files in a test's folder."""

import os
import runpy

import pytest

from dreamer import UserError
from dreamer.common import machine

SLURM_2 = {
    "slurm/job_7/memory.max": "3000",
    "slurm/job_7/cpu.max": "250000 100000",
    "slurm/job_7/step_0/memory.max": "max",
    "slurm/job_7/step_0/cpu.max": "max 100000",
    "slurm/job_8/memory.max": "10",
}
SLURM_1 = {
    "memory/memory.limit_in_bytes": "9223372036854771712",
    "memory/job_7/memory.limit_in_bytes": "3000",
    "cpu/job_7/cpu.cfs_quota_us": "250000",
    "cpu/job_7/cpu.cfs_period_us": "100000",
    "cpu/job_7/step_0/cpu.cfs_quota_us": "-1",
    "cpu/job_7/step_0/cpu.cfs_period_us": "100000",
}
DOCKER_1 = {name.replace("job_7/", ""): text for name, text in SLURM_1.items() if "step_0" not in name}


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """A machine with 64 cores and no way to ask for the affinity, as on macOS."""
    monkeypatch.setattr(machine, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return tmp_path


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/", {"memory.max": "3000", "cpu.max": "250000 100000"}),
        ("0::/slurm/job_7/step_0", SLURM_2),
        ("5:cpuset:/\n4:memory:/job_7/step_0\n3:cpu,cpuacct:/job_7/step_0\n0::/", SLURM_1),
        ("4:memory:/docker/12ab\n3:cpu,cpuacct:/docker/12ab", DOCKER_1),  # The container sees its own as the root.
    ],
)
def test_the_least_limit_of_a_cgroup_and_those_above_it_holds(cgroups, memberships, files):
    for name, text in (files | {"cgroup": memberships}).items():
        (cgroups / name).parent.mkdir(parents=True, exist_ok=True)
        (cgroups / name).write_text(f"{text}\n")
    assert (machine.memory_limit(), machine.usable_cores()) == (3000, 3)


def test_without_cgroups_the_whole_machine_is_usable_unless_a_scheduler_shares_it_out(cgroups, monkeypatch):
    assert machine.memory_limit() > 1e9 and machine.usable_cores() == 64
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert machine.usable_cores() == 5


def test_windows_is_told_to_use_wsl(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    with pytest.raises(UserError, match="WSL"):
        runpy.run_path(machine.__file__)
