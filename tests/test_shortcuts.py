"""Packing, interpreting and what a worker learns: each saves time, and none may hide a failure."""

import itertools

import pytest
import torch

from benchmarks.slips.edits import TVM, slips_in
from benchmarks.slips.rounds import sandbox_with
from mutfuzz.backends.choice import quick
from mutfuzz.campaign.experience import Experience
from mutfuzz.campaign.packs import Packer
from mutfuzz.campaign.tasks import Plan
from mutfuzz.campaign.tester import Tester, is_an_audit
from mutfuzz.dialects.any import evaluate
from mutfuzz.model.config import Config
from mutfuzz.model.edit import side_by_side
from mutfuzz.model.graph import Model, Node, Ref
from mutfuzz.model.verdict import IMPORTER, RUNTIME, Outcome, Symptom, Verdict
from mutfuzz.mutate.mutant import Mutant
from mutfuzz.mutate.recipe import Recipe
from tests.helpers import real_defect

Tester.__test__ = False
FX = quick(Config("fx", opt=0))
PLANS = [Plan(Recipe("seed", number), (FX,), avoid=True) for number in range(40)]
USUAL, AUDIT = next(itertools.filterfalse(is_an_audit, PLANS)), next(filter(is_an_audit, PLANS))


def chain(*ops, shape=(2, 3, 4, 4), dtype=torch.float32, **kwargs):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)
    names = ["x", *(f"y{i}" for i in range(len(ops)))]
    nodes = (Node(names[i + 1], op, (Ref(names[i]),), kwargs) for i, op in enumerate(ops))
    return Model({"x": x}, tuple(nodes), (names[-1],))


def run(tester, model, plan=USUAL, config=FX):
    return tester.test(Mutant(model, ()), plan, config, ())[0]


def packed(sandbox, models, config=FX, tester=None):
    return list(Packer(tester or Tester(sandbox), config, ()).test([(Mutant(model, ()), USUAL) for model in models]))


def test_models_side_by_side_keep_their_results():
    models = [chain("torch.sin"), chain("torch.cos", shape=(5,))]
    pack = side_by_side(models)
    values = evaluate(pack)
    assert all(values[name].equal(evaluate(model)["y0"]) for name, model in zip(pack.outputs, models, strict=True))


def test_a_kind_of_kernel_is_compiled_once_and_then_only_for_audits(sandbox):
    tester = Tester(sandbox)
    results = [
        run(tester, chain("torch.sin")),
        run(tester, chain("Tensor.sin", shape=(7,))),
        run(tester, chain("torch.sin", dtype=torch.float64)),
        run(tester, chain("torch.sin", "torch.cos")),
        run(tester, chain("torch.sin"), AUDIT),
        run(tester, chain("torch.sin"), config=FX.but(opt=2)),
        run(tester, chain("torch.sin"), config=Config("fx", opt=0)),
    ]
    assert {tested.verdict for tested in results} == {Verdict.PASS}
    assert [tested.is_interpreted for tested in results] == [False, True, False, False, False, False, False]


@real_defect
def test_a_wrong_import_of_familiar_kernels_still_fails(sandbox):
    tester = Tester(sandbox)
    assert run(tester, chain("F.avg_pool2d", kernel_size=2)).verdict == Verdict.PASS
    export = quick(Config("export", opt=0))
    wrong = run(tester, chain("F.avg_pool2d", kernel_size=2, divisor_override=3), config=export)
    assert (wrong.verdict, bool(wrong.failure), wrong.is_interpreted) == (Verdict.WRONG_RESULT, True, False)


@pytest.mark.slow
def test_a_wrong_kernel_never_becomes_familiar():
    file = "relax/transform/legalize_ops/nn.py"
    slips = (slip for slip in slips_in((TVM / file).read_text(), file) if slip.function == "_nn_gelu")
    with sandbox_with([next(slip for slip in slips if slip.kind == "shifted constant")], ["fx"]) as planted:
        tester = Tester(planted)
        assert [run(tester, chain("F.gelu")).verdict for _ in range(3)] == [Verdict.WRONG_RESULT] * 3


def test_a_pack_gives_each_mutant_its_own_test(sandbox):
    results = packed(sandbox, [chain(op) for op in ("torch.sin", "torch.cos", "torch.tanh")])
    assert [(tested.verdict, tested.is_packed, tested.operators) for tested in results] == [(Verdict.PASS, True, 1)] * 3
    assert len({tested.key for tested in results}) == 3


