"""Every argument of every operator, before any comes up again."""

import json
import random

import pytest
import torch

from mutfuzz.campaign.mix import MixedSearch
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.sweep import NATIVE_WAY, Sweep, call_of, is_a_call
from mutfuzz.campaign.tasks import Tested
from mutfuzz.dialects.any import evaluate
from mutfuzz.dialects.torch.catalog import SPECS
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Verdict
from mutfuzz.mutate.asks import asks
from mutfuzz.mutate.mutant import Mutator
from mutfuzz.mutate.recipe import Ask, dump_recipe, load_recipe, seed_spec

Tested.__test__ = False
FX = ("fx", True)


@pytest.fixture(scope="module")
def call():
    mutator = Mutator({"recurrent": seed_spec("recurrent")})
    return lambda spelling, ask, number: mutator.make(call_of(spelling, ask, "recurrent", random.Random(number))).model


def one_round(sweep, way):
    calls = []
    while sweep.rounds(way) < 1:
        calls.append(sweep.next(way))
    return calls


def test_a_round_has_every_argument_once():
    calls = one_round(Sweep(), FX)
    wanted = {(op, key) for op, specs in SPECS.items() for spec in specs for key in spec.optional}
    assert len(set(calls)) == len(calls)
    assert wanted <= {(spelling, ask.argument) for spelling, ask in calls}
    assert {ask.version for ask in asks("onnx.Clip")} >= {7, 11, 12, 13}
    assert ("onnx.Resize", "nearest_mode") in {(op, ask.argument) for op, ask in one_round(Sweep(), NATIVE_WAY)}


def test_an_operator_that_is_always_refused_is_left_out():
    sweep, recipe = Sweep(), call_of("nn.Conv2d", Ask(), "recurrent", random.Random(0))
    for _ in range(2):
        sweep.learn(Tested(recipe, Config("fx"), Verdict.UNSUPPORTED))
    assert "nn.Conv2d" not in dict(one_round(sweep, FX))
    assert load_recipe(json.loads(json.dumps(dump_recipe(recipe)))) == recipe


def test_an_argument_gets_a_value_that_matters(call):
    """`threshold` changes nothing unless some input times `beta` is above it."""
    mattered = 0
    for number in range(20):
        model = call("F.softplus", Ask(0, "threshold"), number)
        (node,), values = model.operators, evaluate(model)
        usual = torch.nn.functional.softplus(values[node.operands[0]], node.kwargs.get("beta", 1.0))
        mattered += not torch.allclose(values[node.name], usual, atol=1e-3)
    assert mattered >= 18


@pytest.mark.parametrize("spelling", ["torch.cumsum", "onnx.ReduceMax"])
def test_the_last_call_of_an_operator_is_large(call, spelling):
    for number in range(5):
        model = call(spelling, asks(spelling)[-1], number)
        assert max(size for tensor in model.tensors() for size in tensor.shape) >= 17


@pytest.mark.parametrize(("options", "sweeps"), [({}, True), ({"op": ["Conv"]}, False), ({"guided": False}, False)])
def test_a_campaign_sweeps_unless_it_is_narrowed(options, sweeps):
    search, recipes = MixedSearch.of(Settings(**options)), []
    for number in range(60):
        for plan in search.plans(random.Random(number), "window", 2):
            config = plan.configs[0].but(route="tvmscript") if plan.on_kernels else plan.configs[0]
            search.learn(Tested(plan.recipe, config, Verdict.PASS, seconds=0.1), [])
            recipes.append(plan.recipe)
    assert (0.45 < sum(map(is_a_call, recipes)) / len(recipes) < 0.65) == sweeps
    resumed = MixedSearch.of(Settings(**options))
    resumed.restore(json.loads(json.dumps(search.dump())))
    assert resumed.sweep == search.sweep
