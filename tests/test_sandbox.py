from dataclasses import replace

import pytest
import torch
from torch import nn

from mutfuzz.dialects.any import subject_of
from mutfuzz.dialects.torch.capture import record
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Symptom
from mutfuzz.routes.exporters import export
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died, Limits, Sandbox
from mutfuzz.runner.stalls import Stalls
from mutfuzz.support.errors import MutfuzzError
from mutfuzz.triage.minimize import Minimizer
from mutfuzz.triage.reduce.problem import Prober
from tests.helpers import graph, reduce

FAULTY = "tests.faulty_backend"
ONNX = Config("onnx", backend=FAULTY)


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    return tmp_path_factory.mktemp("faults") / "calls"


@pytest.fixture(scope="module")
def started(counter):
    with Sandbox(env={"MUTFUZZ_BACKEND": FAULTY, "FAULT_COUNTER": str(counter)}) as sandbox:
        yield sandbox


@pytest.fixture
def faulty(started, counter, monkeypatch):
    monkeypatch.setenv("MUTFUZZ_BACKEND", FAULTY)
    counter.write_bytes(b"")
    monkeypatch.setattr(started, "_stalls", Stalls())
    started.limits = Limits()
    return started


@pytest.mark.parametrize(
    ("operator", "limits", "verdict", "words"),
    [
        (torch.sin, Limits(), "crash", "SIGSEGV"),
        (torch.cos, Limits(seconds=1), "timeout", "no result"),
        (torch.tan, Limits(memory=1500 << 20), "crash", "memory"),
        (torch.erf, Limits(), "inconclusive", "out of memory"),
    ],
)
def test_a_fault_costs_one_test(faulty, operator, limits, verdict, words):
    faulty.limits = limits
    outcome = faulty.test(graph(operator), ONNX)
    assert (outcome.verdict, outcome.stage) == (verdict, "codegen")
    assert words in outcome.message
    faulty.limits = Limits()
    assert faulty.test(graph(nn.ReLU()), ONNX).verdict == "pass"


def test_a_timeout_that_does_not_repeat_is_none(faulty, counter):
    faulty.limits = Limits(seconds=3)
    assert faulty.test(graph(torch.exp), ONNX).verdict == "pass"
    assert counter.read_bytes() == b".."


def test_a_hang_is_reduced_at_a_glance_and_confirmed_in_full(faulty, monkeypatch):
    waits, call = [], faulty.call

    def without_waiting(job, *arguments, seconds=None, **rest):
        if job.__name__ == "test" and any(node.family == "cos" for node in arguments[0].operators):
            waits.append(seconds / Limits().time_for(len(arguments[0].nodes)))
            raise Died("codegen", Symptom.HUNG, "no result")
        if job.__name__ == "script":
            raise Died("runtime", Symptom.HUNG, "no result")
        return call(job, *arguments, seconds=seconds, **rest)

    monkeypatch.setattr(faulty, "call", without_waiting)
    (finding,), _ = reduce(faulty, graph(nn.Tanh(), torch.cos, nn.ReLU(), nn.Sigmoid()), ONNX)
    assert (finding.verdict, finding.ops, finding.minimized) == ("timeout", ["cos"], True)
    assert [round(wait, 1) for wait in waits if wait > 0.5] == [1, 4, 1, 4]  # as it is met, and as it is stored
    assert len(waits) > 6


@pytest.mark.parametrize(("operator", "symptom"), [(torch.cos, Symptom.HUNG), (torch.log, Symptom.MEMORY)])
def test_a_test_that_is_stuck_where_another_was_is_cut_short(faulty, operator, symptom):
    faulty.limits = Limits(seconds=2, memory=1500 << 20)
    with faulty.cutting_short(True):
        first, second = faulty.test(graph(operator), ONNX), faulty.test(graph(operator, nn.ReLU()), ONNX, glance=1.0)
    assert first.symptom == second.symptom == symptom
    assert ["earlier test" in outcome.message for outcome in (first, second)] == [False, True]
    assert "earlier test" not in faulty.test(graph(operator), ONNX, glance=1.0).message


def test_a_slow_test_that_was_cut_short_is_no_finding_and_the_next_gets_its_time(faulty):
    faulty.limits = Limits(seconds=1)
    assert faulty.test(graph(torch.cos), ONNX).verdict == "timeout"
    faulty.limits, slow = Limits(seconds=5), graph(torch.abs, torch.sqrt)
    stored = []
    minimizer = Minimizer(Prober(faulty), stored.append)
    minimizer.run(Crash(slow), ONNX)
    assert (stored, [outcome.verdict for outcome in minimizer.unconfirmed]) == ([], ["timeout"])
    with faulty.cutting_short(True):
        assert faulty.test(slow, ONNX).verdict == "pass"


def test_a_failure_that_does_not_repeat_is_not_stored(faulty):
    stored = []
    minimizer = Minimizer(Prober(faulty), stored.append)
    minimizer.run(Crash(graph(torch.atan)), ONNX)
    assert (stored, [outcome.verdict for outcome in minimizer.unconfirmed]) == ([], ["crash"])


def test_a_broken_installation_is_an_error_and_no_verdict():
    with Sandbox(env={"MUTFUZZ_BACKEND": "no_such_compiler"}) as broken:
        for _ in range(2):
            with pytest.raises(MutfuzzError, match=r"not installed properly.*no_such_compiler"):
                broken.test(graph(nn.ReLU()), Config("onnx"))


def test_cached_registries_leave_the_exported_graph_as_it_is(sandbox):
    model = graph(nn.Upsample(scale_factor=2), nn.Linear(14, 3), nn.SELU(), nn.InstanceNorm2d(4), nn.Softmin(1))
    (x,) = model.inputs.values()
    with torch.no_grad():
        plain = record(export(subject_of(model), Config()).graph.module(), (x,))
    for _ in range(2):  # the second export meets the tables that the first one built
        model = replace(model, inputs={name: x + 1 for name, x in model.inputs.items()})
        cached = sandbox.call(jobs.lowered, model, Config())
        assert [node.op for node in cached.nodes] == [node.op for node in plain.nodes]
