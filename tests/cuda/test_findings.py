"""CUDA findings go the whole way on the emulator."""

from pathlib import Path

import pytest

import mutfuzz
from mutfuzz.corpus.replay import Environment
from mutfuzz.model.config import Config
from mutfuzz.triage.explain.blame import blame
from mutfuzz.triage.reduce.problem import Prober, Problem
from tests.cuda import models
from tests.helpers import CASES, real_defect, write_issue

pytestmark = real_defect


@pytest.fixture(scope="module")
def environment():
    with Environment(device="emulated") as shared:
        yield shared


@pytest.mark.parametrize(
    ("make", "verdict", "component", "culprit", "quoted"),
    [
        (models.bias_added_twice, "wrong-result", "schedule", "dlight.Fallback", "matmul"),
        (models.writes_past_its_output, "crash", "schedule", "dlight.GEMV", "__shfl_down_sync"),
        (models.power_of_a_negative_number, "wrong-result", "codegen", "--use_fast_math", "powf("),
    ],
)
def test_a_defect_that_only_cuda_has(sandbox, environment, make, verdict, component, culprit, quoted):
    finding = models.finding_of(sandbox, make)
    assert (finding.verdict, finding.component, finding.culprit) == (verdict, component, culprit)
    assert (finding.cuda_only, finding.summary()["device"], finding.config.device) == (True, "emulated", "auto")
    assert "emulat" not in Path(finding.path, "repro.py").read_text()
    replayed = environment.replay(finding)
    assert (replayed.change, replayed.device) == ("still fails", "emulated")
    body = write_issue(finding).body
    assert "shown by an emulator" in body
    assert quoted in body.partition("```cuda")[2].partition("```")[0]


def test_a_defect_that_the_cpu_shares_is_moved_there(warm, tmp_path):
    options = {"route": "export", "opt": 0, "target": "cuda", "device": "emulated"}
    (finding,) = mutfuzz.minimize(CASES / "selu_scale.py", corpus=tmp_path, **options).findings
    assert (finding.target, finding.device, finding.cuda_only) == ("cpu", "cpu", False)


def test_host_code_that_touches_the_devices_memory_dies_and_is_blamed_on_scheduling(sandbox):
    model, config = models.left_unscheduled(), Config("export", target="cuda", device="emulated")
    outcome = sandbox.test(model, config)
    assert (outcome.verdict, outcome.symptom) == ("crash", "died")
    blamed = blame(Problem(Prober(sandbox), model, config, outcome))
    assert (blamed.component, "no rule schedules" in blamed.reason) == ("schedule", True)
