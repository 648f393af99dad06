import importlib.util
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from torch import nn

import mutfuzz
from mutfuzz.config import Config
from mutfuzz.inputs import crashfile
from mutfuzz.runner.machine import visible_gpus
from tests.helpers import CASES, entry, graph, real_defect

has_gpu = bool(visible_gpus())
needs_gpu = pytest.mark.skipif(not has_gpu, reason="needs a CUDA device")
needs_compiler = pytest.mark.skipif(not importlib.util.find_spec("cuda"), reason="needs the cuda extra")


def run_bundle(path):
    """As on the other machine: TVM's runtime library alone, and no PyTorch or mutfuzz."""
    for name in ("torch", "mutfuzz", "onnx"):
        Path("blocked", name).mkdir(parents=True)
        Path("blocked", name, "__init__.py").write_text("raise ImportError")
    env = {**os.environ, "TVM_USE_RUNTIME_LIB": "1", "PYTHONPATH": str(Path("blocked").resolve())}
    return subprocess.run([sys.executable, path, "results.zip"], env=env, capture_output=True, text=True, check=False)


@needs_compiler
@pytest.mark.parametrize("opt", [0, 2])
def test_compiling_without_a_device_is_never_a_pass(sandbox, opt):
    config = Config("onnx", opt, target='{"arch": "sm_75", "kind": "cuda"}' if has_gpu else "cuda")
    assert sandbox.test(graph(nn.Conv2d(4, 4, 3), nn.ReLU()), config).verdict == "not-run"


@needs_compiler
def test_a_launch_beyond_the_limits_is_a_finding(sandbox):
    target = '{"kind": "cuda", "max_num_threads": 2048, "max_threads_per_block": 2048}'
    outcome = sandbox.test(graph(nn.Tanh(), shape=(1, 4, 64, 64)), Config("onnx", 2, target=target))
    assert (outcome.verdict, outcome.stage) == ("crash", "codegen")
    assert "launch size beyond the limit: threadIdx.x is 2048" in outcome.message


@needs_compiler
def test_an_unknown_architecture_is_the_users_mistake(cli, warm):
    run = cli("check", CASES / "selu_scale.py", "--target", '{"kind": "cuda", "arch": "sm_11"}')
    assert (run.status, "sm_11" in run.err) == (2, True)


@needs_compiler
def test_a_cuda_bundle_holds_its_device_code_within_the_size_limit(cli):
    flags = ["--model", "resnet18", "--route", "onnx", "--opt", 2, "--seed", 1]
    made = cli("bundle", "create", *flags, "--tests", 3, "--max-size", "300KB", "--json").json
    assert Path("bundle.zip").stat().st_size <= 300 << 10
    assert sum(name.endswith(".cubin") for name in zipfile.ZipFile("bundle.zip").namelist()) == made["cases"] == 3
    if not has_gpu:
        done = run_bundle("bundle.zip")
        assert (done.returncode, "cannot run the bundle" in done.stderr) == (2, True)


@real_defect
def test_a_bundles_round_trip_catches_a_wrong_result_and_survives_a_crash(cli):
    Path("fine.pt").write_bytes(crashfile.dumps(crashfile.Crash(graph(nn.Tanh()))))
    cases = ["fine.pt", CASES / "avgpool_divisor_override.py", "fine.pt"]
    assert (
        cli("bundle", "create", *cases, "--target", "cpu", "--route", "export", "--opt", 0, "--out", "made.zip").status
        == 0
    )
    Path("dies.c").write_text("__attribute__((constructor)) void die(void) { *(volatile int*)0 = 0; }")
    subprocess.run(["cc", "-shared", "-fPIC", "dies.c", "-o", "dies.so"], check=True)
    with zipfile.ZipFile("made.zip") as made, zipfile.ZipFile("bundle.zip", "w") as bundle:
        for name in made.namelist():
            bundle.writestr(name, Path("dies.so").read_bytes() if name == "case00000/model.so" else made.read(name))
    done = run_bundle("bundle.zip")
    assert (done.returncode, "case00000 failed: -11" in done.stdout) == (0, True)
    judged = cli("bundle", "judge", "bundle.zip", "results.zip", "--json").json
    assert judged["verdicts"] == {"not-run": 1, "wrong-result": 1, "pass": 1}
    assert [f["id"] for f in cli("list", "--json").json] == [entry().finding.id]


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("opt", range(5))
def test_every_level_runs_on_the_device(sandbox, opt):
    assert sandbox.test(graph(nn.Conv2d(4, 4, 3), nn.ReLU()), Config("onnx", opt, target="cuda")).verdict == "pass"


@pytest.mark.gpu
@needs_gpu
@real_defect
def test_a_defect_that_the_cpu_shares_is_not_cuda_only(warm, tmp_path):
    (finding,) = mutfuzz.minimize(
        CASES / "selu_scale.py", route="export", opt=2, target="cuda", corpus=tmp_path
    ).findings
    assert (finding.target, finding.cuda_only) == ("cpu", False)


@pytest.mark.gpu
@needs_gpu
def test_a_cuda_bundle_runs(cli):
    cli("bundle", "create", CASES / "sqrt_of_negative.py")
    assert run_bundle("bundle.zip").returncode == 0
    assert cli("bundle", "judge", "bundle.zip", "results.zip", "--json").json["verdicts"] == {"pass": 1}
