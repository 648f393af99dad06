import subprocess
import sys
from pathlib import Path

import pytest

from mutfuzz.backends.tvm import bad_pair
from mutfuzz.campaign.settings import load_settings
from tests.helpers import CASES


def test_help_imports_neither_torch_nor_tvm():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mutfuzz", "--help"], capture_output=True, text=True, check=True
    )
    imported = {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "tvm", "numba", "onnx"}
    assert "minimize" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fuzz", "--route", "onxx"], ["--route", "'onnx'"]),
        (["fuzz", "--opt", 7], ["--opt", "0 to 4"]),
        (["fuzz", "--time", "soon"], ["--time", "10m"]),
        (["fuzz", "--target", "cdua"], ["--target", "'cuda'"]),
        (["fuzz", "--tmie", "1m"], ["--time"]),
        (["check", CASES / "selu_scale.py", "--pass", "ConvertLayuot"], ["--pass", "'ConvertLayout'"]),
        (["check", CASES / "selu_scale.py", "--target", '{"kind": "llvm", "mcup": "x"}'], ["--target", "mcup"]),
        (["check", f"{CASES}/selu_scale.py:biuld"], ["selu_scale.py", "'build'"]),
        (["check", "nowhere.pt"], ["nowhere.pt", "No such file"]),
        (["show", "abc"], ["corpus", "'abc'"]),
        (["status"], [".mutfuzz", "no campaign"]),
    ],
)
def test_a_mistake_in_a_flag(arguments, words, cli, warm):
    run = cli(*arguments)
    assert run.status == 2
    assert all(word in run.err for word in words)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("tets: 10", ["'tets'", "'tests'"]),
        ("route: [exprot]", ["route", "'export'"]),
        ("jobs: many", ["jobs", "integer"]),
        ("time: 1m\ntime: 2m", ["line 2", "twice"]),
        ("route: [onnx", ["line"]),
        ("- onnx", ["key: value"]),
    ],
)
def test_a_mistake_in_a_yaml_file(text, words, cli):
    Path("campaign.yaml").write_text(text)
    run = cli("fuzz", "campaign.yaml")
    assert run.status == 2
    assert all(word in run.err for word in ["campaign.yaml", *words])


def test_a_mistake_in_a_seed_file(cli):
    Path("mine.yaml").write_text("model: resnet18\nshpae: [1, 3, 8, 8]")
    assert "mine.yaml: unknown key 'shpae'; did you mean 'shape'?" in cli("fuzz", "--model", "mine.yaml").err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_override_the_file(tmp_path, encoding):
    text = "time: 1h30m\r\nroute: onnx\r\npass: FoldConstant\r\nfail-on-new: yes\r\njobs: 3\r\ntarget: {kind: llvm}"
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    s = load_settings(tmp_path / "c.yaml", {"jobs": 1, "route": None})
    assert (s.time, s.choice["route"], s.choice["passes"], s.fail_on_new, s.jobs) == (
        5400,
        ("onnx",),
        (("FoldConstant",),),
        True,
        1,
    )


def test_doctor(cli):
    run = cli("doctor", "--json")
    assert run.status == 0
    assert [name for name, route in run.json["routes"].items() if route["ok"]] == [
        "export",
        "onnx",
        "fx",
        "torchscript",
        "onnx-dynamo",
    ]
    assert run.json["targets"]["cuda-run"]["ok"] == bool(run.json["gpus"])
    assert {"opencl-emulated", "webgpu-run", "aarch64-emulated", "riscv64-compile", "metal-compile"} < set(
        run.json["targets"]
    )


def test_a_bad_pair_of_tvm_and_its_ffi_library_is_named():
    assert "apache-tvm-ffi<0.1.15" in bad_pair("0.27.0.post1", "0.1.16")
    assert bad_pair("0.27.0.post1", "0.1.14.post1") is None
