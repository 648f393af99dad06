"""The default number of jobs, on a large machine whose cgroups are made up."""

from types import SimpleNamespace

import proclimits
import pytest

from mutfuzz.runner.machine import default_jobs


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Give a function that lays out the kernel's files for 64 cores and 1 TB, with this process in some cgroups."""
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1 << 40))
    for constant, name in {
        "_PROC_SELF_CGROUP": "membership",
        "_PROC_SELF_MOUNTINFO": "mounts",
        "_SYS_CPU_ONLINE": "online",
    }.items():
        monkeypatch.setattr(f"proclimits._cgroup.{constant}", tmp_path / name)

    def lay_out(membership, limits):
        files = {"membership": membership, "online": "0-63", "memory.current": 0, "memory/memory.usage_in_bytes": 0}
        mounts = []
        for line in membership.splitlines():
            _, controllers, group = line.split(":")
            mount = tmp_path / controllers.partition(",")[0]
            is_in_a_container = group.startswith(("/docker", "/.."))  # the top of the mount is then its own group
            if not is_in_a_container:
                (mount / group.lstrip("/")).mkdir(parents=True, exist_ok=True)
            kind = f"cgroup cgroup rw,{controllers}" if controllers else "cgroup2 cgroup2 rw"
            mounts.append(f"30 25 0:26 {group if is_in_a_container else '/'} {mount} rw - {kind}")
        if ":memory:" in membership:
            del files["memory.current"]  # a controller belongs to one version of cgroups only
        for name, text in (files | limits | {"mounts": "\n".join(mounts)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        proclimits.clear_cache()

    yield lay_out
    proclimits.clear_cache()


@pytest.mark.parametrize(
    ("membership", "limits", "jobs"),
    [
        ("", {}, 64),
        ("0::/", {}, 64),
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"memory.max": 4 << 30, "cpu.max": "max 100000"}, 1),
        ("0::/slurm/job/step", {"slurm/job/step/cpu.max": "400000 100000"}, 4),
        ("0::/slurm/job/step", {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": 9 << 30}, 3),
        ("0::/slurm/job/step", {"slurm/job/step/memory.high": "max", "slurm/job/memory.high": 9 << 30}, 3),
        ("0::/slurm/job/step", {"slurm/other/cpu.max": "100000 100000"}, 64),
        ("0::/../..", {"cpu.max": "200000 100000"}, 2),
        ("4:cpu,cpuacct:/a/b\n3:memory:/c", {"cpu/a/cpu.cfs_quota_us": 500000, "cpu/a/cpu.cfs_period_us": 100000}, 5),
        ("4:cpu,cpuacct:/a/b\n3:memory:/c\n0::/", {"memory/c/memory.limit_in_bytes": 6 << 30}, 2),
        ("3:memory:/docker/abc", {"memory/memory.limit_in_bytes": 6 << 30}, 2),
    ],
)
def test_the_limits_are_those_of_this_process_and_the_groups_above_it(membership, limits, jobs, machine):
    machine(membership, limits)
    assert default_jobs() == jobs


def test_a_process_that_is_pinned_to_some_cores_uses_only_those(machine, monkeypatch):
    machine("0::/", {"cpu.max": "800000 100000"})
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(3))
    assert default_jobs() == 3
