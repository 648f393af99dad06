"""What this machine, or the container on it, has to offer."""

import contextlib
import ctypes
import math
import os
import subprocess
from pathlib import Path

import psutil

from mutfuzz.support.log import dropping

_MEMORY_PER_JOB = 3 << 30  # the seeds, the warm compiler, and room for a test


def _limit(*files: Path) -> float:
    """The first number of a cgroup's files over the second, if there is one."""
    with contextlib.suppress(OSError, ValueError):
        numbers = [float(word) for file in files for word in file.read_text().split()]
        if numbers[0] > 0:
            return numbers[0] / (numbers[1] if len(numbers) > 1 else 1)
    return math.inf


def _groups(mount: Path, membership: Path, controller: str) -> list[Path]:
    """The folders whose limits bind this process: its own cgroup's and those above it, in version 1 and 2.

    In a container the top of a mount may be the process's own group. The folders below it are then missing.
    """
    own = {"": "/", controller: "/"}  # version 2 names no controller
    with dropping("no cgroup is known", OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own |= dict.fromkeys(controllers.split(","), path)
    folders = []
    for name in ("", controller):
        group = Path(own[name].lstrip("/"))
        folders += [mount / name / folder for folder in (group, *group.parents) if ".." not in folder.parts]
    return folders


def default_jobs(cgroup: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """One job for each core that may be used, as far as memory allows."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = min(
        min(_limit(group / "cpu.max"), _limit(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"))
        for group in _groups(cgroup, membership, "cpu")
    )
    memory = min(
        _limit(group / name)
        for group in _groups(cgroup, membership, "memory")
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes")
    )
    return max(1, int(min(cores, quota, min(memory, psutil.virtual_memory().total) / _MEMORY_PER_JOB)))


def visible_gpus() -> list[str]:
    """Values for CUDA_VISIBLE_DEVICES, one for each GPU, found without starting the driver here."""
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    everything = ",".join(str(i) for i in range(sum(line.startswith("GPU ") for line in listing.splitlines())))
    return [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", everything).split(",") if name not in ("", "-1")]


def release_free_memory() -> None:
    """Left alone, glibc keeps what a passing whole network took, for as long as the process lives."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
