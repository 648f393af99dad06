"""OpenCL, WebGPU, Arm, RISC-V and Metal, on the implementations that `make targets` installs."""

import json
import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn

import mutfuzz
from mutfuzz.backends import registry
from mutfuzz.backends.monitor import Monitor, Probe
from mutfuzz.campaign.mix import MixedSearch
from mutfuzz.campaign.settings import Settings
from mutfuzz.corpus.replay import Environment
from mutfuzz.dialects.torch.capture import capture
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import DRIVER, RUNTIME, Hint, Outcome, Symptom, Verdict
from mutfuzz.runner import excuses
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died, Sandbox
from mutfuzz.support.errors import MutfuzzError
from tests.cuda import models
from tests.helpers import Lambda, graph, real_defect, write_issue

SVE = registry.default().target("aarch64").variants[-1]
RUNS_ON = {"opencl": "oclgrind", "webgpu": "lavapipe", "aarch64": "qemu", "riscv64": "qemu", SVE: "qemu"}


@pytest.fixture(autouse=True)
def _installed(request):
    if "sandbox" in request.fixturenames:
        sandbox = request.getfixturevalue("sandbox")
        if any(sandbox.device(Config(target=target)) != "emulated" for target in RUNS_ON):
            pytest.skip("needs `make targets`, on a machine without such hardware")


def of(function, x):
    return capture(Lambda(function).eval(), (x,))


def minimized(model, folder, **options):
    path = models.saved(model, folder / "model.pt")
    (finding,) = mutfuzz.minimize(path, corpus=folder / "corpus", **{"route": "export", "opt": 2} | options).findings
    return finding


def run_alone(finding, **environment):
    """In a Python that cannot import mutfuzz."""
    program = "import runpy, sys; sys.modules['mutfuzz'] = None; runpy.run_path(sys.argv[1], run_name='__main__')"
    command = [sys.executable, "-c", program, Path(finding.path, "repro.py")]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("target", RUNS_ON)
def test_a_right_model_succeeds(sandbox, target, dynamic):
    model = graph(nn.Conv2d(4, 3, 3), nn.GELU(), nn.Softmax(1), shape=(2, 4, 5, 5))
    outcome = sandbox.test(model, Config("onnx", 2, target=target, dynamic=dynamic, guard=True))
    assert (outcome.verdict, outcome.device, outcome.runs_on) == ("pass", "emulated", RUNS_ON[target])


@pytest.mark.parametrize("target", ["aarch64", "riscv64"])
def test_calls_of_the_runtime_work_under_qemu(sandbox, target):
    model = graph(lambda x: torch.topk(x, 3)[0].sum(0, keepdim=True) + x.sort(1)[0][:, :3], shape=(3, 9))
    assert sandbox.test(model, Config("export", target=target)).verdict == "pass"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it takes this machine for the target")
def test_a_machine_of_the_targets_kind_needs_no_qemu():
    import numpy as np
    import tvm

    from mutfuzz.backends.tvm.targets.common import guests, processors

    compiler, emulator = processors.tools_for(tvm.target.Target("llvm"), "x86_64")
    x = tvm.te.placeholder((5,))
    library = tvm.tirx.build(tvm.te.create_prim_func([x, tvm.te.compute((5,), lambda i: x[i] * 2)]), "llvm")
    double, result = guests.load(library, compiler, emulator)["main"], tvm.runtime.empty((5,), "float32")
    with pytest.raises(RuntimeError, match="Expected 2 arguments"):
        double(result)
    double(tvm.runtime.tensor(np.arange(5, dtype="float32")), result)
    assert (emulator, result.numpy().tolist()) == ((), [0, 2, 4, 6, 8])


@pytest.mark.parametrize(
    ("target", "schedule"),
    [("aarch64", "vectorize"), ("riscv64", "vectorize:8"), ("opencl", "vectorize"), ("webgpu", "vectorize:16")],
)
def test_vectorized_kernels(sandbox, target, schedule):
    outcome = sandbox.test(
        graph(torch.relu, shape=(3, 8)), Config("onnx", target=target, schedule=schedule), Probe(firing=True)
    )
    assert (outcome.verdict, "pass:vectorize" in outcome.features) == ("pass", True)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it takes this machine for the target")
