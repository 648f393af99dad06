"""A run that has shown nothing must not look like one that has found nothing."""

import itertools
import os
import signal
import time
from pathlib import Path

import onnx
import psutil
import pytest
import torch
from torch import nn

import mutfuzz
from mutfuzz.campaign import seeds, watchdog
from mutfuzz.campaign.backlog import Failure
from mutfuzz.campaign.pool import LocalPool
from mutfuzz.campaign.tasks import Lost, Minimize, Prepare, Setup, TaskResult, Tested
from mutfuzz.diagnose.meter import Meter
from mutfuzz.diagnose.results import Diagnosis, exit_status
from mutfuzz.diagnose.results import Result as Row
from mutfuzz.dialects.any import adopt, runs
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.mutate.recipe import SeedSpec
from mutfuzz.runner.sandbox import Limits
from tests.helpers import CASES, reduce, wait_for
from tests.simulated import SimulatedPool
from tests.test_campaign import simulate


@pytest.mark.parametrize(
    ("verdicts", "usual", "strict"),
    [
        ("pass unsupported", 0, 0),
        ("pass inconclusive", 0, 3),
        ("pass not-run", 0, 3),
        ("unsupported", 3, 3),
        ("inconclusive not-run unsupported", 3, 3),
        ("pass crash inconclusive", 1, 1),
    ],
)
def test_check_exits_0_only_if_something_was_shown_to_be_right(verdicts, usual, strict):
    rows = [Row.of(Config(), Outcome(Verdict(verdict))) for verdict in verdicts.split()]
    assert [exit_status(rows, Diagnosis(kind="", text=""), flag) for flag in (False, True)] == [usual, strict]


def test_a_model_that_turns_nan_by_itself_exits_2(warm):
    layer = nn.BatchNorm1d(2).eval()
    layer.running_var.fill_(-1)
    result = mutfuzz.check((nn.Sequential(layer), torch.ones(3, 2)), route="onnx", opt=0)
    assert (result.diagnosis.kind, result.status) == ("invalid-model", 2)


def test_a_model_that_no_route_takes_exits_3(warm, cli):
    assert cli("check", CASES / "selu_scale.py", "--route", "module", "--opt", 0).status == 3


class Twice(nn.Module):
    def forward(self, x):
        return x.tanh() * x.tanh()


@pytest.mark.parametrize(
    ("options", "model", "fires"),
    [
        ({"route": "export", "passes": "EliminateCommonSubexpr"}, Twice(), True),
        ({"route": "export", "passes": "EliminateCommonSubexpr"}, nn.Tanh(), False),
        ({"backend": "onnxruntime", "passes": "GemmActivationFusion"}, nn.Sequential(nn.Linear(3, 3), nn.ReLU()), True),
        ({"backend": "onnxruntime", "passes": "GemmActivationFusion"}, nn.Tanh(), False),
    ],
)
def test_a_pass_that_changes_nothing_is_said_not_to_fire(warm, options, model, fires):
    result = mutfuzz.check((model, torch.linspace(-3, 3, 12).reshape(4, 3)), opt=0, **options)
    assert result.diagnosis.kind == ("agrees" if fires else "did-not-fire")
    assert result.results[0].idle_passes == ([] if fires else [options["passes"]])


def test_check_reports_stages_samples_and_an_estimate(warm):
    seen = []
    data = torch.randn(24, 3)
    mutfuzz.check(nn.Linear(3, 2), data=data, route="onnx", opt=[0, 2], progress=lambda *update: seen.append(update))
    assert any(
        label.startswith("[1/2] --route onnx --opt 0: ") and (done, total) == (8, 24) for label, done, total in seen
    )
    assert any(label.startswith("[2/2]") and label.endswith(" left") for label, _, _ in seen)


def test_the_estimate_follows_the_pace_of_the_samples():
    now, seen = [0.0], []
    meter = Meter(lambda *update: seen.append(update[0]), planned=2, clock=lambda: now[0])
    meter.begin("it", 100, is_a_configuration=True)
    meter.at_stage("FuseOps")
    for now[0], done in ((30.0, 10), (40.0, 20)):
        meter.at_sample(done)
    assert seen[1:] == ["[1/2] it: in FuseOps", "[1/2] it: in FuseOps", "[1/2] it: in FuseOps, about 3m20s left"]


