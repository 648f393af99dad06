"""Compiling for CUDA, and choosing where it runs, on a machine without a GPU."""

from dataclasses import replace

import pytest
import torch
from torch import nn

from mutfuzz.backends.registry import target_of
from mutfuzz.backends.tvm import errors
from mutfuzz.backends.tvm.targets.cuda import devices, toolchain
from mutfuzz.campaign.run import run_campaign
from mutfuzz.campaign.settings import load_settings
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import RUNTIME, Device, Symptom, Verdict
from mutfuzz.runner.machine import visible_gpus
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died
from mutfuzz.support.raised import Raised
from tests.cuda import models
from tests.helpers import graph
from tests.simulated import SimulatedPool

without_a_gpu = pytest.mark.skipif(bool(visible_gpus()), reason="is about a machine without a GPU")
EMULATED = Config("onnx", 2, target="cuda", device="emulated")


@pytest.fixture
def model(tmp_path):
    return models.saved(models.healthy(), tmp_path / "model.pt")


@without_a_gpu
@pytest.mark.parametrize(("wish", "device", "verdict"), [("auto", "emulated", "pass"), ("none", "none", "not-run")])
def test_each_result_says_where_it_ran(cli, warm, model, wish, device, verdict):
    run = cli(
        "check", model, "--route", "onnx", "--opt", 0, "--target", "cuda", "--target", "cpu", "--device", wish, "--json"
    )
    assert [(r["device"], r["verdict"]) for r in run.json["results"]] == [(device, verdict), ("cpu", "pass")]


@without_a_gpu
@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--device", "gpu"], "--device gpu: "),
        (["--device", "emulator"], "emulated"),
        (["--device", "none", "--device", "emulated"], "--device: give one value"),
        (["--target", '{"kind": "cuda", "arch": "sm_11"}'], "sm_11"),
    ],
)
def test_a_device_or_architecture_that_is_not_there_is_the_users_mistake(cli, warm, model, flags, complaint):
    run = cli("check", model, "--target", "cuda", *flags)
    assert (run.status, complaint in run.err) == (2, True)


@without_a_gpu
def test_without_a_cxx_compiler_kernels_are_only_compiled(monkeypatch):
    def no_compiler():
        raise devices.emulator.EmulatorUnavailable("needs a C++ compiler")

    monkeypatch.setattr(devices.emulator, "load", no_compiler)
    monkeypatch.setattr(devices, "_emulator_problem", devices._emulator_problem.__wrapped__)
    assert devices.choose("auto", "sm_90") == "none"
    with pytest.raises(devices.NoDevice, match=r"C\+\+ compiler"):
        devices.choose("emulated", "sm_90")


def test_the_device_is_not_stored():
    assert Config.read(EMULATED.record()) == Config("onnx", 2, target="cuda")


@pytest.mark.parametrize("config", [EMULATED.but(opt=0), EMULATED, EMULATED.but(dynamic=True)], ids=Config.flags)
def test_a_convolution_passes_on_the_emulator(sandbox, config):
    outcome = sandbox.test(graph(nn.Conv2d(4, 4, 3), nn.ReLU()), config)
    assert (outcome.verdict, outcome.device) == ("pass", "emulated")


def test_a_launch_beyond_the_limits_is_a_finding_without_any_device(sandbox):
    target = '{"kind": "cuda", "max_num_threads": 2048, "max_threads_per_block": 2048}'
    outcome = sandbox.test(graph(nn.Tanh(), shape=(1, 4, 64, 64)), Config("onnx", 2, target=target, device="none"))
    assert (outcome.verdict, outcome.stage) == ("crash", "codegen")
    assert "launch size beyond the limit: threadIdx.x is 2048" in outcome.message


@pytest.mark.parametrize(
    ("body", "complaint"),
    [("y[0] = nowhere;", "nowhere"), ("__shared__ float s[20000]; s[y[1]] = y[2]; y[0] = s[y[3]];", "shared")],
)
def test_what_nvrtc_refuses_is_refused_in_a_hurry_too(body, complaint):
    with pytest.raises(RuntimeError, match=rf"(?s)NVRTC.*{complaint}"):
        toolchain.check(f'extern "C" __global__ void kernel(int* y) {{ {body} }}', "sm_90", hurry=True)


def test_what_the_emulator_lacks_is_not_run_with_the_reason():
    outcome = errors.read(Raised("NotEmulated", "the emulator lacks tensor cores"))
    assert (outcome.verdict, "tensor cores" in outcome.message) == ("not-run", True)


