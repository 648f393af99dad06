import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from mutfuzz.campaign import cluster
from mutfuzz.campaign.tasks import Minimize, Setup
from mutfuzz.runner.sandbox import Limits
from mutfuzz.support.errors import MutfuzzError
from tests.helpers import MUTFUZZ, wait_for
from tests.test_campaign import status_of

distributed = pytest.importorskip("distributed")
DASK = str(Path(sys.executable).with_name("dask"))
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """A stock scheduler and two workers, each in a folder of its own. The second says that it has a GPU."""
    file = tmp_path_factory.mktemp("scheduler") / "scheduler.json"

    def start(*arguments):
        return subprocess.Popen(
            [DASK, *arguments, *LOOPBACK], cwd=tmp_path_factory.mktemp("dask"), stderr=subprocess.DEVNULL
        )

    processes = [start("scheduler", "--port", "0", "--scheduler-file", file)]
    try:
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for name, resources in (("plain", "SLOT=1"), ("graphics", "GPU=1")):
            processes.append(
                start("worker", address, "--name", name, "--nthreads", "1", "--no-nanny", "--resources", resources)
            )
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_worker_with_other_versions_is_refused_by_name(dask, monkeypatch):
    theirs = cluster.environment

    class Newer:
        """Here it reports another TVM; on the workers it is the real function."""

        def __call__(self):
            return {**theirs(), "tvm": "9.9"}

        def __reduce__(self):
            return getattr, (sys.modules[theirs.__module__], "environment")

    monkeypatch.setattr(cluster, "environment", Newer())
    with pytest.raises(MutfuzzError, match=r"worker plain is refused: it has tvm .*, not 9\.9"):
        cluster.DaskPool(Setup({}, Limits(), ()), dask[0], print)


def test_cuda_tests_wait_for_the_worker_with_a_gpu(dask):
    pool = cluster.DaskPool(Setup({}, Limits(), ()), dask[0], print)
    try:
        assert (pool.size, pool.has_gpu) == (2, True)
        assert pool._workers[pool._free(uses_gpu=True)]["name"] == "graphics"
    finally:
        pool.close()


def test_a_campaign_goes_on_when_a_worker_is_killed(dask, tmp_path):
    address, workers = dask
    source = "from torch import nn, randn\ndef build(): return nn.Sequential(nn.BatchNorm2d(4)), randn(2, 4, 5, 5)"
    (tmp_path / "mine.py").write_text(source)  # the workers cannot see this file
    command = [
        *MUTFUZZ,
        "fuzz",
        "--scheduler",
        address,
        "--model",
        "mine.py",
        "--route",
        "fx",
        "--opt",
        "0",
        "--target",
        "cpu",
        "--json",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as campaign:
        try:
            before = wait_for(lambda: (status := status_of(tmp_path)) and status.tests and status)
            os.kill(workers[0].pid, signal.SIGKILL)
            wait_for(lambda: (s := status_of(tmp_path)).workers == 1 and s.findings and s.tests > before.tests)
        finally:
            campaign.send_signal(signal.SIGINT)
        result = json.loads(campaign.communicate(timeout=60)[0])
    assert (campaign.returncode, before.workers, result["internal_errors"]) == (0, 2, 0)
    assert (tmp_path / result["new"][0]["path"] / "repro.py").exists()


def test_a_worker_that_stops_answering_loses_its_task_and_is_taken_back_later(dask, monkeypatch):
    monkeypatch.setattr(cluster, "_ANSWER_SECONDS", 10.0)
    with contextlib.closing(cluster.DaskPool(Setup({}, Limits(), ()), dask[0], print)) as pool:
        size, task = pool.size, Minimize(0, b"", b"", uses_gpu=True)
        os.kill(dask[1][1].pid, signal.SIGSTOP)
        try:
            pool.submit(task)
            ((_, lost),) = wait_for(lambda: pool.collect(0.2))
        finally:
            os.kill(dask[1][1].pid, signal.SIGCONT)
        assert (lost.cause.endswith("stopped answering"), pool.size) == (True, size - 1)
        wait_for(lambda: not pool.collect(0.2) and pool.size == size)