def test_the_guest_sees_a_write_just_past_a_tensor():
    import tvm

    from mutfuzz.backends.tvm.targets.common import guests

    kernel = (
        "@T.prim_func(s_tir=True)\ndef main(y: T.Buffer((3,), 'float32')):\n    for i in range(4):\n        y[i] = 1.0"
    )
    function = guests.load(tvm.tirx.build(tvm.script.from_source(kernel), "llvm"), "cc", ())["main"]
    with pytest.raises(guests.GuestFault):
        function(tvm.runtime.empty((3,), "float32"))


def test_a_cross_compiler_that_does_not_work_is_no_finding(sandbox, tmp_path):
    broken = tmp_path / "aarch64-linux-gnu-gcc"
    broken.write_text("#!/bin/sh\nexit 1\n")
    broken.chmod(0o755)
    with Sandbox((), env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}) as other:
        with pytest.raises(MutfuzzError, match="make targets"):
            other.call(jobs.validate, [Config(target="aarch64")])
        assert other.test(graph(torch.relu), Config("onnx", target="aarch64")).verdict == "inconclusive"


def test_metal_compiles_and_does_not_run(sandbox):
    outcome = sandbox.test(graph(nn.Linear(7, 8)), Config("onnx", 2, target="metal"))
    assert (outcome.verdict, outcome.device) == ("not-run", "none")


def test_a_large_model_goes_to_pocl(sandbox):
    outcome = sandbox.test(graph(nn.Conv2d(4, 16, 3), shape=(1, 4, 40, 40)), Config("onnx", 2, target="opencl"))
    assert (outcome.verdict, outcome.runs_on) == ("pass", "pocl")


@pytest.mark.parametrize(
    ("target", "function", "x", "verdict", "reason"),
    [
        ("opencl", torch.neg, torch.ones(3).half(), "not-run", "the device lacks float16"),
        ("opencl", torch.abs, torch.tensor([-1, 2, -3]).int(), "pass", ""),  # Oclgrind cannot, and PoCL can
        ("webgpu", torch.neg, torch.arange(3), "unsupported", "WGSL has no int64"),
        ("webgpu", lambda x: x**3.0, torch.linspace(-2, 2, 5), "inconclusive", "leaves `pow`"),
        ("webgpu", lambda x: torch.atan2(x, x.flip(0)), torch.tensor([0.0, 1, 0, -1, 0, 0]), None, ""),
        ("webgpu", torch.sin, torch.linspace(-3, 3, 50), "pass", ""),
    ],
)
def test_what_is_the_devices_own_is_no_finding(sandbox, target, function, x, verdict, reason):
    outcome = sandbox.test(of(function, x), Config("export", 2, target=target))
    assert outcome.verdict in ([verdict] if verdict else ["pass", "inconclusive"]), outcome.message
    assert reason in outcome.message


@pytest.mark.parametrize(
    ("second", "verdict", "confirmed_by"),
    [("pass", "inconclusive", ""), ("wrong-result", "wrong-result", "pocl"), ("not-run", "wrong-result", "")],
)
def test_one_implementation_checks_another(second, verdict, confirmed_by):
    def retest(probe):
        assert probe.not_on == "oclgrind"
        return Outcome(Verdict(second), runs_on="pocl")

    monitor = Monitor(probe=Probe(second_opinion=True), runs_on="oclgrind")
    wrong = Outcome(Verdict.WRONG_RESULT, RUNTIME, Symptom.VALUES)
    outcome = excuses.examined(wrong, monitor, None, retest)
    assert (outcome.verdict, outcome.confirmed_by) == (verdict, confirmed_by)
    assert excuses.examined(replace(wrong, hints={Hint.WATCHED}), monitor, None, retest).verdict == "wrong-result"


