"""Triage on the toy backend, whose defects no release of a real compiler can take away."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn

from mutfuzz.backends.choice import quick
from mutfuzz.campaign.tasks import Plan
from mutfuzz.campaign.tester import Tester
from mutfuzz.inputs import crashfile
from mutfuzz.model.config import Config
from mutfuzz.model.finding import ANY_OPERATOR, DefectPattern
from mutfuzz.model.graph import Model, Node, Ref
from mutfuzz.model.verdict import Outcome, Symptom, Verdict
from mutfuzz.mutate.mutant import Mutant
from mutfuzz.mutate.recipe import Recipe
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.triage import confirm
from mutfuzz.triage.known.lessons import Lessons, Sighting
from mutfuzz.triage.known.suspects import Suspect
from mutfuzz.triage.reduce import passes
from mutfuzz.triage.reduce.problem import Prober, Problem
from tests.helpers import graph, reduce

TOY = "tests.toy"
PLAIN = Config("fx", backend=TOY)
Tester.__test__ = False


@pytest.fixture(scope="module")
def toy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUTFUZZ_BACKEND", TOY)
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), os.pathsep)
        with Sandbox(["fx"]) as sandbox:
            yield sandbox


def only(toy, *layers, config=PLAIN):
    (finding,), _ = reduce(toy, graph(*layers), config)
    return finding


@pytest.mark.parametrize(
    ("layer", "stage", "component", "verdict"),
    [
        (lambda x: torch.add(x, x, alpha=2), "importer", "importer", "wrong-result"),
        (nn.ReLU(), "Rectify", "pass", "wrong-result"),
        (torch.erf, "Hoist", "pass", "crash"),  # it is `Verify` that raises
        (torch.sinh, "Lower", "operator", "crash"),
        (torch.cos, "Polish", "lowering", "wrong-result"),
    ],
)
def test_the_step_at_fault_is_measured(toy, layer, stage, component, verdict):
    finding = only(toy, nn.Conv2d(4, 4, 1), layer, nn.Tanh(), config=PLAIN.but(opt=1))
    assert (finding.stage, finding.component, finding.verdict, finding.nodes) == (stage, component, verdict, 1)


def test_a_failure_that_needs_a_slow_option_is_kept_and_others_lose_the_quick_value(toy):
    slow = only(toy, torch.cos)
    assert (slow.nearest_pass, slow.patterns[0].needs) == ("passes with False for `polish`", {"polish"})
    assert only(toy, torch.sinh, config=quick(PLAIN)).config == PLAIN


def test_two_causes_behind_one_low_level_error_have_two_ids(toy):
    first, second = only(toy, torch.sinh), only(toy, torch.cosh)
    assert first.message == second.message
    assert first.id != second.id == only(toy, nn.Tanh(), lambda x: x.cosh()).id


def test_two_errors_without_a_message_have_two_ids(toy):
    assert only(toy, lambda x: torch.flatten(x, 1)).id != only(toy, lambda x: torch.flatten(x, start_dim=1)).id


@pytest.mark.parametrize("script", ["import sys; sys.exit(0)", "import os; os._exit(0)", "pass"])
def test_a_script_that_exits_0_confirms_no_crash(toy, monkeypatch, script):
    monkeypatch.setattr(toy, "test", lambda *_: died)
    died = Outcome(Verdict.CRASH, "codegen", Symptom.DIED, "the process died of SIGSEGV")
    problem = Problem(Prober(toy), graph(torch.tanh), PLAIN, died)
    monkeypatch.setattr(confirm, "script", lambda *_: script)
    assert confirm.confirm(problem) is None
    monkeypatch.setattr(confirm, "script", lambda *_: "import os; os.abort()")
    assert confirm.confirm(problem).repeats == (2, 2)


def test_a_weight_that_is_pruned_on_the_way_is_not_asked_for():
    wrong = Outcome(Verdict.WRONG_RESULT, "runtime", Symptom.VALUES)

    class NeedsOneWeight:
        def test(self, model, *_, **__):
            return wrong if "needed" in model.constants else Outcome(Verdict.PASS)

    nodes = Node("a", "operator.add", (Ref("x"), Ref("free"))), Node("y", "operator.mul", (Ref("a"), Ref("needed")))
    constants = {name: torch.rand(3) for name in ("free", "unused", "needed")}
    model = Model({"x": torch.rand(3)}, nodes, ("y",), constants=constants)
    problem = Problem(NeedsOneWeight(), model, Config(passes=("FoldConstant",)), wrong)
    passes.weights(problem)
    assert (set(problem.model.inputs), set(problem.model.constants)) == ({"x", "free"}, {"needed"})


class Campaign:
    """One worker and what its coordinator learns, about one known finding."""

    def __init__(self, toy, finding):
        self.tester, self.lessons, (self.pattern,) = Tester(toy), Lessons(), finding.patterns

    def test(self, *layers, config=PLAIN):
        plan = Plan(Recipe("seed", 0), (), avoid=True)
        tested, _ = self.tester.test(
            Mutant(graph(*layers), ()), plan, quick(config), [self.lessons.about(self.pattern)]
        )
        for sighting in tested.sightings:
            self.lessons.learn(sighting)
        return tested


def test_a_mutant_that_does_not_run_is_invalid_where_a_known_defect_is_looked_for(toy):
    layer = nn.Conv2d(4, 2, 3, padding="same")
    (pattern,) = only(toy, layer).patterns
    model = graph(layer)
    misfit = replace(model, inputs=dict.fromkeys(model.inputs, torch.ones(3)))
    plan, knowns = Plan(Recipe("seed", 0), (), avoid=True), [Lessons().about(pattern)]
    tested, _ = Tester(toy).test(Mutant(misfit, ()), plan, quick(PLAIN), knowns)
    assert tested.verdict == "invalid"


def test_only_what_was_seen_to_fail_is_masked(toy):
    finding = only(toy, nn.Conv2d(4, 2, 3, padding="same"))
    campaign = Campaign(toy, finding)
    for _ in range(4):
        tested = campaign.test(nn.Conv2d(4, 2, 3, padding="same"))
        assert (tested.known | tested.masked, tested.failure) == ({finding.id}, None)
    assert tested.masked
    for healthy in (nn.Conv2d(4, 2, 3), nn.Conv2d(4, 2, 3, padding=1), nn.Conv2d(4, 2, 3, padding="valid")):
        tested = campaign.test(healthy)
        assert (tested.verdict, tested.masked) == ("pass", set())


def test_a_new_failure_beside_or_of_a_known_operator_is_not_counted_as_known(toy):
    campaign = Campaign(toy, only(toy, lambda x: torch.flatten(x, 1)))
    other_way = campaign.test(lambda x: torch.flatten(x, start_dim=1))
    assert (bool(other_way.failure), other_way.known) == (True, set())
    behind = campaign.test(lambda x: torch.flatten(x, 1), torch.sinh)
    assert [node.label for node in crashfile.loads(behind.failure.crash).model.operators] == ["sinh"]


def test_a_wrong_result_is_known_only_if_the_known_operator_gives_it(toy):
    finding = only(toy, lambda x: torch.add(x, x, alpha=2))
    campaign = Campaign(toy, finding)
    assert campaign.test(lambda x: torch.add(x, x, alpha=3), nn.Tanh()).known == {finding.id}
    innocent = campaign.test(nn.ReLU(), lambda x: torch.add(x, x, alpha=1), config=PLAIN.but(opt=1))
    assert (bool(innocent.failure), innocent.known) == (True, set())


def test_the_whole_way(toy, cli):
    flags = ["--model", "resnet18", "--opt", 1, "--jobs", 1, "--seed", 1, "--whole-share", 0]
    run = cli("fuzz", *flags, "--tests", 25, "--json").json
    (found,) = (finding for finding in run["new"] if finding["culprit"] == "Rectify" and finding["ops"] == ["ReLU"])
    assert (found["backend"], run["internal_errors"]) == (TOY, 0)
    again = cli("minimize", Path(found["path"], "crash.pt"), "--corpus", "other", "--json").json
    assert found["id"] in [finding["id"] for finding in again["findings"]]
    (replayed,) = cli("replay", found["id"], "--json").json
    assert replayed["results"][0]["change"] == "still fails"
    assert "github.com/toy/toy/issues/new" in cli("export", found["id"], "--out", "issue").out
    issue = Path("issue/issue.md").read_text()
    assert ("### Toy versions" in issue, "placed in Rectify" in issue, "TVM" in issue) == (True, True, False)
    script = subprocess.run([sys.executable, Path(found["path"], "repro.py")], capture_output=True, check=False)
    assert (script.returncode, b"not close" in script.stderr) == (1, True)


def test_a_defect_of_any_operator_is_never_taken_for_granted():
    def is_certain(operator):
        pattern = DefectPattern(
            finding="0" * 10, verdict="crash", frontend="fx", needs=[], operator=operator, traits=[]
        )
        lessons, facts = Lessons(), frozenset({"rank 4"})
        for _ in range(5):
            lessons.learn(Sighting(pattern.key, facts, True))
        return Suspect(graph(torch.tanh).operators[0], lessons.about(pattern), facts).is_certain

    assert (is_certain("tanh"), is_certain(ANY_OPERATOR)) == (True, False)
