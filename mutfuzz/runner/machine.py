"""What this machine, or the container on it, has to offer."""

import contextlib
import ctypes
import os
import subprocess
from pathlib import Path

import proclimits
import psutil

_MEMORY_PER_JOB = 3 << 30  # the seeds, the warm compiler, and room for a test


def _usable_cores() -> float:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, proclimits.get_cpu_limit() or allowed)


def _usable_memory() -> int:
    """Return the tightest limit on this process's memory, in bytes.

    That includes a cgroup's `memory.high`, which proclimits leaves out: above it tests are throttled until they
    time out.
    """
    found = proclimits.describe()
    limits = [psutil.virtual_memory().total, found.raw_memory_limit]
    for group in found.memory_source.levels if found.memory_source else ():
        with contextlib.suppress(OSError, ValueError):  # the file is missing, or says "max"
            limits.append(int(Path(group, "memory.high").read_text()))
    return min(limit for limit in limits if limit)


def default_jobs() -> int:
    """Return one job for each core that may be used, as far as memory allows."""
    return max(1, int(min(_usable_cores(), _usable_memory() / _MEMORY_PER_JOB)))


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
