"""Several compilers at once: their routes, levels and options, and the mutants that they share."""

import random

import pytest
import torch
from torch import nn

import mutfuzz
from mutfuzz.backends.choice import Choice
from mutfuzz.campaign.mix import MixedSearch
from mutfuzz.campaign.settings import load_settings
from mutfuzz.model.config import Config
from mutfuzz.support.errors import MutfuzzError
from tests.helpers import real_defect

BOTH = ["tvm", "onnxruntime"]


def ways(**options):
    return [(c.backend, c.route, c.opt) for c in Choice.of(**options).configs(["export", "onnx"], [0, 4])]


def test_each_backend_takes_the_routes_and_levels_that_it_has():
    assert ways(backend="onnxruntime") == [("onnxruntime", "onnx", 0), ("onnxruntime", "onnx", 2)]
    assert ways(backend=BOTH, route="fx", opt=3) == [("tvm", "fx", 3), ("onnxruntime", "onnx", 2)]
    assert ways(backend=BOTH, route=["fx", "onnx-dynamo"], opt=1)[2:] == [("onnxruntime", "onnx-dynamo", 1)]


def test_a_stored_failure_is_tried_on_another_backend_as_its_users_run_it():
    (config,) = Choice.of(backend="onnxruntime").instead_of(Config("fx", passes=("FoldConstant",)))
    assert config == Config("onnx", 2, backend="onnxruntime")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "onnxruntime", "schedule": "random:1"}, "--schedule: it is no option of onnxruntime"),
        ({"disable": "ConstantFolding"}, "--disable: it is no option of tvm"),
        ({"backend": "onnxruntime", "disable": "ConstantFolder"}, "did you mean 'ConstantFolding'"),
        ({"backend": "onnxruntime", "target": "cuda"}, "on the CPU alone"),
    ],
)
def test_what_no_backend_in_use_would_heed_is_refused(options, message):
    with pytest.raises(MutfuzzError, match=message):
        ways(**options)


def test_a_campaign_tests_each_mutant_on_every_backend_that_can_take_it():
    search, rng = MixedSearch.of(load_settings(None, {"backend": BOTH})), random.Random(0)
    for kind, expected in (("window", set(BOTH)), ("whole", set(BOTH)), ("cuda", {"tvm"})):
        for planner in (search, search.native):
            assert all({c.backend for c in planner.plan(rng, kind, 100).configs} == expected for _ in range(30))


@real_defect
def test_check_says_whether_it_is_only_tvm(warm, cli):
    with open("model.py", "w") as file:
        file.write("import torch\ndef build():\n    return torch.nn.SELU().eval(), torch.linspace(-2, 2, 9)\n")
    run = cli("check", "model.py", "--backend", "tvm", "--backend", "onnxruntime", "--route", "export", "--opt", 2)
    rows = [line.split()[:5] for line in run.out.splitlines()[1:3]]
    assert rows == [["tvm", "export", "2", "cpu", "wrong-result"], ["onnxruntime", "onnx", "2", "cpu", "pass"]]
    assert (run.status, "On ONNX Runtime the verdict is pass." in " ".join(run.out.split())) == (1, True)


def test_a_route_that_the_backend_lacks_is_no_finding(warm):
    (result,) = mutfuzz.check((nn.Tanh(), torch.randn(3)), route="module", opt=0).results
    assert (result.verdict, result.message) == ("unsupported", "TVM does not take the module route")
