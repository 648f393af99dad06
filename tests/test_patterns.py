import pickle
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from mutfuzz.backends import registry
from mutfuzz.backends.choice import Choice, quick
from mutfuzz.backends.monitor import Probe
from mutfuzz.backends.tvm.feeds import FEEDS
from mutfuzz.campaign.search import Search
from mutfuzz.campaign.tasks import Fuzz, Plan, Setup
from mutfuzz.campaign.watchdog import Pulse
from mutfuzz.campaign.work import Worker
from mutfuzz.dialects.any import subject_of
from mutfuzz.dialects.torch.capture import capture
from mutfuzz.dialects.torch.catalog import FAMILIES
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Symptom, Verdict
from mutfuzz.mutate import patterns
from mutfuzz.mutate.families import BY_PATTERN
from mutfuzz.mutate.mutant import Mutator
from mutfuzz.mutate.recipe import PATTERNS, Recipe, RecipeStep, seed_spec
from mutfuzz.oracle.reference import Reference
from mutfuzz.runner.channel import Slate
from mutfuzz.triage.known.knowledge import Knowledge
from mutfuzz.triage.known.lessons import Lessons
from mutfuzz.triage.known.suspects import Lineup
from mutfuzz.triage.reduce.problem import Prober
from tests.helpers import entry, graph, real_defect, reduce

SEED = "squeezenet"


@pytest.fixture(scope="module")
def mutator():
    return Mutator({SEED: seed_spec(SEED)})


def grown(mutator, pattern, number, family=None):
    return mutator.make(Recipe(SEED, number, steps=(RecipeStep(pattern, number, family),)))


def function(forward, *shapes):
    torch.manual_seed(0)
    scope = {"forward": lambda self, a, b, c: forward(a, b, c)}
    return capture(type("Net", (nn.Module,), scope)(), tuple(map(torch.randn, shapes)))


def test_the_tables_name_the_same_patterns_and_real_families():
    fed = {name for backend in registry.available().values() for name in backend.space.FEEDS}
    assert set(PATTERNS) == set(patterns.BY_NAME) == fed >= set(BY_PATTERN)
    assert {name for names in BY_PATTERN.values() for name in names} <= set(FAMILIES)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_pattern_grows_into_a_valid_model(mutator, pattern):
    mutants = [grown(mutator, pattern, number) for number in range(15)]
    assert sum(f"grow {pattern.replace('_', ' ')}" in mutant.history[-1] for mutant in mutants) >= 13
    for mutant in mutants:
        assert all(output.double().isfinite().all() for output in Reference(subject_of(mutant.model)).outputs)


def test_a_pattern_brings_in_the_family_that_the_search_asks_for(mutator):
    assert all("flip" in grown(mutator, "convolution", number, "flip").history[-1] for number in range(5))


def test_a_pattern_leaves_a_whole_network_whole(mutator):
    whole = mutator.make(Recipe(SEED, 0, True, (RecipeStep("parallel_products", 1),))).model
    assert whole.outputs[0] == mutator.seed(SEED).model.outputs[0]


@pytest.mark.parametrize("pattern", FEEDS)
def test_a_pattern_makes_its_pass_fire(sandbox, mutator, pattern):
    *before, name = next(iter(FEEDS[pattern].passes)).split()
    config = quick(Config("export", passes=(*before, name), decompose=False, dynamic=FEEDS[pattern].is_symbolic))
    probe = Probe(coverage=True, shallow=True)
    outcomes = (sandbox.test(grown(mutator, pattern, number).model, config, probe) for number in range(40))
    assert any(f"pass:{name}" in outcome.features for outcome in outcomes)


def test_only_steps_that_change_the_module_have_fired(sandbox):
    config = quick(Config("onnx", 2, passes=("AdjustMatmulOrder",)))
    fused, alone = (
        sandbox.test(graph(*layers), config, Probe(coverage=True)) for layers in ([torch.exp, F.relu], [F.relu])
    )
    assert "pass:FuseOps" in fused.features - alone.features
    assert "pass:AdjustMatmulOrder" not in fused.features


def test_a_pattern_for_symbolic_sizes_gets_them():
    search = Search(Choice.of(), [SEED])
    plans = (search.plan(random.Random(number), "window", 9) for number in range(400))
    assert {c.dynamic for p in plans if p.recipe.steps[0].mutation == "derived_sizes" for c in p.configs} == {True}


