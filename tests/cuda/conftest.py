import importlib.util
import os
import subprocess
from pathlib import Path

import pytest

from mutfuzz.backends.tvm.targets.cuda import emulator, toolchain
from mutfuzz.backends.tvm.targets.cuda.emulator import build
from mutfuzz.runner.sandbox import Limits, Sandbox

STANDIN = Path(__file__).with_name("standin")
LISTING = "GPU 0: Stand-in Laptop GPU (UUID: GPU-0123)"


def pytest_runtest_setup(item):
    if not importlib.util.find_spec("cuda") and item.path.name != "test_emulator.py":
        pytest.skip("needs the cuda extra")


class Driver:
    """The stand-in for NVIDIA's driver. A process that has `environment` sees one GPU."""

    def __init__(self, folder):
        self._log, self._fault = folder / "log", folder / "fault"
        library, smi = folder / "libcuda.so.1", folder / "nvidia-smi"
        includes = [toolchain.wheel_file("include"), Path(emulator.__file__).with_name("machine")]
        command = [build.compiler(), "-std=c++17", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library]
        subprocess.run([*command, *(f"-I{path}" for path in includes), STANDIN / "driver.cc", "-ldl"], check=True)
        smi.write_text(f"#!/bin/sh\necho '{LISTING}'\n")
        smi.chmod(0o755)
        (folder / "standin-1.dist-info").mkdir()
        (folder / "standin-1.dist-info/METADATA").write_text("Name: standin\nVersion: 1\n")
        (folder / "standin-1.dist-info/entry_points.txt").write_text("[tvm.backends]\nstandin = hook:register\n")
        self.environment = {
            "LD_PRELOAD": str(library),
            "PATH": f"{folder}:{os.environ['PATH']}",
            "PYTHONPATH": f"{folder}:{STANDIN}:{STANDIN.parents[2]}",
            "CUDA_VISIBLE_DEVICES": "0",
            "STANDIN_MACHINE": emulator.load()._name,
            "STANDIN_LIBRARIES": str(folder),
            "STANDIN_LOG": str(self._log),
            "STANDIN_FAULT": str(self._fault),
        }

    def reset(self, fault=""):
        self._log.write_text("")
        self._fault.write_text(fault)

    @property
    def events(self):
        return set(self._log.read_text().splitlines())


@pytest.fixture(scope="session")
def built_driver(tmp_path_factory):
    return Driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def driver(built_driver):
    built_driver.reset()
    return built_driver


@pytest.fixture(scope="session")
def warm_gpu_sandbox(built_driver):
    with Sandbox(("onnx", "export"), Limits(seconds=60), built_driver.environment) as shared:
        yield shared


@pytest.fixture
def gpu_sandbox(warm_gpu_sandbox, driver):
    warm_gpu_sandbox.refresh()
    return warm_gpu_sandbox


@pytest.fixture
def with_a_gpu(driver, monkeypatch):
    """Every process that starts from here on has the stand-in."""
    for name, value in driver.environment.items():
        monkeypatch.setenv(name, value)
    for folder in driver.environment["PYTHONPATH"].split(":"):  # workers get this process's path
        monkeypatch.syspath_prepend(folder)
