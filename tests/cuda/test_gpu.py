"""The path to a real GPU, against a stand-in for its driver. The tests marked `gpu` need the real thing."""

import shutil
import subprocess
import sys

import pytest
from torch import nn

import mutfuzz
from mutfuzz.backends.tvm.targets.cuda import toolchain
from mutfuzz.corpus.replay import Environment
from mutfuzz.model.config import Config
from mutfuzz.runner.machine import visible_gpus
from mutfuzz.runner.remote import jobs
from mutfuzz.support.errors import MutfuzzError
from tests.cuda import models
from tests.helpers import graph, real_defect

CUDA = Config("onnx", 2, target="cuda")
needs_gpu = pytest.mark.skipif(not visible_gpus(), reason="needs a CUDA device")


def for_arch(arch, **options):
    return CUDA.but(target=f'{{"arch": "{arch}", "kind": "cuda"}}', **options)


def test_the_stand_in_refuses_a_child_of_a_process_that_used_it(with_a_gpu, driver):
    script = """if True:
        import ctypes, os
        start = ctypes.CDLL("libcuda.so.1").cuInit
        start(0)
        os.wait() if os.fork() else start(0)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
    assert driver.events == {"initialized", "refused after a fork"}


def test_a_laptops_gpu_is_counted_once(with_a_gpu, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert visible_gpus() == ["0"]


@pytest.mark.parametrize("config", [CUDA, CUDA.but(route="export", opt=0), for_arch("sm_90a")], ids=Config.flags)
def test_kernels_reach_the_driver_from_a_forked_process(gpu_sandbox, driver, config):
    outcome = gpu_sandbox.test(models.healthy(), config)
    assert (outcome.verdict, outcome.device) == ("pass", "gpu")
    assert driver.events == {"initialized", "launched"}
    assert gpu_sandbox.call(jobs.devices) == ["Stand-in Laptop GPU"]


@pytest.mark.parametrize(("device", "verdict"), [("emulated", "pass"), ("none", "not-run")])
def test_the_gpu_is_left_alone_on_request(gpu_sandbox, driver, device, verdict):
    assert gpu_sandbox.test(models.healthy(), CUDA.but(device=device)).verdict == verdict
    assert driver.events == set()


def test_code_for_another_gpu_is_not_run(gpu_sandbox):
    assert gpu_sandbox.test(models.healthy(), for_arch("sm_80")).verdict == "not-run"
    with pytest.raises(MutfuzzError, match="is sm_90, and cannot run code for sm_80"):
        gpu_sandbox.call(jobs.validate, [for_arch("sm_80", device="gpu")])


@pytest.mark.parametrize(("fault", "words"), [("busy", "busy or unavailable"), ("ecc", "ECC")])
def test_a_fault_of_the_machine_is_no_finding_and_passes_with_it(gpu_sandbox, driver, fault, words):
    driver.reset(fault)
    outcome = gpu_sandbox.test(models.healthy(), CUDA)
    assert (outcome.verdict, words in outcome.message) == ("inconclusive", True)
    driver.reset()
    assert gpu_sandbox.test(models.healthy(), CUDA).verdict == "pass"


def test_an_illegal_address_is_a_finding_that_spoils_no_later_test(gpu_sandbox, driver):
    driver.reset("address")
    assert gpu_sandbox.test(models.healthy(), CUDA).verdict == "crash"
    driver.reset()
    assert gpu_sandbox.test(models.healthy(), CUDA).verdict == "pass"


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_serves_where_nvrtc_is_missing(monkeypatch):
    monkeypatch.setattr(toolchain.nvrtc, "is_installed", lambda: False)
    monkeypatch.setattr(toolchain, "_headers", toolchain._headers.__wrapped__)
    cubin = toolchain.cubin('extern "C" __global__ void by_nvcc(int* y) { *y = 1; }', "sm_90a")
    assert (toolchain.name(), cubin[:4], b"by_nvcc" in cubin) == ("nvcc", b"\x7fELF", True)


def test_libcudart_is_found_off_the_loaders_path(with_a_gpu):
    """TVM is first kept from loading its CUDA runtime, as it is where the loader misses that library."""
    script = """if True:
        import ctypes, sys
        sys.modules["torch"] = None  # it would load the library
        load = ctypes.CDLL.__init__
        def refuse(self, name, *rest, **more):
            if "tvm_runtime_cuda" in str(name):
                raise OSError("libcudart.so.13: cannot open shared object file")
            load(self, name, *rest, **more)
        ctypes.CDLL.__init__ = refuse
        import tvm
        ctypes.CDLL.__init__ = load
        from mutfuzz.backends.tvm.targets.cuda import devices
        assert not tvm.cuda().exist
        print(devices.choose("gpu", "sm_90"))
        print(*{line.split()[-1] for line in open("/proc/self/maps") if "cudart" in line})
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["gpu", str(toolchain.wheel_file("lib/libcudart.so.13").resolve())]


@real_defect
def test_replay_and_export_run_scripts_on_the_gpu(sandbox, driver, request):
    """But an overrun within the allocator's rounding is hidden there, which is not a fix."""
    wrong, overrun = (
        models.finding_of(sandbox, make) for make in (models.bias_added_twice, models.writes_past_its_output)
    )
    request.getfixturevalue("with_a_gpu")
    with Environment() as environment:  # as `export` makes it
        replayed = environment.replay(wrong)
        assert (replayed.change, replayed.device, driver.events) == ("still fails", "gpu", {"initialized", "launched"})
        replayed = environment.replay(overrun)
        assert (replayed.change, replayed.device) == ("still fails", "emulated")
        environment._device = "gpu"
        assert environment.replay(overrun).change == "not run"
        driver.reset("ecc")
        assert environment.replay(wrong).change == "not run"


def test_a_campaign_runs_on_the_gpu(with_a_gpu, driver, tmp_path):
    seed = models.saved(models.healthy(), tmp_path / "seed.pt")
    options = {"model": seed, "route": "onnx", "opt": 0, "whole_share": 0, "seed": 1, "jobs": 1}
    result = mutfuzz.fuzz(tests=2, target="cuda", corpus=tmp_path / "c", workdir=tmp_path / "w", **options)
    assert (result.devices, driver.events) == ({"gpu": 2}, {"initialized", "launched"})


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("opt", range(5))
def test_every_level_runs_on_a_real_gpu(sandbox, opt):
    sandbox.refresh()
    assert sandbox.test(graph(nn.Conv2d(4, 4, 3), nn.ReLU()), CUDA.but(opt=opt, device="gpu")).verdict == "pass"


@pytest.mark.gpu
@needs_gpu
@real_defect
def test_a_real_gpu_agrees_with_the_emulators_wrong_results(sandbox):
    sandbox.refresh()
    assert sandbox.test(models.bias_added_twice(), CUDA.but(device="gpu")).verdict == "wrong-result"
    power = sandbox.test(models.power_of_a_negative_number(), CUDA.but(route="export", device="gpu"))
    assert power.verdict == "wrong-result"