def test_who_names_a_level_gets_no_other_pipeline_for_a_pattern():
    search = Search(Choice.of(opt=2, route="onnx"), [SEED])
    plans = [search.plan(random.Random(number), "window", 9) for number in range(50)]
    assert any(plan.one_way for plan in plans)
    assert {(c.route, c.opt, c.passes) for plan in plans for c in plan.configs} == {("onnx", 2, ())}


@real_defect
def test_a_pattern_takes_the_first_way_in_that_accepts_it(sandbox):
    worker = Worker(Setup({SEED: seed_spec(SEED)}, sandbox.limits, ()), sandbox, Pulse(Slate()))
    recipe = Recipe(SEED, 3, steps=(RecipeStep("heavy", 3, "amax"),))
    configs = tuple(quick(Config(route, opt)) for route in ("fx", "onnx", "export") for opt in (0, 2))
    result = worker.run(Fuzz((Plan(recipe, configs, False, True),), pickle.dumps(Knowledge())))
    assert [(t.config.route, t.config.opt) for t in result.tested] == [("fx", 0), ("onnx", 0), ("onnx", 2)]


@real_defect
def test_a_wrong_rewrite_has_one_id_whatever_the_route_and_the_spelling(sandbox):
    config, ids = quick(Config(passes=("AdjustMatmulOrder",), decompose=False)), set()
    for route, forward in (
        ("export", lambda x, a, b: b @ (x @ a).permute(0, 2, 1)),
        ("onnx", lambda x, a, b: torch.relu(torch.matmul(b, torch.matmul(x, a).transpose(1, 2)))),
    ):
        model = function(forward, (3, 3, 3), (3, 3, 3), (3,))
        (found,), _ = reduce(sandbox, model, config.but(route=route))
        assert (found.verdict, found.component, found.culprit) == ("wrong-result", "pass", "AdjustMatmulOrder")
        assert (found.is_deep, found.severity) == (True, "medium")
        ids.add(found.id)
    assert len(ids) == 1

    knowns = [Lessons().about(found.patterns[0])]
    model = function(lambda x, a, b: torch.exp(b @ (x @ a)), (3, 3, 3), (3, 3, 3), (3,))
    assert Lineup(model, config, knowns).guilty(sandbox.test(model, config), Prober(sandbox))  # on another route


@real_defect
def test_a_script_shows_a_returned_weight_that_the_compiler_overwrote(sandbox):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Parameter(torch.arange(4.0))

        def forward(self, x):
            view = self.table.reshape(2, 2)
            return view + x, self.table.reshape(4, 1)

    model = capture(Net(), (torch.ones(2, 2),))
    (found, *smaller), minimizer = reduce(sandbox, model, quick(Config(passes=("DataflowUseInplaceCalls",))))
    assert (found.symptom, {finding.id for finding in smaller} - {found.id}) == ("values", set())
    assert (found.culprit, found.minimized, minimizer.unconfirmed) == ("DataflowUseInplaceCalls", True, [])


@pytest.mark.parametrize(
    ("changes", "traits", "severity"),
    [
        ({}, {"ceil_mode", "float16"}, "high"),
        ({}, {"divisor_override"}, "medium"),  # no real network has that argument
        ({}, {"empty tensor"}, "medium"),
        ({"ops": ["count_nonzero"]}, set(), "medium"),
        ({"routes": ["fx"]}, set(), "medium"),
        ({"routes": ["onnx"], "verdict": Verdict.EXPORTER_BUG}, set(), "medium"),
        ({"config": Config(opt=3)}, set(), "medium"),
        ({"symptom": Symptom.DIED, "ops": ["sort"], "config": Config(opt=3)}, {"bool"}, "medium"),
        ({"symptom": Symptom.RAISED, "ops": ["Conv2d"]}, {"stride"}, "medium"),
        ({"symptom": Symptom.RAISED, "ops": ["Conv2d"]}, {"padding_mode"}, "low"),
        ({"symptom": Symptom.RAISED, "ops": ["Conv2d"], "config": Config(passes=("ConvertLayout",))}, set(), "low"),
    ],
)
def test_severity(changes, traits, severity):
    pattern = entry().finding.patterns[0].model_copy(update={"traits": frozenset(traits)})
    assert entry(patterns=[pattern], **changes).finding.severity == severity
