import contextlib
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from torch import nn

from mutfuzz.backends.tvm.targets.cuda.architectures import runs_on
from mutfuzz.campaign.bundle import create, judge
from mutfuzz.corpus.store import Corpus
from mutfuzz.runner.machine import visible_gpus
from tests.cuda import models
from tests.helpers import CASES, FIXTURES, entry, graph, real_defect, write_issue


@pytest.fixture
def packing_in(monkeypatch):
    def use(sandbox):
        for module in (create, judge):
            monkeypatch.setattr(module, "Sandbox", lambda: contextlib.nullcontext(sandbox))

    return use


def run_bundle(path="bundle.zip", **environment):
    """As on the other machine: numpy is the only package."""
    Path("packages").mkdir(exist_ok=True)
    site = Path(pytest.importorskip("numpy").__file__).parents[1]
    for package in site.glob("numpy*"):
        with contextlib.suppress(FileExistsError):
            Path("packages", package.name).symlink_to(package)
    environment = {**os.environ, **environment, "PYTHONPATH": str(Path("packages").resolve())}
    python = os.path.realpath(sys.executable)  # outside the virtual environment
    return subprocess.run([python, path, "results.zip"], env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("built", "present", "runs"),
    [("sm_90a", "sm_90", True), ("sm_80", "sm_86", True), ("sm_86", "sm_80", False), ("sm_100a", "sm_103", False)],
)
def test_which_gpu_runs_a_cubin(built, present, runs):
    assert runs_on(built, present) == runs


@real_defect
def test_a_round_trip_catches_a_wrong_result_and_survives_a_crash(cli, sandbox, packing_in):
    packing_in(sandbox)
    fine = models.saved(models.healthy(), Path("fine.pt"))
    sort = models.saved(graph(lambda x: torch.sort(x)[0], shape=(2, 9)), Path("sort.pt"))
    bfloat = models.saved(graph(lambda x: x.bfloat16(), nn.ReLU(), shape=(2, 9)), Path("bfloat.pt"))
    cases = [fine, CASES / "avgpool_divisor_override.py", sort, bfloat]
    made = cli("bundle", "create", *cases, "--target", "cpu", "--route", "export", "--opt", 2, "--out", "made.zip")
    assert made.status == 0
    Path("dies.c").write_text("__attribute__((constructor)) void die(void) { *(volatile int*)0 = 0; }")
    subprocess.run(["cc", "-shared", "-fPIC", "dies.c", "-o", "dies.so"], check=True)
    with zipfile.ZipFile("made.zip") as made, zipfile.ZipFile("bundle.zip", "w") as bundle:
        for name in made.namelist():
            bundle.writestr(name, Path("dies.so").read_bytes() if name == "case00000/model.so" else made.read(name))
    done = run_bundle()
    assert (done.returncode, done.stderr, "case00000 failed: -11" in done.stdout) == (0, "", True)
    judged = cli("bundle", "judge", "bundle.zip", "results.zip", "--json").json
    assert judged["verdicts"] == {"not-run": 1, "wrong-result": 1, "pass": 2}
    (stored,) = cli("list", "--json").json
    assert entry().finding.id in stored["aliases"]


def test_a_limit_below_the_runtimes_size_is_refused(cli, sandbox, packing_in):
    packing_in(sandbox)
    run = cli("bundle", "create", "--max-size", "300KB")
    assert (run.status, "--max-size: the runtime alone takes" in run.err) == (2, True)


@real_defect
def test_a_gpu_elsewhere_is_asked_about_the_emulators_verdicts(cli, sandbox, gpu_sandbox, driver, packing_in):
    finding = models.finding_of(sandbox, models.bias_added_twice)
    shutil.copytree(Path(finding.path).parent, "corpus")
    seed = models.saved(models.healthy(), Path("seed.pt"))
    packing_in(gpu_sandbox)  # only there do cubins get what the stand-in needs to run them
    flags = ["--model", seed, "--route", "onnx", "--opt", 0, "--seed", 1, "--tests", 1, "--max-size", "5MB"]
    made = cli("bundle", "create", "--corpus", "corpus", *flags, "--json").json
    assert (made["cases"], made["findings"], made["bytes"] < 5 << 20) == (2, [finding.id], True)
    if not visible_gpus():
        refused = run_bundle()
        assert (refused.returncode, "cannot run the bundle" in refused.stderr) == (2, True)
    packing_in(sandbox)

    def answers(fault):
        driver.reset(fault)
        assert run_bundle(**driver.environment).returncode == 0
        judged = cli("bundle", "judge", "bundle.zip", "results.zip", "--json").json
        assert judged["findings"] == []
        return [(row["finding"], row["gpu"], row["agrees"]) for row in judged["compared"]]

    assert answers("ecc") == [(finding.id, "inconclusive", None), (None, "inconclusive", None)]
    assert "ECC" in json.loads(zipfile.ZipFile("results.zip").read("results.json"))["cases"]["case00000"][0]["message"]
    assert Corpus(Path("corpus")).get(finding.id).gpus == {}
    assert answers("") == [(finding.id, "wrong-result", True), (None, "pass", True)]
    assert (
        "On Stand-in Laptop GPU the result is: wrong-result."
        in write_issue(Corpus(Path("corpus")).get(finding.id)).body
    )


@pytest.mark.gpu
@pytest.mark.skipif(not visible_gpus(), reason="needs a CUDA device")
def test_a_bundle_runs_on_a_real_gpu(cli):
    cli("bundle", "create", models.saved(models.healthy(), Path("model.pt")))
    assert run_bundle().returncode == 0
    assert cli("bundle", "judge", "bundle.zip", "results.zip", "--json").json["verdicts"] == {"pass": 1}


def test_a_stored_bundle_of_version_2_is_judged(cli, sandbox, packing_in):
    """The fixture is a bundle without its code and libraries, which judging does not read."""
    packing_in(sandbox)
    stored = FIXTURES / "v2" / "cuda"
    judged = cli("bundle", "judge", stored / "bundle.zip", stored / "results.zip", "--json").json
    assert [(row["gpu"], row["agrees"]) for row in judged["compared"]] == [("wrong-result", True), ("pass", True)]