@real_defect
def test_a_failing_pack_is_split_down_to_its_culprit(sandbox):
    models = [chain("torch.sin"), chain("torch.cos"), chain("torch.tanh"), chain("F.celu", alpha=0.3)]
    results = packed(sandbox, models)
    assert [tested.verdict for tested in results] == [Verdict.PASS] * 3 + [Verdict.WRONG_RESULT]
    assert [tested.failure and tested.failure.operators for tested in results] == [None, None, None, 1]


def test_a_failure_that_takes_the_whole_pack_is_kept(sandbox, monkeypatch):
    def fails_in_company(model, config, probe, outcome):
        return Outcome(Verdict.CRASH, IMPORTER) if len(model.operators) > 1 else outcome

    monkeypatch.setattr(sandbox, "screen", fails_in_company)
    results = packed(sandbox, [chain("torch.sin"), chain("torch.cos")])
    assert [tested.failure and tested.failure.operators for tested in results] == [None, None, 2]


def test_another_target_gets_only_kernels_that_are_new_to_it(sandbox):
    tester, config = Tester(sandbox), FX.but(target="cuda", device="none")
    assert packed(sandbox, [chain("torch.sin")], config, tester)[0].verdict == Verdict.NOT_RUN
    results = packed(sandbox, [chain("Tensor.sin"), chain("torch.cos")], config, tester)
    assert [tested.verdict for tested in results] == [None, Verdict.NOT_RUN]


def test_a_refused_operator_is_taken_out_until_it_is_seen_to_be_taken():
    experience, refusal = Experience(), Outcome(Verdict.UNSUPPORTED, IMPORTER)
    both = chain("torch.sin", "torch.erfc")
    for _ in range(3):
        experience.learn(both, FX, refusal)
    assert experience.refused_operators(both, FX) == set()  # it may be either
    experience.learn(chain("torch.sin"), FX, Outcome(Verdict.PASS))
    for _ in range(3):
        experience.learn(both, FX, refusal)
    assert experience.refused_operators(both, FX) == {"y1"}
    assert experience.refused_operators(both, FX.but(route="export")) == set()
    experience.learn(both, FX, Outcome(Verdict.PASS))
    assert experience.refused_operators(both, FX) == set()


def test_a_dtype_that_a_target_lacks_is_left_out_but_for_audits(sandbox):
    tester, config = Tester(sandbox), FX.but(target="webgpu", device="none")
    doubles = chain("torch.neg", dtype=torch.float64)
    verdicts = [run(tester, doubles, plan, config).verdict for plan in (USUAL, USUAL, USUAL, USUAL, AUDIT)]
    assert verdicts == [Verdict.UNSUPPORTED] * 3 + [None, Verdict.UNSUPPORTED]
    assert run(tester, chain("torch.neg"), USUAL, config).verdict == Verdict.NOT_RUN


def test_what_fails_as_machine_code_is_not_interpreted_again(sandbox, monkeypatch):
    def sine_is_wrong(model, config, probe, outcome):
        is_wrong = not probe.interpreted and any(node.op == "Tensor.sin" for node in model.nodes)
        return Outcome(Verdict.WRONG_RESULT, RUNTIME, Symptom.VALUES, excess=9) if is_wrong else outcome

    tester = Tester(sandbox)
    assert run(tester, chain("torch.sin")).verdict == Verdict.PASS
    monkeypatch.setattr(sandbox, "screen", sine_is_wrong)
    results = packed(sandbox, [chain("Tensor.sin"), chain("torch.cos")], tester=tester)
    assert [tested.verdict for tested in results] == [Verdict.WRONG_RESULT, Verdict.PASS]


def test_an_approximate_function_does_not_loosen_the_tolerance_of_its_neighbours(sandbox):
    tester, config = Tester(sandbox), FX.but(target="cuda", device="none")
    run(tester, chain("torch.abs"), config=config)
    exact = packed(sandbox, [chain("torch.neg"), chain("torch.floor")], config, tester)
    mixed = packed(sandbox, [chain("torch.tanh"), chain("torch.ceil")], config, tester)
    assert [tested.is_packed for tested in (*exact, *mixed)] == [True, True, False, False]