def test_a_driver_that_dies_is_no_finding():
    assert Died(DRIVER, Symptom.DIED, "the process died of SIGSEGV").outcome.verdict == "inconclusive"


@real_defect
def test_a_race_that_oclgrind_sees(sandbox, warm, tmp_path):
    finding = minimized(of(lambda x: x.cumsum(1), torch.ones(3, 70)), tmp_path, target="webgpu")
    assert (finding.verdict, finding.runs_on, finding.targets) == ("wrong-result", "oclgrind", ["opencl", "webgpu"])
    assert "DataRace" in run_alone(finding).stderr
    without = run_alone(finding, OPENCL_PLATFORM="Nothing")
    assert (without.returncode, "This needs pyopencl" in without.stdout) == (77, True)
    body = write_issue(finding).body
    assert "(oclgrind)" in body
    assert "It shows on lavapipe too" in body


@real_defect
def test_a_defect_of_the_shared_schedules_is_one_finding(sandbox, warm, tmp_path):
    finding = minimized(models.bias_added_twice(), tmp_path, route="onnx", target="webgpu")
    assert (finding.id, finding.targets) == ("8c50bf9bf7", ["cuda", "opencl", "webgpu"])
    assert finding.confirmed_by == ["lavapipe", "oclgrind"]


@real_defect
@pytest.mark.parametrize(("target", "second"), [("opencl", "pocl"), ("webgpu", "llvmpipe")])
def test_source_that_is_refused_is_a_finding(sandbox, warm, tmp_path, target, second):
    finding = minimized(of(torch.atanh, torch.rand(3)), tmp_path, target=target)
    assert (finding.verdict, finding.component, finding.target) == ("crash", "codegen", target)
    assert ("atanhf" in finding.title, second in finding.confirmed_by) == (True, True)
    with Environment() as environment:
        assert environment.replay(finding).change == "still fails"
    with Environment(device="none") as environment:
        assert environment.replay(finding).change == "not run"


@real_defect
def test_a_wrong_result_on_another_processor(sandbox, warm, tmp_path):
    finding = minimized(of(lambda x: x.half(), torch.randn(4)), tmp_path, opt=0, target="riscv64")
    assert (finding.verdict, finding.component, finding.runs_on) == ("wrong-result", "codegen", "qemu")
    assert (finding.targets, finding.is_for_a_processor) == (["riscv64"], True)
    assert finding.signature == ["tvm", "RISC-V", "codegen", "float16"]  # whichever operator shows it
    assert "Tensor-likes are not close" in run_alone(finding).stderr
    without = run_alone(finding, PATH="")
    assert (without.returncode, "qemu-user" in without.stdout) == (77, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("vulkan", "cannot generate code for Vulkan"),
        (json.dumps({"kind": "vulkan"}), "cannot generate code for Vulkan"),
        ("android", "`--target aarch64`.* or `--target opencl`"),
        ("ARM", "`--target aarch64`"),
    ],
)
def test_a_word_that_is_no_target(text, words):
    with pytest.raises(MutfuzzError, match=words):
        registry.default().target(text)


@pytest.mark.parametrize(("target", "missing"), [("aarch64", "has them for"), ("opencl", "no part for OpenCL")])
def test_a_bundle_says_what_is_missing(sandbox, cli, target, missing):
    run = cli("bundle", "create", "--tests", 1, "--target", target)
    assert (run.status, missing in " ".join(run.err.split())) == (2, True)


def test_time_goes_to_the_target_that_pays():
    search, shares = MixedSearch.of(Settings()), {"opencl": 0.1, "webgpu": 0.1, "window": 0.8}
    assert search.by_their_yield(shares) == pytest.approx(shares)
    search.of_targets["opencl"].add(500, 60)
    search.of_targets["webgpu"].add(0, 60)
    changed = search.by_their_yield(shares)
    assert (changed["opencl"] > 0.1 > changed["webgpu"], sum(changed.values())) == (True, pytest.approx(1))