def test_the_emulators_slowness_is_no_timeout(sandbox, monkeypatch):
    def hang(*_, **__):
        raise Died(RUNTIME, Symptom.HUNG, "no result")

    sandbox.device(EMULATED)
    monkeypatch.setattr(sandbox, "call", hang)
    assert sandbox.test(models.healthy(), EMULATED).verdict == "not-run"
    assert sandbox.test(models.healthy(), Config("onnx")).verdict == "timeout"


@pytest.mark.parametrize(
    ("function", "x", "relative", "absolute"),
    [
        pytest.param(torch.tanh, torch.linspace(-3, 3, 50), 2**-11, 0, id="tanh"),
        pytest.param(torch.exp, torch.linspace(-20, 20, 50), 25 * 2**-23, 0, id="exp"),
        pytest.param(torch.log, torch.linspace(0.5, 2, 50), 0, 2**-21.41, id="log"),
        pytest.param(torch.sin, torch.linspace(-3.14, 3.14, 51), 0, 2**-21.41, id="sin"),
    ],
)
def test_the_errors_that_nvidia_documents_for_fast_math_are_tolerated(sandbox, function, x, relative, absolute):
    model = graph(function, shape=x.shape)
    model.inputs[next(iter(model.inputs))].copy_(x)

    def verdict(factor, target):
        actual = (function(x.double()) * (1 + factor * relative) + factor * absolute).float()
        return sandbox.call(jobs.compare, model, Config("onnx", target=target), [actual]).verdict

    assert (verdict(1, "cuda"), verdict(2000, "cuda")) == ("pass", "wrong-result")
    if function is torch.tanh:
        assert verdict(1, "cpu") == "wrong-result"


@pytest.mark.parametrize(
    ("function", "x"),
    [
        pytest.param(torch.exp, torch.linspace(-100, 0, 50), id="in the output"),
        pytest.param(lambda x: x.exp() * 1e30, torch.linspace(-100, 0, 50), id="scaled up"),
        pytest.param(lambda x: x.softmax(0).log(), torch.linspace(-100, 0, 50), id="under a logarithm"),
        pytest.param(lambda x: (x.exp() > 0).float() + x, torch.linspace(-100, 0, 50), id="compared"),
        pytest.param(lambda x: x * 2.0**100, 2.0 ** torch.arange(-130.0, -80), id="in the input"),
        pytest.param(lambda x: (x > 0).float() + x, 2.0 ** torch.arange(-130.0, 0, 2), id="compared in the input"),
    ],
)
def test_flushed_denormals_raise_no_false_alarm(sandbox, function, x):
    model, config = graph(function, shape=x.shape), EMULATED.but(route="export", opt=0)
    model.inputs[next(iter(model.inputs))].copy_(x)
    (expected,), (actual,) = sandbox.call(jobs.outputs, model, config, False)
    assert not torch.allclose(actual, expected, rtol=0.005, atol=0)
    assert sandbox.test(model, config).verdict == "pass"
    actual[-1] = 1.01 * actual[-1] + 0.01
    assert sandbox.call(jobs.compare, model, config, [actual]).verdict == "wrong-result"


class Machine(SimulatedPool):
    """Each test takes a second, and none of those for CUDA can be run."""

    def __init__(self, device):
        super().__init__()
        self.device = device

    def collect(self, seconds):
        ended = super().collect(seconds)
        for _, result in ended:
            result.devices = {"cuda": self.device}
            result.tested = [self._placed(replace(tested, seconds=1.0, failure=None)) for tested in result.tested]
        return ended

    def _placed(self, tested):
        if target_of(tested.config).is_host:
            return tested
        assert tested.config.device == self.device
        return replace(tested, device=self.device, verdict=Verdict.NOT_RUN, message="the emulator lacks tensor cores")


@pytest.mark.parametrize(("device", "share"), [("emulated", 0.2), ("gpu", 1 / 3), ("none", 0.03)])
def test_a_campaign_gives_cuda_its_share_and_counts_by_device_and_reason(tmp_path, device, share):
    (tmp_path / "run.yaml").write_text(f"device: {device}\nwhole-share: 0\nguided: false\n")
    settings = load_settings(tmp_path / "run.yaml", {"tests": 900, "corpus": tmp_path / "c", "workdir": tmp_path / "w"})
    result = run_campaign(settings, make_pool=lambda *_: Machine(Device(device)))
    assert result.devices[device] == pytest.approx(share * result.tests, abs=15)
    assert result.devices["cpu"] == result.tests - result.devices[device]
    assert result.not_run == {"the emulator lacks tensor cores": result.devices[device]}
