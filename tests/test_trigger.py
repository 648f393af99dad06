"""When a defect strikes: the measured trigger, and the title, the mask and the script that follow from it."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from mutfuzz.backends.choice import quick
from mutfuzz.dialects.torch.capture import capture
from mutfuzz.model.config import Config
from mutfuzz.model.trigger import Experiment, table_of
from mutfuzz.model.verdict import Verdict
from mutfuzz.triage.known.lessons import Lessons
from mutfuzz.triage.known.suspects import Lineup
from tests.helpers import Lambda, graph, real_defect, reduce


def only(sandbox, model, config):
    (finding,), _ = reduce(sandbox, model, quick(config), is_brief=True)
    return finding


def half_convolution():
    return capture(nn.Conv2d(2, 2, 1, bias=False).half().eval(), (torch.randn(1, 2, 3, 3).half(),))


def scatter(index_shape):
    index = torch.zeros(index_shape, dtype=torch.int64)
    updates = torch.arange(index.numel(), dtype=torch.float32).reshape(index_shape)
    return capture(Lambda(lambda x: x.scatter(1, index, updates)), (torch.randn(3, 2, 3, 3),))


@real_defect
@pytest.mark.parametrize(
    ("make", "route", "condition", "title"),
    [
        (half_convolution, "export", "dtype is float16", "importer: `Conv2d(bias=False)` returns float32 instead"),
        (lambda: graph(lambda x: torch.add(x, x.sin(), alpha=2)), "export", "`alpha` is given", "`add` gives wrong"),
        (lambda: graph(lambda x: F.conv2d(x, x, padding=1)), "fx", "passed by keyword", "fx importer: `conv2d`"),
        (
            lambda: scatter((2, 1, 3, 1)),
            "onnx",
            "`index` is smaller than `input`",
            "LegalizeOps: `scatter` gives wrong",
        ),
    ],
    ids=["dtype", "argument", "spelling", "sizes"],
)
def test_each_condition_is_shown_by_a_test_that_succeeds(sandbox, make, route, condition, title):
    finding = only(sandbox, make(), Config(route, opset=13))
    assert any(condition in each for each in finding.trigger)
    assert finding.trigger == list(dict.fromkeys(e.condition for e in finding.experiments if e.verdict == "pass"))
    assert any(experiment.is_alike for experiment in finding.experiments)
    assert (title in finding.title, condition in finding.title, "opset" in finding.title) == (True, True, False)


@real_defect
def test_a_mask_is_no_wider_than_the_trigger(sandbox):
    finding = only(sandbox, scatter((2, 1, 3, 1)), Config("onnx"))
    known, models = Lessons().about(finding.patterns[0]), (scatter((1, 1, 2, 2)), scatter((3, 2, 3, 3)))
    suspects = [len(Lineup(model, finding.config, [known]).suspects) for model in models]
    assert suspects == [1, 0]


@real_defect
def test_a_known_failure_gets_no_test_of_its_trigger(sandbox, monkeypatch):
    _, first = reduce(sandbox, half_convolution(), quick(Config()), is_brief=True)
    first.knowledge.knowns.clear()  # so that only its id shows that it is known
    monkeypatch.setattr("mutfuzz.triage.minimize.trigger_of", lambda *_, **__: pytest.fail("it was measured"))
    found, second = reduce(sandbox, half_convolution(), quick(Config()), is_brief=True, knowledge=first.knowledge)
    assert (found, len(second.hits)) == ([], 1)


@real_defect
def test_the_script_of_an_error_has_no_values(sandbox):
    entries = []
    reduce(sandbox, graph(nn.InstanceNorm2d(4, affine=True, bias=False)), quick(Config("fx")), entries, is_brief=True)
    script = entries[0].files["repro.py"].decode()
    assert ("KeyError" in entries[0].finding.title, "torch.rand(" in script) == (True, True)
    assert ("torch.tensor([" in script, "arange" in script, ".data =" in script) == (False, False, False)


def test_the_table_has_a_row_for_each_success_and_one_for_each_other_result():
    experiments = [
        Experiment(change="without `bias`", verdict=Verdict.CRASH, is_alike=True),
        Experiment(change="in float32", verdict=Verdict.PASS, condition="dtype is float16"),
        Experiment(change="with 5 axes", verdict=Verdict.UNSUPPORTED),
        Experiment(change="at opset 18", verdict=Verdict.CRASH, is_alike=True),
    ]
    assert table_of(experiments) == [
        ("in float32", "succeeds"),
        ("without `bias`; at opset 18", "fails in the same way"),
        ("with 5 axes", "is refused as unsupported"),
    ]