@pytest.mark.parametrize(
    ("body", "words"),
    [("time.sleep(10**6)", "no result after"), ("[b'x' * 2**24 + bytes(i) for i in range(10**3)]", "MB of memory")],
)
def test_a_seed_is_opened_under_the_limits_of_the_sandbox(sandbox, tmp_path, monkeypatch, body, words):
    (tmp_path / "stalls.py").write_text(f"import time\ndef build():\n    {body}\n")
    monkeypatch.setattr(seeds, "_LEAST_SECONDS", 1.0 if "sleep" in body else 60.0)
    monkeypatch.setattr(sandbox, "limits", Limits(0.1, 2 << 30))
    with pytest.raises(mutfuzz.MutfuzzError, match=f"stalls.py: this seed does not open: .*{words}"):
        seeds.opened(sandbox, SeedSpec(model=str(tmp_path / "stalls.py")))


def test_a_campaign_whose_time_ends_before_its_seed_is_open_exits_2(cli):
    Path("stalls.py").write_text("import time\ndef build():\n    time.sleep(10**6)\n")
    run = cli("fuzz", "--model", "stalls.py", "--time", "1s", "--jobs", 1)
    assert (run.status, "no test was run" in run.err, "stalls.py" in run.err, run.out) == (2, True, True, "")


def test_a_campaign_that_compiles_nothing_is_an_error(tmp_path):
    class Refusing(SimulatedPool):
        def tested(self, plan, config):
            return Tested(plan.recipe, config, Verdict.UNSUPPORTED, key=self._rng.getrandbits(63))

    with pytest.raises(mutfuzz.MutfuzzError, match="none of 30 mutants could be compiled"):
        simulate(tmp_path, Refusing, tests=30)


@pytest.fixture(scope="module")
def pool():
    pool = LocalPool(Setup({}, Limits(), ("onnx",)), 1)
    yield pool
    pool.close()


def outcome_of(pool):
    return wait_for(lambda: pool.collect(0.2))[0][1]


def test_a_worker_that_is_stopped_is_replaced_even_if_it_reads_nothing(pool):
    process = psutil.Process(pool._slots[0]._process.pid)
    os.kill(process.pid, signal.SIGSTOP)
    pool.submit(Minimize(0, bytes(10**7), b""))
    assert outcome_of(pool) == Lost("was stopped by a signal while starting", is_stall=True)
    assert not process.is_running()
    pool.submit(Prepare((), ()))
    assert isinstance(outcome_of(pool), TaskResult)


class Spin:
    """A task's part that keeps the worker busy for ever as it arrives."""

    def __reduce__(self):
        return sum, (itertools.repeat(0),)


def test_a_worker_that_loops_is_replaced(pool, monkeypatch):
    pool.submit(Prepare((), ()))
    outcome_of(pool)
    monkeypatch.setattr(watchdog, "longest_silence", lambda _: 1.0)
    pool.submit(Prepare((Spin(),), ()))
    assert outcome_of(pool).cause.startswith("gave no sign of life")


def test_a_task_ends_at_its_deadline(pool, monkeypatch):
    monkeypatch.setattr(watchdog, "most_seconds", lambda *_: 0.0)
    pool.submit(Prepare((Spin(),), ()))
    time.sleep(0.01)
    assert outcome_of(pool).cause.startswith("did not finish its task")


def test_a_lost_worker_is_named_and_a_failure_that_stalls_is_given_up(tmp_path):
    class Stalling(SimulatedPool):
        def tested(self, plan, config):
            return Tested(plan.recipe, config, Verdict.CRASH, key=1, failure=Failure(b"the model"))

        def result(self, task):
            return Lost("went quiet", is_stall=True) if isinstance(task, Minimize) else super().result(task)

    said = []
    result = simulate(tmp_path, Stalling, said.append, tests=1)
    assert (result.worker_restarts, result.unconfirmed, said) == (2, 1, ["a worker went quiet, and is replaced"] * 2)


def test_a_graph_that_does_not_run_is_no_internal_error(sandbox):
    """A reflection cannot be wider than its source."""
    text = """<ir_version: 9, opset_import: ["" : 18]>
        g (float[1,1,5] x) => (float[1,1,17] z) <int64[6] pads = {0,0,6,0,0,6}> {
            z = Pad<mode="reflect">(x, pads)
        }"""
    model = adopt((onnx.parser.parse_model(text), torch.randn(1, 1, 5)), "model").graph
    assert not runs(model)
    assert reduce(sandbox, model, Config("onnx"))[0] == []
